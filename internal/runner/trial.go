package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/remote"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Trial is one run of a scenario on its cluster.
type Trial struct {
	Cluster *cluster.Cluster
	Journal *history.Journal
	// Nomad is the binary under test.
	Nomad release.Binary
	// Fit translates jobs for a cluster that stands already.
	Fit *remote.Fit
	// Text knows the user's free text, and keeps it out of all that the trial leaves behind.
	Text redact.Text

	seat    seat
	session *Session
	run     *verdict.Run
	test    Case
	ctx     context.Context
	abort   context.CancelCauseFunc
	folder  string
	file    *os.File

	// outOfTouch is when a ready client was last seen not to be heard.
	outOfTouch atomic.Pointer[time.Time]
	// acting counts the steps that are under way.
	acting sync.WaitGroup

	mu sync.Mutex
	// found says why the scenario did not get to its end, and checks what it found on its way.
	found  verdict.Result
	checks history.Checks
	// place begins the reason if the trial is aborted.
	place string
}

// Admit waits until the target has room for a scenario. Start, Finish and Close are then due, whatever each returns.
func (s *Session) Admit(run *verdict.Run, c Case) (*Trial, error) {
	seat, err := s.target.admit(s.ctx, run.Nomad, c)
	if err != nil {
		return nil, err
	}
	t := &Trial{Nomad: run.Nomad, Fit: seat.fit(), seat: seat, session: s, run: run, test: c}
	t.ctx, t.abort = context.WithCancelCause(s.ctx)
	for _, hcl := range c.Needs.Config {
		t.Text.HideFile("agent.hcl", []byte(hcl))
	}
	return t, nil
}

// Needs is what the scenario has asked for.
func (t *Trial) Needs() Needs { return t.test.Needs }

// Context ends when the trial cannot go on.
func (t *Trial) Context() context.Context { return t.ctx }

// Dir is the folder of the history and the evidence.
func (t *Trial) Dir() string { return t.run.Path(verdict.Result{Folder: t.folder}) }

// Start boots the cluster.
func (t *Trial) Start() error {
	err := t.start()
	if err != nil {
		t.trouble(err, true)
	}
	return err
}

func (t *Trial) start() error {
	header := history.Header{Scenario: t.test.Name, Rule: t.test.Rule, Nomad: string(t.Nomad.Version), SHA256: t.Nomad.SHA256}
	err := t.seat.prepare(t.ctx, &header)
	if err != nil {
		return err
	}
	if t.folder, err = makeScenarioFolder(t.run, t.test.Name); err != nil {
		return err
	}
	if t.file, err = os.Create(filepath.Join(t.Dir(), history.FileName)); err != nil {
		return err
	}
	t.Journal = history.NewJournal(t.file, header, t.Text.History())
	if t.Cluster, err = t.seat.open(t.Journal, t.abort); err != nil {
		return err
	}
	return t.Cluster.Boot(t.ctx)
}

// perform runs a scenario's steps, which end early through runtime.Goexit, and lets the cluster settle.
func (t *Trial) perform(steps func(*Trial)) {
	limit := time.AfterFunc(Timeouts.Scenario, func() { t.abort(fmt.Errorf("the scenario has not ended after %s", Timeouts.Scenario)) })
	defer limit.Stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if p := recover(); p != nil {
				t.trouble(fmt.Errorf("the scenario panicked: %v\n%s", p, debug.Stack()), false)
			}
		}()
		steps(t)
	}()
	select {
	case <-done:
	case <-t.ctx.Done():
	}

	err := context.Cause(t.ctx)
	if err == nil {
		err = t.Settle()
	}
	if err != nil {
		t.trouble(err, false)
	}
	// The trial's own context has ended if an agent crashed, which another binary may have brought about.
	if err := t.Cluster.CheckBinaries(t.session.ctx); err != nil {
		t.distrust(err)
	}
}

// notNomads are the errors after which nothing that was seen can be held against Nomad.
var notNomads = []error{cluster.ErrUnsteady, cluster.ErrFirewall, host.ErrLost, release.ErrChanged, ErrInterrupted}

