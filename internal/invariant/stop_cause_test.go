package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestStopHasCause(t *testing.T) {
	one := func(s *story, edits ...specEdit) { s.register(edits...); s.run("a", "c1") }
	stopAfter := func(steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) { one(s, edits...); steps(s); s.set("a", stopped) }
	}
	update := func(edits ...specEdit) func(*story) { return stopAfter(func(s *story) { s.register(edits...) }) }
	evictFor := func(n int, by string) func(*story) {
		return func(s *story) {
			one(s)
			s.about("vip").register(priority(n))
			s.place("b", "c1")
			s.also().set("a", func(a *history.Alloc) { a.DesiredStatus, a.PreemptedByAllocation = "evict", by })
		}
	}
	// reconnect has a come back to find its replacement b, after steps.
	reconnect := func(job specEdit, steps func(*story)) func(*story) {
		return stopAfter(func(s *story) {
			heal := s.disconnect("a")
			s.replace("a", "b", "c2")
			s.start("b")
			steps(s)
			heal()
			s.node("c1", ready)
			s.after(time.Second).set("a", running)
			s.after(time.Second)
		}, job)
	}
	shortOfOne := func(s *story) {
		one(s, tolerant, counting(2))
		s.disconnect("a")
		s.replace("a", "b", "c2")
		s.start("b")
	}
	failChain := func(s *story) { s.end("b", failed); s.replace("b", "c", "c2"); s.set("c", failed) }
	withCanary := func(s *story) {
		s.register(revision("2"), oneCanary)
		s.deployment("d", "running", history.Rollout{DesiredCanaries: 1})
		s.run("b", "c2", canary, in("d"))
	}
	const noCause = "was healthy, and was stopped with no cause"
	check(t, stopHasCause,
		broken("out of the blue", noCause, stopAfter(nothing)),
		broken("a system allocation on an ineligible node", noCause, stopAfter(func(s *story) { s.node("c1", ineligible) }, system)),
		broken("scaled down too far", noCause, func(s *story) {
			s.register(counting(2))
			s.runMany(2)
			s.register(counting(1))
			s.set("a0", s.current)
			s.set("a1", s.current)
			s.set("a0", stopped)
			s.also().set("a1", stopped)
		}),
		broken("a replacement, with its original still away", noCause, func(s *story) { shortOfOne(s); s.set("b", stopped) }),
		holds("a replacement, with its original back", func(s *story) { shortOfOne(s); s.node("c1", ready); s.set("b", stopped) }),
		broken("in favour of a failed replacement", noCause, reconnect(tolerant, func(s *story) { s.end("b", failed) })),
		broken("in favour of a chain of failed replacements", noCause, reconnect(tolerant, failChain)),
		broken("a change of kill_timeout", "for job version 1, which needs no restart", update(slowerKill)),
		broken("a constraint that the node meets", "needs no restart", update(only("c1"))),
		broken("a wildcard that the node meets", "needs no restart", update(datacenters("dc*"))),
		broken("before promotion", "before the canaries of job version 1 were promoted", stopAfter(withCanary)),
		broken("evicted for nothing", "by an eviction for no allocation", evictFor(90, "")),
		broken("evicted for too low a priority", "whose priority is only 59 against 50", evictFor(59, "b")),

		holds("the job is stopped", update(jobStopped)),
		holds("the group is dropped", update(renamed)),
		holds("scaled to nothing", update(counting(0))),
		holds("a change that needs a restart", update(revision("2"))),
		holds("a change of the job's meta", update(func(j *api.Job, _ *api.TaskGroup) { j.SetMeta("k", "v") })),
		holds("a constraint that the node fails", update(only("c2"))),
		holds("a constraint that cannot be evaluated", update(unfathomable)),
		holds("purged", stopAfter((*story).purge)),
		holds("purged and registered again", stopAfter(func(s *story) { s.purge(); s.register() })),
		holds("started again while the scheduler worked", stopAfter(func(s *story) {
			s.register(jobStopped)
			s.register(func(j *api.Job, _ *api.TaskGroup) { j.Stop = nil })
			s.after(time.Second)
		})),
		holds("scaled down", stopAfter(func(s *story) { s.run("b", "c2"); s.register(counting(1)) }, counting(2))),
		holds("distinct_hosts added", stopAfter(func(s *story) { s.run("b", "c1"); s.register(distinctHosts) }, counting(2))),
		holds("drained", stopAfter(func(s *story) { s.set("a", migrating) })),
		holds("unhealthy", stopAfter(func(s *story) { s.set("a", unhealthy) })),
		holds("failed", stopAfter(func(s *story) { s.end("a", failed) })),
		holds("lost", func(s *story) { one(s); s.lose("a") }),
		holds("the replacement runs", reconnect(tolerant, nothing)),
		holds("keep_replacement", reconnect(onDisconnect(api.DisconnectStrategy{Reconcile: new(api.ReconcileOptionKeepReplacement)}), failChain)),
		holds("updated while away", reconnect(tolerant, func(s *story) { failChain(s); s.register(slowerKill) })),
		holds("after promotion", stopAfter(func(s *story) {
			withCanary(s)
			s.deployment("d", "running", history.Rollout{DesiredCanaries: 1, Promoted: true})
			s.also().set("b", promoted)
		})),
		holds("a canary of a failed deployment", func(s *story) {
			s.register(oneCanary)
			s.run("b", "c2", canary, in("d"))
			s.deployment("d", "failed", history.Rollout{DesiredCanaries: 1})
			s.set("b", stopped)
		}),
		holds("a system job's node no longer fits", stopAfter(func(s *story) { s.node("c1", inDC2) }, system)),
		holds("a system job's new version on an ineligible node", stopAfter(func(s *story) { s.node("c1", ineligible); s.register(slowerKill) }, system)),
		holds("evicted for a higher priority", evictFor(60, "b")),

		undecided("unknown version", "job version of a", stopAfter(func(s *story) { s.set("a", versionless) })),
	)
}
