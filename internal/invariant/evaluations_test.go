package invariant

import (
	"testing"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestEvaluationsFinish(t *testing.T) {
	pending := func(steps func(*story), edits ...evalEdit) func(*story) {
		return func(s *story) { s.register(); s.eval("e", "pending", edits...); steps(s) }
	}
	wait := func(d time.Duration) func(*story) { return func(s *story) { s.after(d) } }
	fails := func(steps func(*story)) func(*story) {
		return pending(func(s *story) { s.eval("e", "failed"); steps(s) })
	}
	reconnectFails := func(status nodeEdit) func(*story) {
		return func(s *story) { s.register(); s.node("c1", status); s.eval("e", "failed", triggeredBy("reconnect")) }
	}
	const overdue, dropped = "waiting for the evaluation e web", "no evaluation followed e web"
	check(t, evaluationsFinish,
		broken("pending", overdue, pending(wait(grace))),
		broken("pending past its delay", overdue, pending(wait(time.Hour+grace), delayed(time.Hour))),
		broken("pending with one server of three dead", overdue, pending(func(s *story) { s.threeServers(); s.fault("kill", "s2"); s.after(nackTimeout + grace) })),
		broken("failed", dropped, fails(wait(grace))),
		broken("failed, and the next came after settling", dropped, fails(func(s *story) { s.settle(); s.eval("f", "complete") })),
		broken("a reconnect failed on a ready node", dropped, reconnectFails(ready)),

		holds("a reconnect failed before its node was ready", reconnectFails(initializing)),
		holds("complete", pending(func(s *story) { s.eval("e", "complete") })),
		holds("blocked", pending(func(s *story) { s.eval("e", "blocked"); s.after(time.Hour) })),
		holds("within its grace", pending(wait(grace-1))),
		holds("delayed", pending(wait(time.Hour), delayed(time.Hour))),
		undecided("the broker is paused", "broker was paused", pending(func(s *story) { s.pauseBroker(true) })),
		holds("the broker has just resumed", pending(func(s *story) { s.pauseBroker(true); s.pauseBroker(false); s.after(time.Second) })),
		holds("a dead server may have taken it", pending(func(s *story) { s.threeServers(); s.fault("kill", "s2"); s.after(nackTimeout) })),
		undecided("no quorum", "no quorum", pending(func(s *story) { s.fault("kill", "s1") })),
		holds("a new leader starts a wait again", pending(func(s *story) { s.fault("kill", "s1")(); s.after(2 * time.Minute) },
			func(e *history.Eval) { e.Wait = 2 * time.Minute })),
		holds("failed with a follow-up", fails(func(s *story) { s.also().eval("f", "pending", delayed(time.Hour)) })),
		holds("failed after leaving a blocked one", pending(func(s *story) { s.eval("f", "blocked"); s.eval("e", "failed") })),
		holds("failed for a stopped job", pending(func(s *story) { s.register(jobStopped); s.eval("e", "failed") })),
		holds("failed after the last settled moment", func(s *story) { s.settle(); fails(wait(grace))(s) }),
	)
}
