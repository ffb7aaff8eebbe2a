package runner

import (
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

// trialWithoutAgents returns a trial whose history is only what a test writes to it.
func trialWithoutAgents(t *testing.T, config Config) *Trial {
	t.Helper()
	stalls := &stallMeter{}
	stalls.last.Store(&time.Time{})
	header := history.Header{Nomad: "1.11.3", Heartbeat: 2 * time.Second, Hosts: []history.Host{{Name: "s1", Server: true}, {Name: "c1"}}}
	trial := &Trial{
		Journal: history.NewJournal(io.Discard, header, nil), Cluster: &cluster.Cluster{Recorder: &recorder.Recorder{}},
		session: &Session{Config: config, stalls: stalls},
	}
	trial.ctx, trial.abort = context.WithCancelCause(t.Context())
	return trial
}

func TestNomadIsBlamedOnlyOnceItHasHadItsChance(t *testing.T) {
	const patience = 4 * time.Second
	due := invariant.Outlook{Due: []invariant.Pending{{What: "an evaluation"}}}
	justResynced := stillness{silent: time.Minute, sinceFault: invariant.Resync, heartbeat: 30 * time.Second}
	for name, c := range map[string]struct {
		config  Config
		cluster stillness
		stalled bool
		blamed  bool
	}{
		"silent for long enough":       {cluster: stillness{silent: patience, sinceFault: history.Forever}, blamed: true},
		"not silent for long enough":   {cluster: stillness{silent: patience - 1, sinceFault: history.Forever}},
		"something is due":             {cluster: stillness{Outlook: due, silent: time.Hour, sinceFault: history.Forever}},
		"the machine has just stalled": {cluster: stillness{silent: time.Hour, sinceFault: history.Forever}, stalled: true},
		"a fault has just ended":       {cluster: stillness{silent: time.Minute, sinceFault: invariant.Resync - 1}},
		"clients have resynced":        {cluster: justResynced, blamed: true},
		"stock timers take longer":     {config: Config{Timers: StockTimers}, cluster: justResynced},
		"so do others' machines":       {config: Config{Existing: true}, cluster: justResynced},
		"two heartbeats longer": {
			config: Config{Timers: StockTimers}, blamed: true,
			cluster: stillness{silent: time.Minute, sinceFault: invariant.Resync + time.Minute, heartbeat: 30 * time.Second},
		},
	} {
		t.Run(name, func(t *testing.T) {
			trial := trialWithoutAgents(t, c.config)
			if c.stalled {
				trial.session.stalls.last.Store(new(time.Now()))
			}
			must.Eq(t, c.blamed, trial.hadItsChance(c.cluster, patience))
		})
	}
}

// onFakeClock runs a test on a trial whose only server is down, so that the waits have nobody to ask but the history.
func onFakeClock(t *testing.T, test func(*testing.T, *Trial)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		trial := trialWithoutAgents(t, Config{})
		trial.Journal.Add(history.Record{Fault: &history.Fault{ID: 1, Kind: history.Kill, Host: "s1"}})
		test(t, trial)
	})
}

// keepBusy writes to the history, with no pause that could count as calm, for a time or until the trial ends.
func keepBusy(trial *Trial, length time.Duration) {
	for trial.Journal.Now() < length && trial.ctx.Err() == nil {
		time.Sleep(Timeouts.Calm / 2)
		trial.Step("something")
	}
}

func marks(trial *Trial, kind history.MarkKind) []history.State[history.Mark] {
	return history.Ask(trial.Journal, func(l *history.Log) []history.State[history.Mark] { return l.MarksOf(kind) })
}

func TestSettleMarksTheFirstCalmMomentOnce(t *testing.T) {
	onFakeClock(t, func(t *testing.T, trial *Trial) {
		const busy = 3 * time.Second
		go keepBusy(trial, busy)
		must.NoError(t, trial.Settle())
		must.NoError(t, trial.Settle())
		settled := marks(trial, history.Settled)
		must.Len(t, 1, settled)
		must.Between(t, busy+Timeouts.Calm, settled[0].At, busy+Timeouts.Calm+tick)
	})
}

func TestSettleDoesNotTakeAStallForCalm(t *testing.T) {
	onFakeClock(t, func(t *testing.T, trial *Trial) {
		time.Sleep(time.Minute)
		trial.session.stalls.last.Store(new(time.Now()))
		must.NoError(t, trial.Settle())
		must.GreaterEq(t, time.Minute+Timeouts.Calm, marks(trial, history.Settled)[0].At)
	})
}

func TestSettleGivesUpOnAClusterThatStaysBusy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, trial *Trial) {
		go keepBusy(trial, history.Forever)
		err := trial.Settle()
		must.ErrorContains(t, err, "still busy")
		must.ErrorIs(t, context.Cause(trial.ctx), err)
		must.SliceEmpty(t, marks(trial, history.Settled))
		must.Len(t, 1, marks(trial, history.Restless))
		must.Greater(t, Timeouts.Wait, trial.Journal.Now())
		time.Sleep(Timeouts.Calm) // for keepBusy to return
	})
}

func TestSettleEndsWithTheTrial(t *testing.T) {
	onFakeClock(t, func(t *testing.T, trial *Trial) {
		crash := errors.New("an agent has crashed")
		trial.abort(crash)
		must.ErrorIs(t, trial.Settle(), crash)
		must.SliceEmpty(t, marks(trial, history.Settled))
	})
}

func TestAwaitGivesUpOnlyOnceClientsCanHaveResynced(t *testing.T) {
	onFakeClock(t, func(t *testing.T, trial *Trial) {
		met, err := trial.Await("what never comes", Timeouts.Patience, func() bool { return false })
		must.NoError(t, err)
		must.False(t, met)
		must.Between(t, invariant.Resync, trial.Journal.Now(), invariant.Resync+tick)
	})
}

func TestAwaitOutlastsItsPatienceWhileTheClusterIsBusy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, trial *Trial) {
		const late = time.Minute
		go keepBusy(trial, late)
		met, err := trial.Await("what comes late", Timeouts.Patience, func() bool { return trial.Journal.Now() >= late })
		must.NoError(t, err)
		must.True(t, met)
	})
}
