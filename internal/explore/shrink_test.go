package explore

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func violation(kind string, signs ...string) verdict.Violation {
	return verdict.Violation{Violation: invariant.Violation{Check: "service-converges", Kind: kind, Subject: history.Subject{Job: "one"}, Signs: signs}}
}

func TestShrinkingKeepsOnlyWhatMatters(t *testing.T) {
	plan := Plan{
		Cluster: repro.Cluster{Servers: 3, Clients: []string{"dc1", "dc1", "dc2"}},
		Jobs: []Job{
			{Name: "one", Type: service, Features: jobfeature.Choices{"lost_after": "10m", "count": "3", "port": "static"}},
			{Name: "two", Type: batch},
		},
		Ops: []Op{
			{Move: ineligibleMove, Host: "c2"}, {Move: fillMove, Host: "c2"}, {Move: runMove, Job: "two"}, {Move: runMove, Job: "one"},
			{Move: "collect garbage", Then: Settled}, {Move: "partition", Host: "c1", Then: Settled},
			{Move: "stop a job", Job: "two", Then: Settled}, {Move: "undo a fault", Host: "c1", Choice: "partition", Then: Settled},
		},
	}
	// Either way to take c2's room will do, but one is needed.
	var runs atomic.Int32
	breaks := func(p Plan, _ failure) (failure, bool) {
		runs.Add(1)
		w := p.write(release.Default)
		has := func(move string) bool { return slices.ContainsFunc(w.Ops, func(op Op) bool { return op.Move == move }) }
		return failure{w, violation("x"), len(w.Ops) - 1}, has("partition") && (has(ineligibleMove) || has(fillMove)) && w.Jobs[0].Features["lost_after"] != ""
	}
	s := shrinker{try: breaks, improved: func(failure) {}, best: failure{plan.write(release.Default), violation("x"), 5}}
	s.shrink()

	must.Eq(t, repro.Cluster{Servers: 1, Clients: []string{"dc1", "dc1"}}, s.best.Cluster)
	must.Eq(t, []Job{{Name: "one", Type: service, Features: jobfeature.Choices{"lost_after": "10m"}}}, s.best.Jobs)
	must.Eq(t, []Op{
		{Move: fillMove, Host: "c2"}, {Move: runMove, Job: "one", Then: Settled}, {Move: "partition", Host: "c1", Then: Settled},
	}, s.best.Ops)
	must.Less(t, 16, runs.Load())
}

func TestLikeViolationsAreGrouped(t *testing.T) {
	plain, noisy := violation("too-few", "service", "unknown"), violation("too-few", "service", "updated", "unknown")
	noisy.Message = "the words do not count"
	must.True(t, explains(plain, noisy))
	must.False(t, explains(noisy, plain))
	must.False(t, explains(plain, violation("too-few", "service", "lost")))
	must.False(t, explains(plain, violation("room-unused", "service", "unknown")))

	known := plain
	known.Known = &verdict.Note{Cause: "a"}
	must.False(t, covers(known, noisy), must.Sprint("a new bug must not be filed under a known one"))

	panicked := func(function, role string) verdict.Violation {
		return verdict.Violation{Violation: invariant.Violation{Check: "no-panic", Kind: "crash", Subject: history.Subject{Function: function}}, Role: role}
	}
	must.True(t, explains(panicked("f", "client"), panicked("f", "client")))
	must.False(t, explains(panicked("f", "client"), panicked("g", "client")))
	must.False(t, explains(panicked("f", "client"), panicked("f", "server")))
}

func TestANewBugAfterAKnownOneIsAFailure(t *testing.T) {
	known := violation("too-few")
	known.Known = &verdict.Note{Cause: "a"}
	out := outcome{log: history.NewLog(history.Header{})}
	out.opOf = []int{0}
	out.result.Violations = []verdict.Violation{known, known, violation("stale-version"), violation("too-many")}
	var kinds []string
	for _, s := range out.failures() {
		kinds = append(kinds, s.violation.Kind)
	}
	must.Eq(t, []string{"too-few", "stale-version"}, kinds)
}

func TestAFindingTakesNoFileThatIsThere(t *testing.T) {
	folder := t.TempDir()
	must.Eq(t, "settles", unusedName(folder, "settles"))
	for _, kept := range []string{"settles.txtar", "settles-2.txtar"} {
		must.NoError(t, os.WriteFile(filepath.Join(folder, kept), nil, 0o644))
	}
	must.Eq(t, "settles-3", unusedName(folder, "settles"))
}
