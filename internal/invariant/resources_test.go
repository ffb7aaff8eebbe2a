package invariant

import (
	"testing"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestResourcesExclusive(t *testing.T) {
	// overlap starts b while a is still stopping.
	overlap := func(a, b allocEdit) func(*story) {
		return func(s *story) { s.register(); s.run("a", "c1", a); s.set("a", stopped); s.run("b", "c1", b) }
	}
	holder := func(s *story) { s.register(); s.run("a", "c1", port(80)) }
	handover := func(s *story) {
		holder(s)
		s.replace("a", "b", "c1", port(80))
		s.end("a", complete)
		s.after(time.Millisecond).start("b")
	}
	const onPort = "b (web.app[0] on c1) started on port 80 while a"
	check(t, resourcesExclusive,
		broken("a port", onPort, overlap(port(80), port(80))),
		broken("a core", "started on core 1", overlap(core(1), core(1))),
		broken("a core for two tasks", "both have core 1", func(s *story) {
			s.register()
			s.run("a", "c1", core(1), func(a *history.Alloc) { a.AllocatedResources.Tasks["twin"] = a.AllocatedResources.Tasks["main"] })
			s.spawn("a", func(p *history.Process) { p.Task = "twin" })
		}),
		broken("too much memory", "200 MHz and 1001 MB of its 1000 MHz and 1000 MB", overlap(reserving(100, 500), reserving(100, 501))),
		broken("too much CPU", "1001 MHz and 200 MB", overlap(reserving(500, 100), reserving(501, 100))),
		broken("what the node keeps for itself", "of its 1000 MHz and 150 MB", func(s *story) {
			s.node("c4", func(n *history.Node) { n.ReservedResources.Memory.MemoryMB = 850 })
			s.register()
			s.run("a", "c4")
			s.run("b", "c4")
		}),
		broken("a purged holder that only the host shows", onPort, func(s *story) {
			holder(s)
			s.gone(history.KindAlloc, "a")
			s.run("b", "c1", port(80))
		}),
		broken("a starter that dies before the host is looked at", onPort, func(s *story) {
			holder(s)
			s.place("b", "c1", port(80))
			s.set("b", running)
			s.after(time.Millisecond).set("b", failed)
		}),
		broken("no access to hosts", onPort, func(s *story) { s.Witnessed = false; overlap(port(80), port(80))(s) }),
		broken("a client's clock is ahead", onPort, func(s *story) { s.skew = time.Hour; overlap(port(80), port(80))(s) }),

		holds("other ports", overlap(port(80), port(81))),
		holds("other cores", overlap(core(0), core(1))),
		holds("another address", overlap(port(80), holding(history.Port{Value: 80, HostIP: "10.0.0.2"}))),
		holds("ignore_collision", overlap(port(80), holding(history.Port{Value: 80, HostIP: "10.0.0.1", IgnoreCollision: true}))),
		holds("exactly full", overlap(reserving(500, 500), reserving(500, 500))),
		holds("two tasks of one allocation", func(s *story) { holder(s); s.spawn("a", func(p *history.Process) { p.Task = "sidecar" }) }),
		holds("another node", func(s *story) { holder(s); s.run("b", "c2", port(80)) }),
		holds("placed at once but started after the exit", handover),
		holds("the same with a clock that is behind", func(s *story) { s.skew = -time.Hour; handover(s) }),
		holds("the same with no access to hosts", func(s *story) { s.Witnessed = false; handover(s) }),
		holds("an exit that was never reported", func(s *story) { holder(s); s.exit("a"); s.run("b", "c1", port(80)) }),
		holds("a lost holder", func(s *story) { holder(s); s.set("a", stopped, lost); s.run("b", "c1", port(80)) }),
		holds("a lost holder that its client reports as running", func(s *story) {
			holder(s)
			s.set("a", stopped, lost)
			s.set("a", running)
			s.run("b", "c1", port(80))
		}),
		holds("a lost starter", func(s *story) {
			s.register()
			s.place("a", "c1", port(80))
			s.set("a", stopped, lost)
			s.run("b", "c1", port(80))
			s.spawn("a")
		}),
		holds("a node that shrank", func(s *story) { holder(s); s.place("b", "c1"); s.node("c1", sized(150)); s.start("b") }),
	)
}

func TestResourcesStable(t *testing.T) {
	change := func(was allocEdit, is ...allocEdit) func(*story) {
		return func(s *story) { s.register(); s.run("a", "c1", was); s.set("a", is...) }
	}
	check(t, resourcesStable,
		broken("cores", "changed from [1] to [0]", change(core(1), core(0))),
		broken("ports", "changed from [http=10.0.0.1:80] to [http=10.0.0.1:81]", change(port(80), port(81))),
		holds("the same cores in another order", change(reserving(1, 1, 0, 1), reserving(1, 1, 1, 0))),
		holds("after the end", change(core(1), complete, reserving(0, 0))),
		holds("collected", func(s *story) { change(port(80))(s); s.gone(history.KindAlloc, "a") }),
	)
}
