package invariant

import (
	"cmp"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestChoiceRight(t *testing.T) {
	lower := func(id string) func(*story) {
		return func(s *story) { s.register(counting(2)); s.runMany(2); s.register(counting(1)); s.set(id, stopped) }
	}
	evict := func(id string, preemption bool) func(*story) {
		return func(s *story) {
			s.add(history.Record{Scheduler: &history.Scheduler{SchedulerAlgorithm: "binpack", PreemptionConfig: api.PreemptionConfig{ServiceSchedulerEnabled: preemption}}})
			for i, job := range []string{"low", "middle", "high"} {
				s.about(job).register(priority(10 + 30*i))
				s.place(job, "c1")
			}
			s.also().set(id, func(a *history.Alloc) { a.DesiredStatus, a.PreemptedByAllocation = "evict", "high" })
		}
	}
	sticky := func(node string) func(*story) {
		return withOne(func(s *story) { s.register(revision("1")); s.replace("a", "b", node) },
			func(_ *api.Job, g *api.TaskGroup) { g.EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)} })
	}
	check(t, choiceRight,
		holds("the highest index goes", lower("a1")),
		broken("the lowest goes", "was kept", lower("a0")),
		holds("the lowest priority goes", evict("low", true)),
		broken("a higher goes", "of priority 10 holds as much", evict("middle", true)),
		broken("preemption is off", "preemption is off", evict("low", false)),
		holds("a sticky disk stays", sticky("c1")),
		broken("a sticky disk moves", "its disk is sticky", sticky("c2")),
	)
}

func TestScoresRight(t *testing.T) {
	// One allocation of 100 MHz and 100 MB on an empty node of 1000 each.
	const fit = 0.22852418
	score := func(node string, parts map[string]float64) history.NodeScore {
		s := history.NodeScore{NodeID: node, Scores: with(parts, scoreFit, cmp.Or(parts[scoreFit], fit))}
		for _, part := range s.Scores {
			s.NormScore += part / float64(len(s.Scores))
		}
		return s
	}
	scored := func(edit specEdit, scores ...history.NodeScore) func(*story) {
		return func(s *story) {
			s.add(history.Record{Scheduler: &history.Scheduler{SchedulerAlgorithm: "binpack"}})
			s.register(edit)
			s.place("a", "c1", func(a *history.Alloc) { a.Metrics.ScoreMetaData = scores })
		}
	}
	prefers := func(node string) specEdit {
		return func(_ *api.Job, g *api.TaskGroup) {
			g.AddAffinity(api.NewAffinity("${node.unique.name}", "=", node, 50))
		}
	}
	half := func(_ *api.Job, g *api.TaskGroup) {
		g.Count, g.Spreads = new(4), []*api.Spread{api.NewSpread("${node.datacenter}", 50, []*api.SpreadTarget{{Value: "dc1", Percent: 50}})}
	}
	type parts = map[string]float64
	plain := counting(1)
	check(t, scoresRight,
		holds("plain", scored(plain, score("c1", nil), score("c2", nil))),
		broken("fit", "the binpack score", scored(plain, score("c1", parts{scoreFit: 1 - fit}))),
		broken("total", "the final score", scored(plain, history.NodeScore{NodeID: "c1", Scores: parts{scoreFit: fit}, NormScore: 1})),
		broken("anti-affinity", "job-anti-affinity", scored(plain, score("c1", parts{scoreAntiAffinity: -1}))),
		broken("penalty", "node-reschedule-penalty", scored(plain, score("c1", parts{scorePenalty: -1}))),
		holds("affinity", scored(prefers("c1"), score("c1", parts{scoreAffinity: 1}), score("c2", nil))),
		broken("no affinity", "node-affinity", scored(prefers("c1"), score("c1", nil))),
		broken("not the best", "c2 had the best score", scored(prefers("c2"), score("c1", nil), score("c2", parts{scoreAffinity: 1}))),
		holds("spread", scored(half, score("c1", parts{scoreSpread: .5}))),
		broken("wrong spread", "the spread score", scored(half, score("c1", parts{scoreSpread: .75}))),
	)
}

func TestResourcesGranted(t *testing.T) {
	given := func(job specEdit, node nodeEdit, edits ...allocEdit) func(*story) {
		return func(s *story) { s.node("c1", node); s.register(job); s.place("a", "c1", edits...) }
	}
	http := func(_ *api.Job, g *api.TaskGroup) {
		g.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
	}
	ports := func(n *history.Node) {
		n.NodeResources.MinDynamicPort, n.NodeResources.MaxDynamicPort, n.ReservedResources.Networks.ReservedHostPorts = 100, 200, "22,150-160"
	}
	check(t, resourcesGranted,
		holds("as asked", given(http, ports, port(100))),
		broken("less memory", "has 50 MB of memory", given(counting(1), ready, reserving(100, 50))),
		broken("no port", "0 ports labelled http", given(http, ports)),
		broken("a reserved port", "which its node reserves", given(http, ports, port(155))),
		broken("a port out of range", "outside its node's dynamic range", given(http, ports, port(201))),
		broken("a small node", "more than it has", given(counting(1), sized(99))),
	)
}

func TestDistinctProperty(t *testing.T) {
	two := func(limit string, edits ...nodeEdit) func(*story) {
		return func(s *story) {
			s.node("c2", edits...)
			s.register(counting(2), datacenters("*"), constrained("${node.datacenter}", api.ConstraintDistinctProperty, limit))
			s.runMany(2)
		}
	}
	check(t, placementFits, broken("shared", "distinct_property of 1", two("")), holds("allowed", two("2")), holds("distinct", two("", inDC2)))
}
