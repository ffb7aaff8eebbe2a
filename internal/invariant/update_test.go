package invariant

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestUpdatePaced(t *testing.T) {
	// two updates a0, and after steps a1.
	two := func(deployment string, steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) {
			s.register(append(edits, counting(2))...)
			s.runMany(2)
			s.register(revision("2"))
			s.replace("a0", "b0", "c1", in(deployment))
			steps(s)
			s.replace("a1", "b1", "c2", in(deployment))
		}
	}
	together := func(s *story) { s.also() }
	staggered := func(j *api.Job, _ *api.TaskGroup) { j.Update = &api.UpdateStrategy{MaxParallel: new(1)} }
	const tooMany = "2 allocations were being updated at once, though max_parallel is 1"
	check(t, updatePaced,
		broken("in one plan", tooMany, two("d", together)),
		broken("before the last is healthy", tooMany, two("d", func(s *story) { s.start("b0") })),
		broken("a system job with a deployment", tooMany, two("d", together, system)),
		broken("a system job with its own update block", tooMany, two("", together, system, staggered)),

		holds("once the last is healthy", two("d", func(s *story) { s.start("b0"); s.set("b0", healthy) })),
		holds("within max_parallel", two("d", together, maxParallel(2))),
		holds("max_parallel = 0", two("", together, maxParallel(0))),
		holds("the other had failed", two("d", func(s *story) { s.end("a1", failed) })),
		holds("the other is drained", two("d", func(s *story) { s.set("a1", migrating) })),
		holds("the other's node is down", two("d", func(s *story) { s.node("c2", down) })),
		undecided("the last is out of touch", "out of touch", two("d", func(s *story) { s.cutOff("c1") })),
		holds("a batch job", two("", together, batch)),
		holds("a system job that only its group paces, before deployments", two("", together, system)),
		holds("a system job in separate plans, before deployments", two("", nothing, system, staggered)),
	)
}

func TestDeploymentCounts(t *testing.T) {
	wanting := func(n int, steps func(*story)) func(*story) {
		return func(s *story) {
			s.register(counting(2))
			s.runMany(2)
			s.register(revision("2"))
			steps(s)
			s.deployment("d", "running", history.Rollout{DesiredTotal: n})
		}
	}
	counters := func(status string, placed, fit int, steps func(*story)) func(*story) {
		return func(s *story) {
			s.register(counting(2))
			s.deployment("d", "running", history.Rollout{DesiredTotal: 2})
			s.runMany(2, in("d"))
			steps(s)
			s.deployment("d", status, history.Rollout{DesiredTotal: 2, PlacedAllocs: placed, HealthyAllocs: fit})
		}
	}
	check(t, deploymentCounts,
		broken("wants too few", "wants 1 of the group app, whose count is 2", wanting(1, nothing)),
		broken("wants too many", "wants 3", wanting(3, func(s *story) { s.disconnect("a0") })),
		broken("placed", "counts 1 placed in the group app, and has had 2", counters("running", 1, 2, nothing)),
		broken("too few healthy", "counts 1 healthy in the group app, and has 2", counters("running", 2, 1, nothing)),
		broken("too many healthy", "counts 3 healthy", counters("paused", 2, 3, nothing)),

		holds("wants the count", wanting(2, nothing)),
		holds("leaves out what is away", wanting(1, func(s *story) { s.disconnect("a0") })),
		holds("leaves out what is moving", wanting(1, func(s *story) { s.set("a0", migrating) })),
		holds("leaves out what is at its version", wanting(1, func(s *story) { s.set("a0", s.current) })),
		holds("a system job wants its nodes", func(s *story) { s.register(system); s.deployment("d", "running", history.Rollout{DesiredTotal: 3}) }),
		holds("counters are cumulative", counters("running", 3, 2, func(s *story) {
			s.end("a0", failed)
			s.replace("a0", "b", "c1", in("d"))
			s.gone(history.KindAlloc, "a0")
		})),
		holds("healthy and then not", counters("running", 2, 1, func(s *story) { s.set("a0", unhealthy) })),
		holds("over", counters("cancelled", 1, 1, nothing)),
		holds("a null group", func(s *story) {
			s.register()
			s.add(history.Record{Deployment: &history.Deployment{
				ID: "d", Namespace: "default", JobID: "web", JobCreateIndex: s.drafts["web"].CreateIndex,
				Status: "running", TaskGroups: map[string]*history.Rollout{"app": nil},
			}})
		}),
	)
}