// trouble notes the first thing that keeps the trial from a verdict.
func (t *Trial) trouble(err error, untrusted bool) {
	t.mu.Lock()
	// What was under way when the trial was aborted is only a symptom.
	if cause := context.Cause(t.ctx); cause != nil {
		err = fmt.Errorf("%s%w", t.place, cause)
	}
	if t.found.Reason == "" {
		t.found.Reason = t.Text.Scrub(err.Error())
	}
	t.mu.Unlock()
	if untrusted || slices.ContainsFunc(notNomads, func(other error) bool { return errors.Is(err, other) }) {
		t.distrust(err)
	}
}

// distrust notes the first thing that makes the record worthless, which outranks any other reason.
func (t *Trial) distrust(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.found.Untrusted {
		t.found.Reason, t.found.Untrusted = t.Text.Scrub(err.Error()), true
	}
}

// Fatal ends the scenario with no verdict.
func (t *Trial) Fatal(err error) {
	t.trouble(err, false)
	runtime.Goexit()
}

// Unsupported ends a scenario that turns out, on its way, to need what the target or the release lacks.
func (t *Trial) Unsupported(who verdict.Lack, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.found.Lacks, t.found.Reason = who, reason
	runtime.Goexit()
}

// At sets the words that begin the reason if the trial is aborted from now on.
func (t *Trial) At(place string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.place = place
}

// Made notes that one of the scenario's own checks was made.
func (t *Trial) Made(check string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.checks.Made, check) {
		t.checks.Made = append(t.checks.Made, check)
	}
}

// Unchecked notes that one of the scenario's own checks could not be made in full.
func (t *Trial) Unchecked(check, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if note := (history.Unchecked{Check: check, Reason: reason}); !slices.Contains(t.checks.Unchecked, note) {
		t.checks.Unchecked = append(t.checks.Unchecked, note)
	}
}

// Broke notes that one of the scenario's own checks did not hold. kind is a stable name for the way in which it broke.
func (t *Trial) Broke(check, kind string, subject history.Subject, message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.checks.Broken = append(t.checks.Broken, history.Breach{Check: check, Kind: kind, Message: t.Text.Scrub(message), At: t.Journal.Now(), Subject: subject})
	}
}

// Step notes something that the scenario does.
func (t *Trial) Step(format string, args ...any) { t.Journal.Mark(history.Step, format, args...) }

// Act does something to the cluster, unless the trial is over: nothing must come after the clean-up.
func (t *Trial) Act(action func() error) error {
	t.mu.Lock()
	over := context.Cause(t.ctx)
	if over == nil {
		t.acting.Add(1)
		defer t.acting.Done()
	}
	t.mu.Unlock()
	if over != nil {
		return over
	}
	return action()
}

// Finish ends the recording, and returns the history, or nil if none was begun.
// It is read back from its file, so that judging it again later cannot differ.
func (t *Trial) Finish() *history.Log {
	if t.Journal == nil {
		return nil
	}
	t.Cluster.StopRecording()
	t.mu.Lock()
	checks := t.checks
	t.mu.Unlock()
	t.Journal.Add(history.Record{Checks: &checks})
	// Whoever judges the file by itself must neither blame Nomad nor pass it.
	if found := t.complete(verdict.Result{}); found.Untrusted {
		t.Journal.Mark(history.Gap, "%s", found.Reason)
	} else if found.Reason != "" {
		t.Journal.Mark(history.Abandoned, "%s", found.Reason)
	}
	err := errors.Join(t.Journal.Finish(), t.file.Close())
	var log *history.Log
	if err == nil {
		log, err = history.ReadFile(t.file.Name())
	}
	if err != nil {
		t.trouble(err, true)
	}
	return log
}

func (t *Trial) complete(r verdict.Result) verdict.Result {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.found
	found.Name, found.Rule, found.Rerun, found.Folder = r.Name, r.Rule, r.Rerun, t.folder
	return found
}

// Close removes the cluster or hands it back, after saving the evidence if asked to.
func (t *Trial) Close(withEvidence bool) error {
	t.mu.Lock()
	t.abort(errors.New("the trial is over"))
	t.mu.Unlock()
	if t.session.remote() {
		t.acting.Wait()
	}
	var errs *multierror.Error
	if t.Cluster != nil {
		if withEvidence {
			errs = multierror.Append(errs, t.saveEvidence())
		}
		errs = multierror.Append(errs, t.Cluster.Close())
	}
	return multierror.Append(errs, t.seat.leave()).ErrorOrNil()
}
