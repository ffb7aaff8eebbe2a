// Package step runs a scenario's steps on its cluster, and waits for their effects. Go scenarios, repro files and
// rehearsals all use it.
package step

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
)

// Runner takes the steps of one run of a scenario.
type Runner struct {
	Cluster *cluster.Cluster
	Journal *history.Journal
	// Nomad is the binary under test, and Resolve finds any other by its version or path.
	Nomad   release.Binary
	Resolve func(name string) (release.Binary, error)
	Needs   cluster.Needs
	Fit     target.Fit
	// Text knows the user's free text, and keeps it out of the results.
	Text redact.Text
	// Dir is the folder of the history and the evidence.
	Dir string
	// Wait takes the place of Timeouts.Wait.
	Wait time.Duration

	ctx    context.Context
	abort  context.CancelCauseFunc
	stalls *stallMeter
	// lastMissedHeartbeat is when a ready client was last seen failing to send heartbeats.
	lastMissedHeartbeat atomic.Pointer[time.Time]
	// blamed is what was wrong at the last settled moment.
	blamed atomic.Pointer[[]invariant.Violation]
	// running counts the steps that have begun and not ended.
	running sync.WaitGroup

	mu      sync.Mutex
	outcome Outcome
	// place is the prefix of the reason if the run is aborted.
	place string
}

// New returns a runner that is aborted when ctx ends. The caller fills in the exported fields.
func New(ctx context.Context) *Runner {
	r := &Runner{stalls: machineStalls()}
	r.ctx, r.abort = context.WithCancelCause(ctx)
	return r
}

// Context ends when the run cannot go on.
func (r *Runner) Context() context.Context { return r.ctx }

// Abort ends the run. No step begins after it.
func (r *Runner) Abort(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abort(cause)
}

// AwaitSteps waits for the steps that were under way at Abort.
func (r *Runner) AwaitSteps() { r.running.Wait() }

// Step is one thing that a scenario does.
type Step struct {
	Text string
	Act  func() error
	// NoAudit is for a step that changes nothing through the API. After a fault on the leader, an audit would block
	// until the next election.
	NoAudit bool
}

// Do records a step in the history, runs it, and waits until the history has caught up, so that no later step or check
// sees stale state. It does nothing once the run is aborted.
func (r *Runner) Do(s Step) error {
	r.mu.Lock()
	err := context.Cause(r.ctx)
	if err == nil {
		r.running.Add(1)
		defer r.running.Done()
	}
	r.mu.Unlock()
	if err == nil {
		if !s.NoAudit {
			r.Cluster.Recorder.AwaitCommit(r.ctx)
		}
		r.Note("%s", s.Text)
		err = s.Act()
	}
	if err == nil && !s.NoAudit {
		err = r.Audit()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Text, err)
	}
	return nil
}

// Fault returns the step that injects or undoes a fault. It fails unless the scenario's needs
// allow the verb, on every target, since some targets decide by the needs what is safe to run.
func (r *Runner) Fault(verb *fault.Verb, agent *cluster.Agent, o fault.Options) Step {
	return Step{Text: verb.Name + " " + agent.Name, NoAudit: true, Act: func() error {
		if !*verb.Need.In(&r.Needs) {
			return fmt.Errorf("the scenario's needs must include %s", verb.Need.Name)
		}
		return verb.Apply(r.ctx, agent, o)
	}}
}

// Note writes to the history what the scenario does.
func (r *Runner) Note(format string, args ...any) { r.Journal.Mark(history.Step, format, args...) }

// Run runs a scenario, which can end early through runtime.Goexit, and lets the cluster settle.
func (r *Runner) Run(scenario func(*Runner)) {
	limit := time.AfterFunc(Timeouts.Scenario, func() { r.Abort(fmt.Errorf("the scenario has not ended after %s", Timeouts.Scenario)) })
	defer limit.Stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.Together(func() { scenario(r) })
	}()
	select {
	case <-done:
	case <-r.ctx.Done():
	}
	err := context.Cause(r.ctx)
	if err == nil {
		err = r.Settle()
	}
	if err != nil {
		r.fail(err)
	}
}

// Together starts some functions at once, and waits for them all. If one ends the scenario, so does Together.
func (r *Runner) Together(functions ...func()) {
	var running sync.WaitGroup
	var returned atomic.Int64
	start := make(chan struct{})
	for _, function := range functions {
		running.Go(func() {
			defer func() {
				if p := recover(); p != nil {
					r.fail(fmt.Errorf("the scenario panicked: %v\n%s", p, debug.Stack()))
				}
			}()
			<-start
			function()
			returned.Add(1)
		})
	}
	close(start)
	if running.Wait(); int(returned.Load()) < len(functions) {
		runtime.Goexit()
	}
}
