package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// Timeouts bounds a scenario's waits on a cluster that is up. When all is well, only Calm is waited out.
var Timeouts = struct {
	// Calm is how long a cluster with no pending work must be silent to have settled. It covers the client's and the
	// deployment watcher's batching.
	Calm time.Duration
	// Patience is the silence required before Nomad is blamed.
	Patience time.Duration
	// SetUp is the silence after which a set-up step gives up.
	SetUp time.Duration
	// Answer is how long an agent that is under no fault may be silent.
	Answer time.Duration
	// Wait bounds one wait, and Scenario a whole run, on a cluster that never falls silent.
	Wait, Scenario time.Duration
}{
	Calm: 500 * time.Millisecond, Patience: 4 * time.Second, SetUp: 15 * time.Second,
	Answer: 6 * time.Second, Wait: 3 * time.Minute, Scenario: 20 * time.Minute,
}

const tick = 100 * time.Millisecond

// activity is what the cluster has been doing, at one moment.
type activity struct {
	invariant.Outlook
	silent, sinceFault time.Duration
	records, commands  int
	settled            bool // and nothing has happened since
}

func (r *Runner) activity(atLeast time.Duration) (s activity) {
	r.Journal.View(func(l *history.Log) {
		now := r.Journal.Now()
		s.silent, s.records, s.sinceFault = now-l.LastActivity, l.Activities, history.Forever
		if s.commands = len(l.Commands); len(l.Marks) > 0 {
			n := len(l.Marks)
			s.settled = l.Marks[n-1].Value.Kind == history.Settled && l.Marks[n-1].At == l.End
		}
		for _, fault := range l.Faults {
			if fault.To <= now {
				s.sinceFault = min(s.sinceFault, now-fault.To)
			} else if l.TroublesServers(fault) {
				// The other servers carry on, and the clients have to find them.
				s.sinceFault = min(s.sinceFault, now-fault.From)
			}
		}
		if s.silent >= atLeast {
			s.Outlook = invariant.Look(l, now)
		}
	})
	return s
}

// canBlameNomad reports whether no work is pending, the cluster has been silent for long enough on a machine that has
// not stalled, and the clients have had time to catch up after the last fault.
func (r *Runner) canBlameNomad(s activity, patience time.Duration) bool {
	return len(s.Due) == 0 && min(s.silent, r.stalls.sinceLast()) >= patience && s.sinceFault >= invariant.Resync+r.Cluster.ReconnectLag() &&
		(!r.Cluster.LeaderMayHaveChanged() || !r.Cluster.HasQuorum() || r.clientsHeartbeating(patience))
}

// clientsHeartbeating reports whether every ready client has got its heartbeats through for some time. A new
// leader waits five minutes for a heartbeat, and a client that has to register tries one server every 15 to 30 s.
func (r *Runner) clientsHeartbeating(since time.Duration) bool {
	for _, client := range r.Cluster.Clients {
		if client.SeemsReadyButSilent(r.ctx) {
			r.lastMissedHeartbeat.Store(new(time.Now()))
		}
	}
	return time.Since(history.Value(r.lastMissedHeartbeat.Load())) >= since
}

// Settle waits until no work is pending, and marks the moment for the invariants. While one of them would fail, Nomad
// gets more time.
func (r *Runner) Settle() error {
	began, longest := time.Now(), r.longestWait()
	var inspected time.Time
	for {
		if done, err := r.trySettle(&inspected); done || err != nil {
			return err
		}
		if time.Since(began) > longest || history.Ask(r.Journal, invariant.Loops) {
			return r.giveUp("the cluster to settle", began)
		}
		if err := r.pause(nil); err != nil {
			return err
		}
	}
}

// trySettle marks the cluster as settled if it is. inspected is when the last try read what sends no event.
func (r *Runner) trySettle(inspected *time.Time) (done bool, err error) {
	s := r.activity(Timeouts.Calm)
	calm := min(s.silent, r.stalls.sinceLast()) >= Timeouts.Calm && !slices.ContainsFunc(s.Due, invariant.Pending.SendsEvent)
	if s.settled || calm && (time.Since(*inspected) >= inspectionInterval || r.isOver(s)) {
		*inspected = time.Now()
		return r.markSettled(s)
	}
	return false, nil
}

// Sleep lets time pass, for a timer whose end sends no event.
func (r *Runner) Sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// inspectionInterval is how often Settle looks again at what sends no event, while that is due or wrong.
const inspectionInterval = 500 * time.Millisecond

// isOver reports whether there is no more reason to wait on a calm cluster.
func (r *Runner) isOver(s activity) bool {
	// What was wrong at the last settled moment has had its time. Waiting for it again would make every later step slow.
	isNew := func(v invariant.Violation) bool {
		return !slices.ContainsFunc(history.Value(r.blamed.Load()), func(old invariant.Violation) bool { return old.Check == v.Check && old.Message == v.Message })
	}
	return len(s.Due) == 0 && (!slices.ContainsFunc(s.Wrong, isNew) || r.canBlameNomad(s, Timeouts.Patience))
}

