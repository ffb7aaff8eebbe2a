package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

func TestMigrationPaced(t *testing.T) {
	// both drains c1 and c2, and moves a0, and after steps a1.
	both := func(deadline time.Duration, steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) {
			s.register(append(edits, counting(2))...)
			s.runMany(2)
			s.node("c1", draining(deadline))
			s.also().node("c2", draining(deadline))
			s.set("a0", migrating)
			steps(s)
			s.set("a1", migrating)
		}
	}
	moved := func(s *story) { s.replace("a0", "b", "c3"); s.start("b") }
	const tooFew = "with 0 healthy allocations where the migrate block keeps 1"
	check(t, migrationPaced,
		broken("two nodes at once", tooFew, both(time.Hour, func(s *story) { s.also() })),
		broken("before the replacement is healthy", tooFew, both(time.Hour, moved)),
		broken("with no deadline", tooFew, both(0, nothing)),

		holds("once the replacement is healthy", both(time.Hour, func(s *story) { moved(s); s.set("b", healthy) })),
		holds("the replacement failed while the drainer worked", both(time.Hour, func(s *story) {
			moved(s)
			s.set("b", healthy)
			s.end("b", failed)
			s.after(time.Second)
		})),
		holds("within max_parallel", both(time.Hour, nothing, maxParallel(2))),
		holds("forced", both(-1, nothing)),
		holds("a second before the deadline", both(21*time.Second, nothing)),
		holds("a batch job", both(time.Hour, nothing, batch)),
		holds("scaled down", both(time.Hour, func(s *story) { s.register(counting(1)) })),
		holds("stopped", both(time.Hour, func(s *story) { s.register(jobStopped) })),
		holds("alloc stop on a draining node", both(time.Hour, func(s *story) { s.stopByUser("a1") })),

		undecided("unknown version", "job version of a1", both(time.Hour, func(s *story) { s.set("a1", versionless) })),
	)
}

func TestDrainWaits(t *testing.T) {
	// drain tells a to stop, and completes after steps.
	drain := func(deadline time.Duration, steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) {
			s.about("agent").register(system)
			s.run("sys", "c1")
			s.about("web").register(edits...)
			s.run("a", "c1")
			s.node("c1", draining(deadline))
			s.set("a", migrating, stopped)
			steps(s)
			s.node("c1", drainComplete)
		}
	}
	const early = "the drain of c1 completed while tasks still ran there: a "
	check(t, drainWaits,
		broken("a service still runs", early, drain(time.Hour, nothing)),
		broken("batch work still runs", early, drain(0, nothing, batch)),
		broken("only the host shows it", early, drain(time.Hour, func(s *story) { s.set("a", complete) })),
		broken("no access to hosts", early, func(s *story) { s.Witnessed = false; drain(time.Hour, nothing)(s) }),
		broken("one server of three is dead", early, drain(time.Hour, func(s *story) { s.threeServers(); s.fault("kill", "s2") })),
		broken("a system task goes first", "told the system allocation sys", drain(time.Hour, func(s *story) {
			s.set("sys", migrating)
			s.end("a", complete)
		})),

		holds("a system task goes last, and is not waited for", drain(time.Hour, func(s *story) { s.end("a", complete); s.set("sys", migrating) })),
		holds("a user stops the system task", drain(time.Hour, func(s *story) { s.about("agent").stopByUser("sys"); s.end("a", complete) })),
		holds("forced", drain(-1, nothing)),
		holds("forced later", drain(time.Hour, func(s *story) { s.node("c1", draining(-1)) })),
		holds("a second before the deadline", drain(21*time.Second, nothing)),
		holds("cancelled", drain(time.Hour, func(s *story) { s.node("c1", drainEnded(api.DrainStatusCanceled)) })),
		undecided("cut off for a while", "out of touch", drain(time.Hour, func(s *story) { s.cutOff("c1")() })),
		holds("lost", drain(time.Hour, func(s *story) { s.set("a", lost) })),
		holds("sysbatch work", drain(time.Hour, nothing, sysbatch)),
		holds("a CSI plugin", drain(time.Hour, nothing, func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].CSIPluginConfig = &api.TaskCSIPluginConfig{} })),
		holds("purged, with no word of the exit", drain(time.Hour, func(s *story) { s.purge(); s.exit("a") })),

		undecided("unknown version", "job version of a", drain(time.Hour, func(s *story) { s.set("a", versionless) })),
	)
}
