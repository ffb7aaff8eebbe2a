package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/coverage"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Loan is a cluster that is recorded while somebody else uses it: a plain test, a command or a person.
type Loan struct {
	// Runner is nil if the cluster was not admitted.
	*step.Runner
	// Shared is set on a cluster that is not ours, where the history has none of the borrower's jobs.
	Shared bool

	session *Session
	lent    Case
	attempt *attempt
	began   time.Time
	// booted is set if the cluster came up.
	booted bool
	end    func(keepEvidence bool) error
}

// Lend starts a cluster. The caller must call End or Judge, also after an error.
func (s *Session) Lend(c Case) (*Loan, error) {
	var shared bool
	if c.Needs, shared = s.target.Plain(c.Needs); shared {
		return s.loan.join(func() (*Loan, error) { return s.lend(c) })
	}
	return s.lend(c)
}

// End keeps the evidence if asked to, and returns whatever went wrong with the cluster meanwhile.
func (l *Loan) End(keepEvidence bool) error { return l.end(keepEvidence) }

// Judge ends a loan that is not shared, and records its result. It keeps the evidence also of a pass if asked to.
func (l *Loan) Judge(keepEvidence bool) verdict.Result {
	s, c := l.session, l.lent
	c.DetailOnPass = keepEvidence
	result, _ := s.conclude(l.attempt, c, verdict.Result{Name: c.Name, Rule: c.Rule}, l.began)
	s.Record(s.Runs[0], result)
	return result
}

// sharedLoan shares one lease among all plain tests. With one each, a test that waits for another could deadlock.
type sharedLoan struct {
	mu    sync.Mutex
	users int
	loan  *Loan
	err   error
	keep  bool
}

func (l *sharedLoan) join(lend func() (*Loan, error)) (*Loan, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users++; l.users == 1 {
		l.keep = false
		l.loan, l.err = lend()
	}
	return &Loan{Runner: l.loan.Runner, Shared: true, end: func(keepEvidence bool) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.users, l.keep = l.users-1, l.keep || keepEvidence; l.users > 0 {
			return nil
		}
		return l.loan.End(l.keep)
	}}, l.err
}

func (s *Session) lend(c Case) (*Loan, error) {
	l := &Loan{session: s, lent: c, end: func(bool) error { return nil }}
	if _, reason := s.lacks(s.Runs[0].Nomad, c.Needs); reason != "" {
		return l, errors.New(reason)
	}
	a, err := s.admit(s.Runs[0], c)
	if err != nil {
		return l, err
	}
	l.Runner, l.attempt, l.began, l.end = a.Runner, a, time.Now(), l.endUnjudged
	err = a.start(c)
	l.booted = err == nil
	return l, err
}

func (l *Loan) endUnjudged(keepEvidence bool) error {
	a := l.attempt
	var aborted error
	if l.booted {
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
}