// markSettled reads all that sends no event, and marks the cluster as settled if it still is.
func (r *Runner) markSettled(before activity) (done bool, err error) {
	if !before.settled {
		if err := r.inspect(); err != nil {
			return false, err
		}
	}
	// The audit also brings in whatever the stream has yet to deliver.
	if err := r.Audit(); err != nil {
		return false, err
	}
	// A program that is not ours can give a command at any moment, and what was read may be from before it.
	unchanged := func(l *history.Log) bool {
		return l.Activities == before.records && len(l.Commands) == before.commands && !r.Journal.AwaitsAnswer()
	}
	if before.settled {
		return history.Ask(r.Journal, unchanged), nil
	}
	now := r.activity(0)
	if done = r.isOver(now) && r.Journal.MarkIf(history.Settled, unchanged); done {
		r.blamed.Store(&now.Wrong)
	}
	return done, nil
}

func (r *Runner) inspect() error {
	if r.Cluster.HasQuorum() {
		leader, err := r.Cluster.AwaitLeader(r.ctx)
		if err == nil {
			err = r.Cluster.Recorder.ReadSummaries(r.ctx, leader.API)
		}
		if err != nil {
			return err
		}
	}
	return r.Cluster.Recorder.InspectTasks(r.ctx)
}

// Audit brings the history up to date with the servers and the hosts.
func (r *Runner) Audit() error {
	if !r.Cluster.HasQuorum() {
		r.Cluster.Recorder.Look()
		return nil
	}
	leader, err := r.Cluster.AwaitLeader(r.ctx)
	if err != nil {
		return err
	}
	for _, client := range r.Cluster.Clients {
		if client.Running() {
			// If it has just crashed, its exit is about to abort the run with the true cause.
			if err := cluster.PollFor(r.ctx, Timeouts.Answer, client.Name+" to answer", client.Ping); err != nil {
				return fmt.Errorf("%w: %w", cluster.ErrUnsteady, err)
			}
		}
	}
	r.Cluster.RecordSettings(r.ctx)
	return r.Cluster.Recorder.Audit(r.ctx, leader.API)
}

// Await waits until met returns true. It returns false once no work is pending and the cluster has been silent for
// patience.
func (r *Runner) Await(what string, patience time.Duration, met func() bool) (bool, error) {
	began, longest := time.Now(), r.longestWait()
	for {
		changed := r.Journal.View(func(*history.Log) {})
		if met() {
			return true, nil
		}
		if s := r.activity(patience); time.Since(began) >= patience && r.canBlameNomad(s, patience) {
			if err := r.Audit(); err != nil {
				return false, err
			}
			if r.activity(history.Forever).records == s.records {
				return met(), nil
			}
		}
		if time.Since(began) > longest+patience {
			return false, r.giveUp(what, began)
		}
		if err := r.pause(changed); err != nil {
			return false, err
		}
	}
}

// longestWait allows for slow starts, and for the servers missing a client and getting it back.
func (r *Runner) longestWait() time.Duration {
	return history.Ask(r.Journal, func(l *history.Log) time.Duration {
		wait := cmp.Or(r.Wait, Timeouts.Wait) + 3*l.StartLag
		if l.Heartbeat < history.LongHeartbeat {
			wait += 2 * l.Heartbeat
		}
		return wait
	})
}

func (r *Runner) pause(changed <-chan struct{}) error {
	select {
	case <-changed:
	case <-time.After(tick):
	case <-r.ctx.Done():
	}
	return context.Cause(r.ctx)
}

// giveUp aborts the run on a cluster that never settles. The invariants decide whether that is Nomad's fault.
func (r *Runner) giveUp(what string, since time.Time) error {
	var due []string
	for _, p := range r.activity(0).Due {
		due = append(due, p.What)
	}
	r.Journal.Mark(history.NeverSettled, "%s", what)
	err := fmt.Errorf("waited %s for %s, and the cluster is still busy; due: %s", time.Since(since).Round(time.Second), what, cmp.Or(strings.Join(due, "; "), "nothing"))
	r.Abort(err)
	return err
}

// stallMeter detects when the machine stalls. The agents stalled too, so their silence until then proves nothing.
type stallMeter struct {
	last atomic.Pointer[time.Time]
}

var machineStalls = sync.OnceValue(func() *stallMeter {
	const interval, stall = 50 * time.Millisecond, 300 * time.Millisecond
	m := &stallMeter{}
	m.last.Store(&time.Time{})
	go func() {
		for {
			before := time.Now()
			time.Sleep(interval)
			if now := time.Now(); now.Sub(before) > stall {
				m.last.Store(&now)
			}
		}
	}()
	return m
})

func (m *stallMeter) sinceLast() time.Duration { return time.Since(*m.last.Load()) }
