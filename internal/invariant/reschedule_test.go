package invariant

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestReschedulePaced(t *testing.T) {
	// chain has a0 fail and be replaced by a1, and so on, each after one of the waits.
	chain := func(s *story, waits ...time.Duration) {
		for _, wait := range waits {
			n := len(s.Allocs.All)
			old, id := fmt.Sprint("a", n-1), fmt.Sprint("a", n)
			s.end(old, failed)
			s.after(wait*time.Second).replace(old, id, "c1")
			s.start(id)
		}
	}
	waiting := func(job specEdit, seconds ...time.Duration) func(*story) {
		return func(s *story) { s.register(job); s.runMany(1); chain(s, seconds...) }
	}
	atOnce := func(steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) {
			s.register(edits...)
			s.run("a", "c1")
			steps(s)
			s.after(time.Second).replace("a", "b", "c2")
		}
	}
	batched := func(wait time.Duration) func(*story) {
		return func(s *story) {
			s.register(counting(2))
			s.runMany(2)
			followUp := func(a *history.Alloc) { failed(a); a.FollowupEvalID = "e" }
			s.end("a0", followUp)
			s.after(4*time.Second).end("a1", followUp)
			s.after(wait).replace("a1", "b", "c1")
		}
	}
	plain, exponential, fibonacci := counting(1), backOff("exponential", 10*time.Second), backOff("fibonacci", 10*time.Second)
	check(t, reschedulePaced,
		broken("too soon", "28.0s after it failed, though the reschedule delay is 30s", waiting(plain, 28)),
		broken("exponential", "delay is 40s", waiting(exponential, 10, 20, 30)),
		broken("fibonacci", "delay is 30s", waiting(fibonacci, 10, 10, 20, 20)),
		broken("too often", "allows 2 attempts in 1h0m0s and 2 had been made", waiting(attempts(2), 30, 30, 30)),
		broken("switched off", "allows 0 attempts", waiting(attempts(0), 30)),
		broken("too soon even for a shared evaluation", "delay is 30s", batched(20*time.Second)),

		holds("under a second early", waiting(plain, 29)),
		holds("exponential", waiting(exponential, 10, 20, 40)),
		holds("fibonacci", waiting(fibonacci, 10, 10, 20, 30)),
		holds("a back-off starts over past its ceiling", waiting(backOff("exponential", 40*time.Minute), 2400, 2400)),
		holds("all the attempts", waiting(attempts(2), 30, 30)),
		holds("an attempt that has left the interval", func(s *story) { waiting(attempts(1), 30)(s); chain(s.after(time.Hour), 30) }),
		holds("a shared evaluation", batched(26*time.Second)),
		holds("a client's clock is behind, which Nomad goes by", func(s *story) { s.skew = -time.Minute; waiting(plain, 1)(s) }),
		holds("a back-off that began under a shorter delay", func(s *story) {
			waiting(exponential, 10)(s)
			s.register(backOff("exponential", time.Minute))
			s.set("a1", s.current)
			chain(s, 20)
		}),
		holds("forced", atOnce(func(s *story) {
			s.end("a", func(a *history.Alloc) { failed(a); a.DesiredTransition.ForceReschedule = true })
		})),
		holds("drained", atOnce(func(s *story) { s.set("a", migrating); s.end("a", failed) })),
		holds("a new version", atOnce(func(s *story) { s.end("a", failed); s.after(time.Second).register(revision("2")) })),
		holds("a system job", atOnce(func(s *story) { s.end("a", failed) }, system)),
		holds("taken for lost", atOnce(func(s *story) { s.node("c1", down); s.after(time.Second).end("a", failed) })),
		holds("taken for unknown", atOnce(func(s *story) { s.set("a", unknown); s.end("a", failed) })),
	)
}

func TestDisconnectPaced(t *testing.T) {
	replaced := func(nomad string, wait time.Duration, edits ...specEdit) func(*story) {
		return func(s *story) {
			s.Nomad = nomad
			s.register(edits...)
			s.run("a", "c1")
			s.disconnect("a")
			s.after(wait).replace("a", "b", "c2")
		}
	}
	lostFor := func(wait time.Duration, edits ...specEdit) func(*story) {
		return func(s *story) {
			s.register(edits...)
			s.run("a", "c1")
			s.lose("a")
			s.after(wait).replace("a", "b", "c2")
		}
	}
	away := func(s *story) { s.register(irreplaceable); s.run("a", "c1"); s.disconnect("a") }
	stopAfter := onDisconnect(api.DisconnectStrategy{StopOnClientAfter: new(time.Minute)})
	replaceAlone := onDisconnect(api.DisconnectStrategy{Replace: new(false)})
	const inSpite = "in spite of replace = false"
	check(t, disconnectPaced,
		broken("before the client has stopped it", "10.0s after its node was missed, though stop_on_client_after is 1m0s", lostFor(10*time.Second, stopAfter)),
		broken("replace = false", inSpite, replaced("1.11.3", time.Minute, irreplaceable)),
		broken("replace = false alone before 1.11.2", inSpite, replaced("1.9.7", time.Minute, replaceAlone)),
		broken("a replacement that is not linked", inSpite, func(s *story) { away(s); s.place("b", "c2") }),
		broken("rescheduling off", "though rescheduling is off", replaced("1.11.3", time.Minute, tolerant, attempts(0))),
		broken("before the delay", "the reschedule delay is 30s", replaced("1.7.7", time.Second, tolerant)),

		holds("lost, at once", lostFor(0)),
		holds("lost, and stopped by the client", lostFor(59*time.Second, stopAfter)),
		holds("after the delay", replaced("1.11.3", 29*time.Second, tolerant)),
		holds("at once where the release says so", replaced("1.9.7", 0, tolerant, attempts(0))),
		holds("replace = false alone from 1.11.2", replaced("1.11.2", time.Minute, replaceAlone)),
		holds("the window is over", func(s *story) { away(s); s.set("a", stopped, lost); s.replace("a", "b", "c2") }),
		holds("drained", func(s *story) { away(s); s.set("a", migrating); s.replace("a", "b", "c2") }),
		holds("a new version", func(s *story) { away(s); s.register(revision("2")); s.replace("a", "b", "c2") }),
		holds("another instance", func(s *story) { away(s); s.place("b", "c2", instance(1)) }),
		holds("a system job on another node", replaced("1.11.3", 0, system, irreplaceable)),
	)
}
