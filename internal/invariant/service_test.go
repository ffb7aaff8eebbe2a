package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestServiceConverges(t *testing.T) {
	none := func(steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) { s.register(edits...); steps(s) }
	}
	// rolling has a at version 0, under a deployment of version 1.
	rolling := func(status string, rollout history.Rollout, steps func(*story)) func(*story) {
		return withOne(func(s *story) { s.register(revision("2")); s.deployment("d", status, rollout); steps(s) })
	}
	failsInDeployment := func(status string, edits ...allocEdit) func(*story) {
		return none(func(s *story) {
			s.deployment("d", status, history.Rollout{DesiredTotal: 1})
			s.run("a", "c1", in("d"))
			s.set("a", append(edits, failed)...)
		})
	}
	blocked := func(s *story) { s.eval("e", "blocked") }
	fails := func(s *story) { s.end("a", failed) }
	failsTwice := func(s *story) { fails(s); s.replace("a", "b", "c1"); s.set("b", failed) }
	collect := func(s *story) { s.gone(history.KindAlloc, "a") }
	lose := func(s *story) { s.lose("a") }
	away := func(s *story) { s.disconnect("a") }
	plain, unpromoted := history.Rollout{DesiredTotal: 1}, history.Rollout{DesiredTotal: 1, DesiredCanaries: 1}
	const unattended, stale = "and no evaluation is waiting", "is at version 1, and nothing is updating a "
	check(t, serviceConverges,
		broken("a stopped job", "is still wanted", withOne(func(s *story) { s.register(jobStopped) })),
		broken("a dropped group", "is still wanted", withOne(func(s *story) { s.register(renamed, counting(0)) })),
		broken("an unknown one that has lost the link to its replacement", unattended, none(func(s *story) {
			s.deployment("d", "running", history.Rollout{DesiredTotal: 2})
			s.run("a", "c1", in("d"))
			away(s)
			s.run("b", "c2", in("d"), func(b *history.Alloc) { b.PreviousAllocation = "a" })
		}, counting(2), tolerant)),
		broken("too many", "wants 1, and has 2 live", withOne(func(s *story) { s.run("b", "c2") })),
		broken("too few", "wants 2 and has 1 live", withOne(nothing, counting(2))),
		broken("a failure", unattended, withOne(fails)),
		broken("a failure with attempts left", unattended, withOne(failsTwice, attempts(2))),
		broken("an update is no attempt", unattended, withOne(func(s *story) {
			s.register(revision("2"))
			s.replace("a", "b", "c1")
			s.end("a", complete)
			s.set("b", failed)
		}, attempts(1))),
		broken("a failure that its deployment has released", unattended, failsInDeployment("running", reschedulable)),
		broken("a failure that was collected before its time", unattended, withOne(func(s *story) { fails(s); collect(s) })),
		broken("a collected failure, once the job is evaluated", unattended, withOne(func(s *story) { fails(s); collect(s); s.eval("e", "complete") }, attempts(0))),
		broken("a loss, even with rescheduling off", unattended, withOne(lose, attempts(0))),
		broken("unknown, with only the end of its window pending", unattended, withOne(func(s *story) {
			away(s)
			s.eval("e", "pending", triggeredBy("max-disconnect-timeout"), delayed(time.Hour))
		}, tolerant)),
		broken("a loss before promotion", unattended, rolling("running", unpromoted, lose)),
		broken("a loss after a failed deployment", unattended, rolling("failed", plain, lose)),
		broken("blocked though there is room", "though c1 has room", none(blocked)),
		undecided("blocked on nodes that others use too", "other people's work", none(func(s *story) {
			for _, name := range []string{"c1", "c2", "c3"} {
				s.Hosts = append(s.Hosts, history.Host{Name: name, Shared: true})
			}
			blocked(s)
		})),
		broken("an old version", stale, withOne(func(s *story) { s.register(revision("2")) })),
		broken("an old version under an idle deployment", stale, rolling("running", plain, nothing)),

		holds("all there", withOne(nothing)),
		holds("a batch job", none(nothing, batch)),
		holds("a stop that is yet to be evaluated", withOne(func(s *story) { s.register(jobStopped); s.eval("e", "pending") })),
		undecided("the broker is paused", "broker was paused", none(func(s *story) { s.pauseBroker(true) })),
		undecided("no quorum", "no quorum", none(func(s *story) { s.fault("kill", "s1") })),
		undecided("a reschedule is on its way", "evaluation pending", withOne(func(s *story) { fails(s); s.eval("e", "pending", delayed(time.Hour)) })),
		holds("rescheduling off", withOne(fails, attempts(0))),
		holds("rescheduling off, and the failure collected", withOne(func(s *story) { fails(s); collect(s) }, attempts(0))),
		holds("a failure collected with its failed deployment", func(s *story) { failsInDeployment("failed")(s); collect(s); s.gone(history.KindDeployment, "d") }),
		holds("attempts used up", withOne(failsTwice, attempts(1))),
		holds("attempts that were not recorded", withOne(func(s *story) {
			s.end("a", func(a *history.Alloc) { failed(a); a.PreviousAllocation = "collected" })
		}, attempts(2))),
		holds("a back-off may have outgrown the interval", withOne(failsTwice, attempts(5), backOff("exponential", 40*time.Minute))),
		holds("replace = false, and a client that stops by itself", withOne(lose, onDisconnect(api.DisconnectStrategy{StopOnClientAfter: new(time.Second), Replace: new(false)}))),
		holds("replace = false", withOne(away, irreplaceable)),
		holds("unknown beside its stand-in", withOne(func(s *story) { away(s); s.replace("a", "b", "c2") }, tolerant)),
		holds("a failure that its deployment holds", failsInDeployment("running")),
		holds("a failure in a failed deployment", failsInDeployment("failed", reschedulable)),
		holds("blocked for want of room", none(blocked, needing(api.Resources{MemoryMB: new(1001)}))),
		holds("blocked for want of an eligible node", none(func(s *story) { s.node("c1", ineligible); blocked(s) }, only("c1"))),
		holds("a canary awaits promotion", rolling("running", unpromoted, func(s *story) { s.run("b", "c2", canary, in("d")) })),
		holds("scaling up awaits promotion", withOne(func(s *story) { s.register(revision("2"), counting(3)); s.deployment("d", "running", unpromoted) })),
		holds("a paused deployment", rolling("paused", plain, lose)),
		holds("a failed deployment", rolling("failed", plain, nothing)),
		holds("an update is blocked", rolling("running", plain, blocked)),
		undecided("an old version out of touch", "out of touch", rolling("running", plain, func(s *story) { s.cutOff("c1") })),
		holds("an update waits for health", withOne(func(s *story) {
			s.register(revision("2"), counting(2))
			s.deployment("d", "running", plain)
			s.place("b", "c2", in("d"))
		})),

		undecided("room cannot be worked out", "whether there is room for the group app of web", none(blocked, unfathomable)),
	)
}
