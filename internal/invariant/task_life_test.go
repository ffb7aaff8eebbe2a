package invariant

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestRestartPaced(t *testing.T) {
	policy := mainTask(func(task *api.Task) {
		task.RestartPolicy = &api.RestartPolicy{Attempts: new(1), Delay: new(5 * time.Second), Interval: new(time.Hour), Mode: new("fail")}
	})
	crash := func(s *story, wait time.Duration) {
		s.event("main", exited(1))
		s.also().event("main", history.TaskEvent{Type: api.TaskRestarting, StartDelay: wait})
		s.after(wait).event("main", taskStarted)
	}
	giveUp := func(s *story) {
		s.event("main", exited(1))
		s.also().event("main", history.TaskEvent{Type: api.TaskNotRestarting, FailsTask: true}, failed)
	}
	kill := func(message string) func(*story) {
		return withOne(func(s *story) {
			s.event("main", history.TaskEvent{Type: api.TaskKilling, FailsTask: true, DisplayMessage: message})
		})
	}
	const delay = 5 * time.Second
	check(t, restartPaced,
		holds("its attempts, and no more", withOne(func(s *story) { crash(s, delay); giveUp(s) }, policy)),
		broken("one attempt too many", "after failure 2", withOne(func(s *story) { crash(s, delay); crash(s, delay) }, policy)),
		broken("no attempt", "given up at failure 1", withOne(giveUp, policy)),
		broken("too soon", "restarted after 1.0s", withOne(func(s *story) { crash(s, time.Second) }, policy)),
		broken("too late", "has to wait 9.0s", withOne(func(s *story) { crash(s, 9*time.Second) }, policy)),
		holds("a new interval", withOne(func(s *story) { crash(s, delay); s.after(2 * time.Hour); crash(s, delay) }, policy)),
		holds("a new agent", withOne(func(s *story) { crash(s, delay); s.agent("c1", history.AgentStarted, "1.11.3"); crash(s, delay) }, policy)),
		holds("a user's restart", withOne(func(s *story) { s.event("main", plainEvent(api.TaskRestartSignal)); crash(s, 0); crash(s, delay) }, policy)),
		broken("a service that just ends", "neither restarted nor failed", withOne(func(s *story) { s.event("main", exited(0)) })),
		broken("finished work", "had succeeded", withOne(func(s *story) { s.event("main", exited(0)); s.event("main", taskStarted) }, batch)),
		broken("the client's own error", "failed by its client", kill("Template failed to send signals")),
		holds("a bad template", kill("Template failed: no such function")),
		broken("a second start", "now cannot", withOne(func(s *story) { s.event("main", plainEvent(api.TaskDriverFailure)) })),
		holds("a second start after a script", withOne(func(s *story) {
			s.command(history.Command{Kind: history.ShellCommand, ID: "c1"})
			s.event("main", plainEvent(api.TaskDriverFailure))
		})),
	)
}

func TestKillPaced(t *testing.T) {
	stop := func(delay, took time.Duration, signal int, edits ...allocEdit) func(*story) {
		return func(s *story) {
			s.eval("e", "pending")
			s.after(time.Millisecond).set("a", append(edits, stopped)...)
			s.after(delay).event("main", taskKilling)
			s.after(took).exit("a")
			s.also().event("main", diedOf(signal), complete)
		}
	}
	const sigint, sigterm, soon = 2, 15, 100 * time.Millisecond
	taskDelay := mainTask(func(task *api.Task) { task.ShutdownDelay = 20 * time.Second })
	limited := func(_ *api.Job, g *api.TaskGroup) { g.MaxRunDuration = new(time.Minute) }
	skipping := func(a *history.Alloc) { a.DesiredTransition.NoShutdownDelay = true }
	check(t, killPaced,
		holds("by its signal", withOne(stop(soon, soon, sigint))),
		holds("at its time-out", withOne(stop(soon, 5*time.Second, sigkill))),
		broken("before its time-out", "was killed 1.0s after", withOne(stop(soon, time.Second, sigkill))),
		broken("long after its time-out", "still ran", withOne(stop(soon, time.Minute, sigkill))),
		broken("by another signal", "died of signal 15", withOne(stop(soon, soon, sigterm))),
		broken("in the group's delay", "the group's shutdown_delay", withOne(stop(soon, soon, sigint), shutdownDelay(20*time.Second))),
		holds("after a delay whose start was recorded late", withOne(func(s *story) {
			s.eval("prompt", "complete")
			s.after(time.Minute).eval("late", "complete", func(e *history.Eval) { e.CreateTime -= int64(4 * time.Second) })
			stop(17*time.Second, soon, sigint)(s.after(time.Millisecond))
		}, shutdownDelay(20*time.Second))),
		holds("after the group's delay", withOne(stop(20*time.Second, soon, sigint), shutdownDelay(20*time.Second))),
		broken("in its own delay", "its shutdown_delay", withOne(stop(soon, soon, sigint), taskDelay)),
		holds("with no delay, as asked", withOne(stop(soon, soon, sigint, skipping), taskDelay)),
		broken("with a delay, though asked for none", "still ran", withOne(stop(soon, 20*time.Second, sigint, skipping), taskDelay)),
		holds("at max_run_duration", withOne(func(s *story) {
			s.after(time.Minute).event("main", taskKilling)
			s.after(soon).exit("a")
		}, batch, limited)),
		broken("not at max_run_duration", "its max_run_duration", withOne(func(s *story) { s.after(2 * time.Minute) }, batch, limited)),
		broken("while wanted", "its allocation was wanted", withOne(func(s *story) { s.event("main", taskKilling) })),
	)
}

