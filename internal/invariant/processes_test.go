package invariant

import (
	"testing"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestProcessesMatch(t *testing.T) {
	forget := func(s *story) { s.gone(history.KindAlloc, "a") }
	backAfterLoss := func(s *story) { s.lose("a")(); s.node("c1", ready) }
	check(t, processesMatch,
		broken("forgotten", "the servers no longer have the allocation", withOne(forget)),
		broken("reported as complete", "reported as ended (run/complete)", withOne(func(s *story) { s.set("a", complete) })),
		broken("its task is reported as dead", "reported as ended (run/running)", withOne(func(s *story) {
			s.set("a", task("main", history.TaskState{State: history.TaskDead}))
		})),
		broken("lost, and long since back", "reported as ended (stop/lost)", withOne(backAfterLoss)),
		broken("still unknown", "is still unknown", withOne(func(s *story) { s.disconnect("a")(); s.node("c1", ready) })),
		broken("twice", "runs twice", withOne(func(s *story) { s.spawn("a") })),
		broken("no process", "its process is gone", withOne(func(s *story) { s.exit("a") })),

		holds("one to one", withOne(nothing)),
		holds("ended", withOne(func(s *story) { s.end("a", failed) })),
		holds("stopping", withOne(func(s *story) { s.set("a", stopped) })),
		holds("restarted", withOne(func(s *story) { s.exit("a"); s.spawn("a"); s.set("a", restarted) })),
		holds("waiting to restart", withOne(func(s *story) { s.exit("a"); s.set("a", restarting("main", time.Hour)) })),
		holds("alloc exec", withOne(func(s *story) { s.spawn("a", func(p *history.Process) { p.Command = "sh" }) })),
		holds("forgotten, within its shutdown_delay", withOne(forget, shutdownDelay(time.Hour))),
		holds("forgotten, with a poststop task", withOne(forget, hook("poststop"))),
		holds("lost, and only just back", withOne(func(s *story) { backAfterLoss(s); s.after(time.Second) })),
		undecided("lost and cut off", "out of touch", withOne(func(s *story) { s.lose("a") })),
		undecided("gone while cut off", "out of touch", withOne(func(s *story) { s.cutOff("c1"); s.exit("a") })),
		undecided("gone while a server is paused", "out of touch", withOne(func(s *story) { s.threeServers(); s.fault("pause", "s2"); s.exit("a") })),

		undecided("never seen", "was never seen", func(s *story) { s.register(); s.place("a", "c1"); s.set("a", running) }),
		undecided("not seen since a restart", "was never seen", withOne(func(s *story) { s.exit("a"); s.set("a", restarted) })),
		undecided("no access to hosts", noHosts, func(s *story) { s.Witnessed = false }),
	)
}
