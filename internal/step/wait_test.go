package step

import (
	"cmp"
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
)

// runnerWithoutAgents returns a runner whose history is only what a test writes to it. By default its timers are fast.
func runnerWithoutAgents(t *testing.T, loan *cluster.Loan) *Runner {
	t.Helper()
	header := history.Header{Nomad: "1.11.3", Heartbeat: 2 * time.Second, Hosts: []history.Host{{Name: "s1", Server: true}, {Name: "c1"}}}
	r := &Runner{Journal: history.NewJournal(io.Discard, header, nil), stalls: &stallMeter{}}
	r.stalls.last.Store(&time.Time{})
	r.ctx, r.abort = context.WithCancelCause(t.Context())
	r.Cluster = cluster.Borrow(*cmp.Or(loan, &cluster.Loan{HelpHeals: true}), r.Journal, r.Abort)
	r.Cluster.Recorder = &recorder.Recorder{}
	return r
}

func TestNomadIsBlamedOnlyOnceItHasHadItsChance(t *testing.T) {
	const patience = 4 * time.Second
	due := invariant.Outlook{Due: []invariant.Pending{{What: "an evaluation"}}}
	justResynced := activity{silent: time.Minute, sinceFault: invariant.Resync}
	for name, c := range map[string]struct {
		loan    *cluster.Loan
		cluster activity
		stalled bool
		blamed  bool
	}{
		"silent for long enough":       {cluster: activity{silent: patience, sinceFault: history.Forever}, blamed: true},
		"not silent for long enough":   {cluster: activity{silent: patience - 1, sinceFault: history.Forever}},
		"something is due":             {cluster: activity{Outlook: due, silent: time.Hour, sinceFault: history.Forever}},
		"the machine has just stalled": {cluster: activity{silent: time.Hour, sinceFault: history.Forever}, stalled: true},
		"a fault has just ended":       {cluster: activity{silent: time.Minute, sinceFault: invariant.Resync - 1}},
		"clients have resynced":        {cluster: justResynced, blamed: true},
		"stock timers take longer":     {loan: &cluster.Loan{}, cluster: justResynced},
		"so do others' machines":       {loan: &cluster.Loan{HelpHeals: true, Scope: recorder.Scope{JobPrefix: "e2e-"}}, cluster: justResynced},
		"two heartbeats longer": {
			loan: &cluster.Loan{}, blamed: true,
			cluster: activity{silent: time.Minute, sinceFault: invariant.Resync + time.Minute},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := runnerWithoutAgents(t, c.loan)
			if c.stalled {
				r.stalls.last.Store(new(time.Now()))
			}
			must.Eq(t, c.blamed, r.canBlameNomad(c.cluster, patience))
		})
	}
}

// onFakeClock runs a test on a cluster whose only server is down, so that the waits have nobody to ask but the history.
func onFakeClock(t *testing.T, test func(*testing.T, *Runner)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := runnerWithoutAgents(t, nil)
		r.Journal.Add(history.Record{Fault: &history.Fault{ID: 1, Kind: "kill", Host: "s1"}})
		test(t, r)
	})
}

// keepBusy writes to the history, with no pause that could count as calm, for a time or until the run ends.
func keepBusy(r *Runner, length time.Duration) {
	for r.Journal.Now() < length && r.ctx.Err() == nil {
		time.Sleep(Timeouts.Calm / 2)
		r.Note("something")
	}
}

func marks(r *Runner, kind history.MarkKind) []history.State[history.Mark] {
	return history.Ask(r.Journal, func(l *history.Log) []history.State[history.Mark] { return l.MarksOf(kind) })
}

func TestSettleMarksTheFirstCalmMomentOnce(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *Runner) {
		const busy = 3 * time.Second
		go keepBusy(r, busy)
		must.NoError(t, r.Settle())
		must.NoError(t, r.Settle())
		settled := marks(r, history.Settled)
		must.Len(t, 1, settled)
		must.Between(t, busy+Timeouts.Calm, settled[0].At, busy+Timeouts.Calm+tick)
	})
}

func TestSettleDoesNotTakeAStallForCalm(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *Runner) {
		time.Sleep(time.Minute)
		r.stalls.last.Store(new(time.Now()))
		must.NoError(t, r.Settle())
		must.GreaterEq(t, time.Minute+Timeouts.Calm, marks(r, history.Settled)[0].At)
	})
}

func TestSettleGivesUpOnAClusterThatStaysBusy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *Runner) {
		go keepBusy(r, history.Forever)
		err := r.Settle()
		must.ErrorContains(t, err, "still busy")
		must.ErrorIs(t, context.Cause(r.ctx), err)
		must.SliceEmpty(t, marks(r, history.Settled))
		must.Len(t, 1, marks(r, history.NeverSettled))
		must.Greater(t, Timeouts.Wait, r.Journal.Now())
		time.Sleep(Timeouts.Calm) // for keepBusy to return
	})
}

func TestSettleEndsWithTheRun(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *Runner) {
		crash := errors.New("an agent has crashed")
		r.abort(crash)
		must.ErrorIs(t, r.Settle(), crash)
		must.SliceEmpty(t, marks(r, history.Settled))
	})
}

func TestAwaitGivesUpOnlyOnceClientsCanHaveResynced(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *Runner) {
		met, err := r.Await("what never comes", Timeouts.Patience, func() bool { return false })
		must.NoError(t, err)
		must.False(t, met)
		must.Between(t, invariant.Resync, r.Journal.Now(), invariant.Resync+tick)
	})
}

func TestAwaitOutlastsItsPatienceWhileTheClusterIsBusy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *Runner) {
		const late = time.Minute
		go keepBusy(r, late)
		met, err := r.Await("what comes late", Timeouts.Patience, func() bool { return r.Journal.Now() >= late })
		must.NoError(t, err)
		must.True(t, met)
	})
}