func TestTasksOrdered(t *testing.T) {
	type report struct {
		task string
		history.TaskEvent
	}
	reports := func(other string, events ...report) func(*story) {
		return func(s *story) {
			s.register(batch, hook(other))
			s.place("a", "c1", task("main", history.TaskState{State: history.TaskPending}), task(other, history.TaskState{State: history.TaskPending}))
			for _, e := range events {
				s.after(time.Second).event(e.task, e.TaskEvent, running)
			}
			s.after(time.Minute)
		}
	}
	start, end := func(task string) report { return report{task, taskStarted} }, func(task string) report { return report{task, exited(0)} }
	check(t, tasksOrdered,
		holds("prestart first", reports("prestart", start("prestart"), end("prestart"), start("main"))),
		broken("beside prestart", "had succeeded", reports("prestart", start("prestart"), start("main"))),
		broken("never after prestart", "to start in its turn", reports("prestart", start("prestart"), end("prestart"))),
		holds("prestart runs on", reports("prestart", start("prestart"))),
		broken("poststart first", "had started", reports("poststart", start("poststart"), start("main"))),
		holds("poststop last", reports("poststop", start("main"), end("main"), start("poststop"))),
		broken("poststop too soon", "had ended", reports("poststop", start("main"), start("poststop"), end("main"))),
		broken("no poststop", "to start in its turn", reports("poststop", start("main"), end("main"))),
	)

	waits := func(rendered string) func(*story) {
		return func(s *story) {
			s.register(mainTask(func(task *api.Task) { task.Templates = []*api.Template{{}} }))
			s.place("a", "c1")
			s.event("main", plainEvent(api.TaskSetup))
			s.inspect("a", func(found *history.Inspection) { found.Templates = []history.File{{Rendered: rendered}} })
			s.after(time.Minute)
		}
	}
	check(t, tasksOrdered, broken("a template has its inputs", "to start in its turn", waits("text")), holds("a template lacks one", waits("")))
}

func TestHealthPaced(t *testing.T) {
	decide := func(wait time.Duration, health allocEdit, edits ...specEdit) func(*story) {
		return func(s *story) {
			s.register(edits...)
			s.deployment("d", "running", history.Rollout{DesiredTotal: 1, PlacedAllocs: 1})
			s.place("a", "c1", in("d"))
			s.event("main", plainEvent(api.TaskReceived))
			s.after(time.Second).event("main", taskStarted, running)
			s.after(wait).set("a", health, func(a *history.Alloc) { a.DeploymentStatus.Timestamp = epoch.Add(s.next()) })
			s.after(time.Minute)
		}
	}
	check(t, healthPaced,
		holds("after min_healthy_time", decide(10*time.Second, healthy)),
		broken("before it", "healthy after 3.0s", decide(3*time.Second, healthy)),
		holds("unhealthy at the deadline", decide(5*time.Minute, unhealthy)),
		broken("unhealthy before it", "with no failure", decide(time.Minute, unhealthy)),
		broken("never", "to be decided", decide(time.Second, running)),
		broken("manual", "is manual", decide(time.Minute, healthy, updating(func(u *api.UpdateStrategy) { u.HealthCheck = new("manual") }))),
	)
}

func TestRestartHarmless(t *testing.T) {
	limited := func(_ *api.Job, g *api.TaskGroup) { g.MaxRunDuration = new(time.Second) }
	restart := func(s *story) {
		back := s.fault("stop", "c1")
		s.agent("c1", history.AgentStarted, "1.11.3")
		s.after(time.Second)
		back()
	}
	away := func(e history.TaskEvent, edits ...specEdit) func(*story) {
		return withOne(func(s *story) {
			restart(s)
			s.after(time.Second).event("main", e)
		}, edits...)
	}
	check(t, restartHarmless,
		holds("its time is up", away(taskKilling, batch, limited)),
		holds("the client hears of a shorter limit before we do", withOne(func(s *story) {
			restart(s)
			killing := taskKilling
			killing.Time = epoch.Add(s.now).UnixNano()
			s.after(100 * time.Millisecond).register(limited)
			s.set("a", atVersion(1), func(a *history.Alloc) {
				state := a.TaskStates["main"]
				state.Events = append(slices.Clip(state.Events), killing)
				task("main", state)(a)
			})
		}, batch)),
		broken("a task is killed", "ran on while its agent was away", away(taskKilling)),
		holds("a template restarts it", away(plainEvent(api.TaskRestartSignal))),
		broken("another node", "came back as the node", func(s *story) { s.node("other", func(n *history.Node) { n.Name = "c1" }) }),
	)
}
