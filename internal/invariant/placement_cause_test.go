package invariant

import (
	"testing"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestPlacementHasCause(t *testing.T) {
	one := func(s *story, edits ...specEdit) { s.register(edits...); s.run("a", "c1") }
	drainedBatch := func(nomad string) func(*story) {
		return func(s *story) {
			s.Nomad = nomad
			one(s, batch)
			s.set("a", migrating)
			s.replace("a", "b", "c2")
		}
	}
	const filled = "was created though the job wants 1 and has a "
	check(t, placementHasCause,
		broken("one too many", filled, func(s *story) { one(s); s.place("b", "c2") }),
		broken("one too many in a plan", "b (web.app[0] on c2) "+filled, func(s *story) { s.register(); s.place("a", "c1"); s.also().place("b", "c2") }),
		broken("many too many", "run/running, and more", func(s *story) { s.register(counting(5)); s.runMany(5); s.place("b", "c1") }),
		broken("stopped job", "its job is stopped", func(s *story) { s.register(); s.register(jobStopped); s.place("a", "c1") }),
		broken("dropped group", "no longer has the group", func(s *story) { s.register(); s.register(renamed); s.place("a", "c1", atVersion(0)) }),
		broken("a stand-in on the node that is back", filled, func(s *story) {
			one(s, tolerant)
			s.disconnect("a")()
			s.node("c1", ready)
			s.place("b", "c1")
		}),
		broken("one canary too many", "wants 1 and has b ", func(s *story) {
			one(s, oneCanary)
			s.run("b", "c2", canary, in("d"))
			s.place("c", "c3", canary, in("d"))
		}),
		broken("batch work that succeeded", filled, func(s *story) { one(s, batch); s.end("a", complete); s.place("b", "c1") }),
		broken("batch work that succeeded and was collected", filled, func(s *story) {
			one(s, batch)
			s.end("a", complete)
			s.gone(history.KindAlloc, "a")
			s.place("b", "c1")
		}),
		broken("batch work that failed starts anew", filled, func(s *story) { one(s, batch); s.end("a", failed); s.place("b", "c1") }),
		broken("drained batch work from 1.11", filled, drainedBatch("1.11.3")),
		broken("a system job twice on a node", filled, func(s *story) { one(s, system); s.place("b", "c1") }),
		broken("sysbatch work that succeeded and was collected", filled, func(s *story) {
			one(s, sysbatch)
			s.end("a", complete)
			s.gone(history.KindAlloc, "a")
			s.place("b", "c1")
		}),

		holds("scaling up", func(s *story) { one(s); s.register(counting(2)); s.place("b", "c2") }),
		holds("scaled down while the scheduler worked", func(s *story) {
			one(s, counting(2))
			s.register(counting(1))
			s.after(time.Second).place("b", "c2")
		}),
		holds("stopped while the scheduler worked", func(s *story) { s.register(); s.register(jobStopped); s.after(time.Second).place("a", "c1") }),
		holds("an update", func(s *story) { one(s); s.register(revision("2")); s.replace("a", "b", "c1") }),
		holds("a failure", func(s *story) { one(s); s.end("a", failed); s.replace("a", "b", "c2") }),
		holds("a loss", func(s *story) { one(s); s.lose("a"); s.place("b", "c2") }),
		holds("a stand-in elsewhere", func(s *story) { one(s, tolerant); s.disconnect("a"); s.replace("a", "b", "c2") }),
		holds("back while the scheduler worked", func(s *story) {
			one(s, tolerant)
			s.disconnect("a")
			s.set("a", running)
			s.after(time.Second).place("b", "c2")
		}),
		holds("a canary", func(s *story) { one(s, oneCanary); s.place("b", "c2", canary, in("d")) }),
		holds("a canary of the next deployment", func(s *story) {
			one(s, oneCanary)
			s.run("b", "c2", canary, in("d"))
			s.place("c", "c3", canary, in("d2"))
		}),
		holds("a canary fills no place", func(s *story) { s.register(oneCanary); s.run("a", "c1", canary); s.place("b", "c2") }),
		holds("registered again after a purge", func(s *story) { one(s); s.purge(); s.register(); s.place("b", "c1") }),
		holds("a new version of a finished batch job", func(s *story) { one(s, batch); s.end("a", complete); s.register(); s.place("b", "c1") }),
		holds("the rest of a batch job", func(s *story) { one(s, batch, counting(2)); s.end("a", complete); s.place("b", "c1", instance(1)) }),
		holds("batch work rescheduled twice", func(s *story) {
			one(s, batch)
			s.end("a", failed)
			s.replace("a", "b", "c1")
			s.set("b", failed)
			s.replace("b", "c", "c1")
		}),
		holds("batch work stopped by a user", func(s *story) { one(s, batch); s.stopByUser("a", reschedulable); s.replace("a", "b", "c2") }),
		holds("drained batch work before 1.11", drainedBatch("1.9.7")),
		holds("drained batch work while a server is older", func(s *story) {
			s.threeServers()
			s.agent("s1", history.AgentStarted, "1.11.3")
			s.agent("s2", history.AgentStarted, "1.9.7")
			drainedBatch("1.11.3")(s)
		}),
		holds("a system job on another node", func(s *story) { one(s, system); s.place("b", "c2") }),
		holds("a system job beside another job", func(s *story) { one(s); s.about("agent").register(system); s.place("b", "c1") }),
		holds("sysbatch work on another node", func(s *story) { one(s, sysbatch); s.end("a", complete); s.place("b", "c2") }),
		holds("a new version of a sysbatch job", func(s *story) { one(s, sysbatch); s.end("a", complete); s.register(); s.place("b", "c1") }),

		undecided("unknown version", "job version of b", func(s *story) { one(s); s.place("b", "c2", versionless) }),
	)
}
