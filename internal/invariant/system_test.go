package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestSystemConverges(t *testing.T) {
	// on runs the job on the first n of the three nodes.
	on := func(n int, steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) { s.register(append(edits, system)...); s.runMany(n); steps(s) }
	}
	c3 := func(edit nodeEdit) func(*story) { return on(2, func(s *story) { s.node("c3", edit) }) }
	updated := func(status string) func(*story) {
		return on(3, func(s *story) { s.register(revision("2")); s.deployment("d", status, history.Rollout{}) })
	}
	const missing = "does not run on c3, which is eligible and has room"
	check(t, systemConverges,
		broken("a node is left out", missing, on(2, nothing)),
		broken("not back after a drain", missing, on(3, func(s *story) { s.set("a2", migrating, stopped); s.end("a2", complete) })),
		broken("not back after a loss", missing, on(3, func(s *story) { s.lose("a2")(); s.node("c3", ready) })),
		broken("a datacenter is dropped", "has left: its datacenter dc1", on(3, func(s *story) { s.register(datacenters("dc2")) })),
		broken("the pool is changed", "has left: it is in the pool", on(3, func(s *story) { s.register(pool("gpu")) })),
		broken("twice", "runs more than once on c1", on(3, func(s *story) { s.run("b", "c1") })),
		broken("an old version", "is at version 1, and nothing is updating", updated("successful")),

		holds("everywhere", on(3, nothing)),
		holds("ineligible", c3(ineligible)),
		holds("draining", c3(draining(time.Hour))),
		holds("down", c3(down)),
		holds("another datacenter", c3(inDC2)),
		holds("too small", c3(sized(99))),
		holds("a node that is gone", on(2, func(s *story) { s.gone(history.KindNode, "c3") })),
		holds("constrained", on(1, nothing, only("c1"))),
		holds("count = 0", on(0, nothing, counting(0))),
		holds("stopped", on(0, nothing, jobStopped)),
		holds("failed", on(3, func(s *story) { s.end("a2", failed) })),
		holds("failed and collected", on(3, func(s *story) { s.end("a2", failed); s.gone(history.KindAlloc, "a2") })),
		holds("stopped by a user", on(3, func(s *story) { s.stopByUser("a2", stopped); s.end("a2", complete) })),
		undecided("an evaluation is pending", "evaluation pending", on(2, func(s *story) { s.eval("e", "pending", delayed(time.Hour)) })),
		undecided("the broker is paused", "broker was paused", on(2, func(s *story) { s.pauseBroker(true) })),
		holds("an active deployment", updated("running")),
		holds("a failed deployment", updated("failed")),
		holds("a new version that has no room", on(3, func(s *story) { s.register(needing(api.Resources{CPU: new(1001)})) })),

		undecided("a purged job's task still runs", "a deleted allocation", on(2, func(s *story) {
			s.about("other").register()
			s.run("b", "c3")
			s.purge()
			s.gone(history.KindAlloc, "b")
		})),
		undecided("unknown operator", "whether web fits on c3", on(2, nothing, unfathomable)),
	)
}
