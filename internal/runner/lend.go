package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
)

// Lend starts a cluster that is recorded but not judged, for a plain test or a
// person. end is due whatever the error: it keeps the evidence if asked to, and
// returns whatever went wrong with the cluster meanwhile.
func (s *Session) Lend(name string, needs Needs) (t *Trial, end func(keepEvidence bool) error, err error) {
	if s.remote() {
		// The borrower sees all of the cluster, and may do anything to it that the user allows.
		return s.loan.join(func() (*Trial, func(bool) error, error) { return s.lend(name, Needs{Disturbs: s.Inventory != ""}) })
	}
	return s.lend(name, needs)
}

// sharedLoan serves all the borrowers of a standing cluster, since one may hold it while it waits for another.
type sharedLoan struct {
	mu    sync.Mutex
	users int
	trial *Trial
	end   func(bool) error
	err   error
	keep  bool
}

func (l *sharedLoan) join(lend func() (*Trial, func(bool) error, error)) (*Trial, func(bool) error, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users++; l.users == 1 {
		l.keep = false
		l.trial, l.end, l.err = lend()
	}
	return l.trial, func(keepEvidence bool) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.users, l.keep = l.users-1, l.keep || keepEvidence; l.users > 0 {
			return nil
		}
		return l.end(l.keep)
	}, l.err
}

func (s *Session) lend(name string, needs Needs) (t *Trial, end func(keepEvidence bool) error, err error) {
	if t, err = s.Admit(s.Runs[0], Case{Name: name, Needs: needs}); err != nil {
		return nil, func(bool) error { return nil }, err
	}
	err = t.Start()
	return t, func(keepEvidence bool) error {
		var trouble error
		if err == nil {
			trouble = context.Cause(t.ctx)
		}
		t.Finish()
		closeErr := t.Close(keepEvidence)
		if !keepEvidence && t.file != nil {
			// Folders go only if nothing else is in them.
			for path := t.file.Name(); path != t.run.Dir && os.Remove(path) == nil; {
				path = filepath.Dir(path)
			}
		}
		return errors.Join(trouble, closeErr)
	}, err
}
