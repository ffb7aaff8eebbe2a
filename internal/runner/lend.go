package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/nomade2e/nomad-e2e/internal/coverage"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// Lend starts a cluster that is recorded but not judged, for a plain test or a
// person. The caller must call end, also after an error: it keeps the evidence if asked to, and
// returns whatever went wrong with the cluster meanwhile.
func (s *Session) Lend(name string, needs Needs) (_ *step.Runner, end func(keepEvidence bool) error, err error) {
	needs, shared := s.target.Plain(needs)
	if shared {
		return s.loan.join(func() (*step.Runner, func(bool) error, error) { return s.lend(name, needs) })
	}
	return s.lend(name, needs)
}

// sharedLoan shares one lease among all plain tests. With one each, a test that waits for another could deadlock.
type sharedLoan struct {
	mu    sync.Mutex
	users int
	steps *step.Runner
	end   func(bool) error
	err   error
	keep  bool
}

func (l *sharedLoan) join(lend func() (*step.Runner, func(bool) error, error)) (*step.Runner, func(bool) error, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users++; l.users == 1 {
		l.keep = false
		l.steps, l.end, l.err = lend()
	}
	return l.steps, func(keepEvidence bool) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.users, l.keep = l.users-1, l.keep || keepEvidence; l.users > 0 {
			return nil
		}
		return l.end(l.keep)
	}, l.err
}

func (s *Session) lend(name string, needs Needs) (_ *step.Runner, end func(keepEvidence bool) error, err error) {
	c := Case{Name: name, Needs: needs}
	a, err := s.admit(s.Runs[0], c)
	if err != nil {
		return nil, func(bool) error { return nil }, err
	}
	err = a.start(c)
	return a.Runner, func(keepEvidence bool) error {
		var aborted error
		if err == nil {
			aborted = context.Cause(a.Context())
		}
		a.finish()
		closeErr := a.close(keepEvidence)
		if !keepEvidence && a.file != nil {
			_ = os.Remove(filepath.Join(a.Dir, coverage.ReachName)) // only a build with coverage leaves one
			// Remove the history, and then its parent folders while they are empty.
			for path := a.file.Name(); path != a.run.Dir && os.Remove(path) == nil; {
				path = filepath.Dir(path)
			}
		}
		return errors.Join(aborted, closeErr)
	}, err
}
