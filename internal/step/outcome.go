package step

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// ErrInterrupted is why a run ends on Ctrl-C.
var ErrInterrupted = errors.New("the run was interrupted")

// Outcome is what the steps have found.
type Outcome struct {
	Checks history.Checks
	// Reason is why the scenario did not get to its end. It, Lacks and Untrusted go into the [verdict.Result].
	Reason    string
	Lacks     verdict.Lack
	Untrusted bool
}

// Outcome returns what the steps have found so far.
func (r *Runner) Outcome() Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outcome
}

// machineErrors are not Nomad's fault, and make the history untrusted.
var machineErrors = []error{cluster.ErrUnsteady, fault.ErrFirewall, host.ErrLost, release.ErrChanged, ErrInterrupted}

// fail notes the first error that keeps the run from a verdict.
func (r *Runner) fail(err error) { r.note(r.rootCause(err), false) }

// Distrust records an error that makes the history untrusted. It overrides any other reason.
func (r *Runner) Distrust(err error) { r.note(err, true) }

// FailSetUp is Distrust for an error that may be only a symptom of an abort.
func (r *Runner) FailSetUp(err error) { r.note(r.rootCause(err), true) }

// rootCause prefers the cause of an abort, since the error of whatever was under way is only a symptom.
func (r *Runner) rootCause(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cause := context.Cause(r.ctx); cause != nil {
		return fmt.Errorf("%s%w", r.place, cause)
	}
	return err
}

func (r *Runner) note(err error, untrusted bool) {
	untrusted = untrusted || slices.ContainsFunc(machineErrors, func(other error) bool { return errors.Is(err, other) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := &r.outcome; o.Reason == "" || untrusted && !o.Untrusted {
		o.Reason, o.Untrusted = r.Text.Scrub(err.Error()), untrusted
	}
}

// Must ends the scenario with no verdict if there is an error.
func (r *Runner) Must(err error) {
	if err != nil {
		r.fail(err)
		runtime.Goexit()
	}
}

// Unsupported ends a scenario that turns out to need what the target or the release lacks.
func (r *Runner) Unsupported(who verdict.Lack, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcome.Lacks, r.outcome.Reason = who, reason
	runtime.Goexit()
}

// At sets the prefix of the reason for any later abort.
func (r *Runner) At(place string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.place = place
}

// Made notes that one of the scenario's own checks was made.
func (r *Runner) Made(check string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.outcome.Checks.Made, check) {
		r.outcome.Checks.Made = append(r.outcome.Checks.Made, check)
	}
}

// Unchecked notes that one of the scenario's own checks could not be made in full.
func (r *Runner) Unchecked(check, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if note := (history.Unchecked{Check: check, Reason: reason}); !slices.Contains(r.outcome.Checks.Unchecked, note) {
		r.outcome.Checks.Unchecked = append(r.outcome.Checks.Unchecked, note)
	}
}

// Broke records that one of the scenario's own checks failed. kind is a stable name for the way in which it did.
func (r *Runner) Broke(check, kind string, subject history.Subject, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.outcome.Checks.Broken = append(r.outcome.Checks.Broken, history.Breach{Check: check, Kind: kind, Message: r.Text.Scrub(message), At: r.Journal.Now(), Subject: subject})
	}
}
