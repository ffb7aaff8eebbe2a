package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// Timeouts bounds a scenario's waits on a cluster that is up. None of them is sat out when all is well, Calm aside.
var Timeouts = struct {
	// Calm is how long a cluster with nothing due must be silent to have settled.
	// It covers the client's and the deployment watcher's batching.
	Calm time.Duration
	// Patience is the same when Nomad is then going to be blamed.
	Patience time.Duration
	// SetUp is the same for a step that only prepares a check.
	SetUp time.Duration
	// Answer is how long an agent that is under no fault may be silent.
	Answer time.Duration
	// Wait and Scenario are for a cluster that never falls silent.
	Wait, Scenario time.Duration
}{
	Calm: 500 * time.Millisecond, Patience: 4 * time.Second, SetUp: 15 * time.Second,
	Answer: 6 * time.Second, Wait: 3 * time.Minute, Scenario: 20 * time.Minute,
}

const tick = 100 * time.Millisecond

// stillness is how the cluster stands at one moment.
type stillness struct {
	invariant.Outlook
	silent, sinceFault time.Duration
	heartbeat          time.Duration
	records            int
	serverFault        bool // now or earlier
	settled            bool // and nothing has happened since
}

func (t *Trial) stillness(atLeast time.Duration) (s stillness) {
	t.Journal.View(func(l *history.Log) {
		now := t.Journal.Now()
		s.silent, s.records, s.sinceFault, s.heartbeat = now-l.End, l.Records, history.Forever, l.Heartbeat
		if n := len(l.Marks); n > 0 {
			s.settled = l.Marks[n-1].Value.Kind == history.Settled && l.Marks[n-1].At == l.End
		}
		for _, fault := range l.Faults {
			s.serverFault = s.serverFault || l.IsServer(fault.Host)
			if fault.To <= now {
				s.sinceFault = min(s.sinceFault, now-fault.To)
			} else if l.IsServer(fault.Host) {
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

// hadItsChance says whether nothing is due, and the cluster has been silent for long enough to be blamed.
func (t *Trial) hadItsChance(s stillness, patience time.Duration) bool {
	resync := invariant.Resync
	if t.session.Timers == StockTimers || t.session.remote() && s.heartbeat < history.Patient {
		resync += 2 * min(s.heartbeat, 30*time.Second)
	}
	return len(s.Due) == 0 && min(s.silent, t.session.stalls.smoothFor()) >= patience && s.sinceFault >= resync &&
		(!s.serverFault || !t.HasQuorum() || t.clientsInTouch(patience))
}

// clientsInTouch says whether no client has been seen, for some time, to be ready in name only. A new
// leader waits five minutes for a heartbeat, and a client that has to register tries one server every 15 to 30 s.
func (t *Trial) clientsInTouch(since time.Duration) bool {
	for _, client := range t.Cluster.Clients {
		if client.SeemsReadyButSilent(t.ctx) {
			t.outOfTouch.Store(new(time.Now()))
		}
	}
	return time.Since(history.Value(t.outOfTouch.Load())) >= since
}

// Settle waits until nothing more is due, and marks the moment for the
// invariants. While one of them would object, Nomad gets more time.
func (t *Trial) Settle() error {
	began, longest := time.Now(), t.longestWait()
	for {
		s := t.stillness(Timeouts.Calm)
		if s.settled || min(s.silent, t.session.stalls.smoothFor()) >= Timeouts.Calm && len(s.Due) == 0 && (len(s.Wrong) == 0 || t.hadItsChance(s, Timeouts.Patience)) {
			// The audit also brings in whatever the stream has yet to deliver.
			if err := t.Audit(); err != nil {
				return err
			}
			unchanged := func(l *history.Log) bool { return l.Records == s.records }
			if s.settled && history.Ask(t.Journal, unchanged) || t.Journal.MarkIf(history.Settled, unchanged) {
				return nil
			}
		}
		if time.Since(began) > longest || history.Ask(t.Journal, invariant.Loops) {
			return t.restless("the cluster to settle", began)
		}
		if err := t.pause(nil); err != nil {
			return err
		}
	}
}

// HasQuorum says whether most of the servers are free of faults.
func (t *Trial) HasQuorum() bool {
	return history.Ask(t.Journal, func(l *history.Log) bool { return invariant.HasQuorum(l, t.Journal.Now()) })
}

// BeforeSilence keeps heartbeats short for a client that is about to fall silent, if the leader may have changed.
func (t *Trial) BeforeSilence(agent *cluster.Agent) {
	reelected := history.Ask(t.Journal, func(l *history.Log) bool {
		return slices.ContainsFunc(l.Faults, func(o *history.Outage) bool { return l.IsServer(o.Host) })
	})
	if reelected && t.HasQuorum() {
		agent.AwaitHeartbeat(t.ctx)
	}
}

// Audit brings the history up to date with the servers and the hosts.
func (t *Trial) Audit() error {
	if !t.HasQuorum() {
		t.Cluster.Recorder.Look()
		return nil
	}
	leader, err := t.Cluster.AwaitLeader(t.ctx)
	if err != nil {
		return err
	}
	for _, client := range t.Cluster.Clients {
		if client.Running() {
			// If it has just crashed, its exit is about to abort the trial with the true cause.
			if err := cluster.PollFor(t.ctx, Timeouts.Answer, client.Name+" to answer", client.Ping); err != nil {
				return fmt.Errorf("%w: %w", cluster.ErrUnsteady, err)
			}
		}
	}
	return t.Cluster.Recorder.Audit(t.ctx, leader.API)
}

// Await waits until met says yes. It gives up, and returns false, once the
// cluster has nothing more due and has been silent for the given time.
func (t *Trial) Await(what string, patience time.Duration, met func() bool) (bool, error) {
	began, longest := time.Now(), t.longestWait()
	for {
		changed := t.Journal.View(func(*history.Log) {})
		if met() {
			return true, nil
		}
		if s := t.stillness(patience); time.Since(began) >= patience && t.hadItsChance(s, patience) {
			if err := t.Audit(); err != nil {
				return false, err
			}
			if t.stillness(history.Forever).records == s.records {
				return met(), nil
			}
		}
		if time.Since(began) > longest+patience {
			return false, t.restless(what, began)
		}
		if err := t.pause(changed); err != nil {
			return false, err
		}
	}
}

// longestWait allows for slow starts, and for the servers missing a client and getting it back.
func (t *Trial) longestWait() time.Duration {
	return history.Ask(t.Journal, func(l *history.Log) time.Duration {
		wait := cmp.Or(t.test.Wait, Timeouts.Wait) + 3*l.StartLag
		if l.Heartbeat < history.Patient {
			wait += 2 * l.Heartbeat
		}
		return wait
	})
}

func (t *Trial) pause(changed <-chan struct{}) error {
	select {
	case <-changed:
	case <-time.After(tick):
	case <-t.ctx.Done():
	}
	return context.Cause(t.ctx)
}

// restless ends the trial of a cluster that does not come to rest. The invariants say whether that is Nomad's fault.
func (t *Trial) restless(what string, since time.Time) error {
	var due []string
	for _, p := range t.stillness(0).Due {
		due = append(due, p.What)
	}
	t.Journal.Mark(history.Restless, "%s", what)
	err := fmt.Errorf("waited %s for %s, and the cluster is still busy; due: %s", time.Since(since).Round(time.Second), what, cmp.Or(strings.Join(due, "; "), "nothing"))
	t.abort(err)
	return err
}
