package explore

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func violation(message string, signs ...string) verdict.Violation {
	return verdict.Violation{Violation: invariant.Violation{Check: "service-converges", Message: message, Job: "one", Signs: signs}}
}

func TestShrinkingKeepsOnlyWhatMatters(t *testing.T) {
	plan := Plan{
		Cluster: repro.Cluster{Servers: 3, Clients: []string{"dc1", "dc1", "dc2"}},
		Jobs: []Job{
			{Name: "one", Type: service, Settings: Settings{"lost_after": "10m", "count": "3", "port": "static"}},
			{Name: "two", Type: batch},
		},
		Ops: []Op{
			{Move: barMove, Host: "c2"}, {Move: fillMove, Host: "c2"}, {Move: runMove, Job: "two"}, {Move: runMove, Job: "one"},
			{Move: "collect garbage", Then: Settled}, {Move: "cut off", Host: "c1", Choice: partition, Then: Settled},
			{Move: "stop", Job: "two", Then: Settled}, {Move: "bring back", Host: "c1", Then: Settled},
		},
	}
	// Either way to take c2's room will do, but one is needed.
	var runs atomic.Int32
	breaks := func(p Plan, _ sighting) (sighting, bool) {
		runs.Add(1)
		w := p.write(release.Default)
		has := func(move string) bool { return slices.ContainsFunc(w.Ops, func(op Op) bool { return op.Move == move }) }
		return sighting{w, violation("x"), len(w.Ops) - 1}, has("cut off") && (has(barMove) || has(fillMove)) && w.Jobs[0].Settings["lost_after"] != ""
	}
	s := shrinker{try: breaks, improved: func(sighting) {}, best: sighting{plan.write(release.Default), violation("x"), 5}}
	s.shrink()

	must.Eq(t, repro.Cluster{Servers: 1, Clients: []string{"dc1", "dc1"}}, s.best.Cluster)
	must.Eq(t, []Job{{Name: "one", Type: service, Settings: Settings{"lost_after": "10m"}}}, s.best.Jobs)
	must.Eq(t, []Op{
		{Move: fillMove, Host: "c2"}, {Move: runMove, Job: "one", Then: Settled}, {Move: "cut off", Host: "c1", Choice: partition, Then: Settled},
	}, s.best.Ops)
	must.Less(t, 16, runs.Load())
}

func TestLikeViolationsAreGrouped(t *testing.T) {
	plain := violation("one.app wants 1 and has 0 live (1a2b3c4d (one.app[0] on c1) run/unknown), and no evaluation is waiting", "service", "unknown")
	noisy := violation("three.renamed wants 3 and has 2 live (none), and no evaluation is waiting", "service", "updated", "unknown")
	must.True(t, explains(plain, noisy))
	must.False(t, explains(noisy, plain))
	must.False(t, explains(plain, violation(plain.Message, "service", "lost")))
	must.False(t, explains(plain, violation("one.app wants 1 and has 0 live (none), though c2 has room", "service", "unknown")))
}
