package invariant

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestSettles(t *testing.T) {
	silent := func(steps func(*story), edits ...specEdit) func(*story) {
		return withOne(func(s *story) { steps(s); s.after(5 * time.Minute) }, edits...)
	}
	deployed := func(rollout history.Rollout, status string) func(*story) {
		return func(s *story) { s.deployment("d", status, rollout); s.set("a", in("d")) }
	}
	churn := func(evals int, steps func(*story)) func(*story) {
		return withOne(func(s *story) {
			s.settle()
			s.after(time.Minute)
			steps(s)
			for i := range evals {
				s.after(time.Second).eval(fmt.Sprint("e", i), "complete")
			}
			s.mark(history.NeverSettled)
		})
	}
	stop := func(s *story) { s.set("a", stopped) }
	drain := func(s *story) { s.node("c1", draining(time.Hour)) }
	done, canaryDone := history.Rollout{DesiredTotal: 1, HealthyAllocs: 1}, history.Rollout{DesiredTotal: 2, DesiredCanaries: 1, HealthyAllocs: 1}
	stopsAlone := onDisconnect(api.DisconnectStrategy{StopOnClientAfter: new(5 * time.Second)})
	cut := func(s *story) { s.cutOff("c1") }
	const churning = "the job web had 10 evaluations in 30s"
	check(t, settles,
		broken("a node stays down", "c2 to be ready again", silent(func(s *story) { s.node("c2", down) })),
		broken("a node stays initializing", "c2 to be ready again", silent(func(s *story) { s.node("c2", initializing) })),
		broken("an allocation stays unknown", "to be reported on by its client", silent(func(s *story) { s.set("a", unknown) })),
		broken("an allocation does not stop", "c1) to stop", silent(stop)),
		broken("an allocation does not start", "c2) to start", silent(func(s *story) { s.place("b", "c2") })),
		broken("a deployment does not end", "to end, all its allocations being healthy", silent(deployed(done, "running"))),
		broken("canaries are not promoted", "to promote its healthy canaries", silent(deployed(canaryDone, "running"), autoPromote)),
		broken("a drain moves nothing", "the drain to move a ", silent(drain)),
		broken("a drain of an empty node", "the node being empty", silent(func(s *story) { s.node("c2", draining(0)) })),
		broken("a drain outlasts its deadline", "to end at its deadline", silent(func(s *story) { s.node("c1", draining(time.Minute)) }, batch)),
		row{"a cut-off client stops nothing", "as stop_on_client_after says", "out of touch", silent(cut, stopsAlone)},
		broken("churn", churning, churn(10, nothing)),
		broken("churn, with a failure only afterwards", churning, func(s *story) { churn(10, nothing)(s); s.end("a", failed) }),

		undecided("a node whose watch a cut-off server holds", "when the cluster settled", silent(func(s *story) {
			s.threeServers()
			s.fault("partition", "s3", "s1", "s2")
			s.node("c2", initializing)
		})),
		holds("a cluster on which tasks are slow to start", silent(func(s *story) { s.StartLag = 2 * time.Minute; s.place("b", "c2") })),
		holds("at rest", silent(nothing)),
		undecided("a node that is cut off", "out of touch", silent(func(s *story) { s.disconnect("a") })),
		undecided("a stop that cannot get through", "out of touch", silent(func(s *story) { s.cutOff("c1"); stop(s) })),
		undecided("a cut-off client stops its task", "out of touch", silent(func(s *story) { cut(s); s.exit("a") }, stopsAlone)),
		undecided("one that is dead cannot", "out of touch", silent(func(s *story) { cut(s); s.fault("kill", "c1") }, stopsAlone)),
		undecided("one that never heard of the setting need not", "out of touch", silent(func(s *story) { cut(s); s.register(stopsAlone); s.set("a", s.current) })),
		holds("a long shutdown_delay", silent(stop, shutdownDelay(time.Hour))),
		undecided("a poststop task", "waited in vain", silent(stop, hook("poststop"))),
		undecided("a kill_timeout that the client may cut", "waited in vain", silent(stop, func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].KillTimeout = new(time.Hour) })),
		undecided("a task that its client is preparing", "waited in vain", silent(func(s *story) { s.place("b", "c2", task("main", history.TaskState{State: history.TaskPending})) })),
		holds("a promotion by hand", silent(deployed(canaryDone, "running"))),
		holds("a paused deployment", silent(deployed(done, "paused"))),
		holds("a drain waits for batch work", silent(drain, batch)),
		holds("a drain waits for the migrate block", silent(drain, counting(2))),
		undecided("a drain waits for a node that is cut off", "when the cluster settled", silent(func(s *story) { s.cutOff("c1"); drain(s) })),
		holds("a drain waits for a purged job's task", silent(func(s *story) { drain(s); s.purge(); s.gone(history.KindAlloc, "a") }, shutdownDelay(time.Hour))),
		holds("a few evaluations", churn(9, nothing)),
		undecided("churn with a fault", "kept the cluster from settling", churn(10, func(s *story) { s.cutOff("c3") })),
		holds("churn with a failure", churn(10, func(s *story) { s.end("a", failed) })),
		holds("churn with a new version", churn(10, func(s *story) { s.register() })),
	)
}

func TestLookSaysWhatIsDue(t *testing.T) {
	stop := func(s *story) { s.set("a", stopped) }
	deploying := func(s *story) {
		s.deployment("d", "running", history.Rollout{DesiredTotal: 2})
		s.place("b", "c2", in("d"))
		s.start("b")
	}
	rescheduled := func(skew, delay time.Duration) func(*story) {
		return withOne(func(s *story) {
			s.skew = skew
			s.end("a", failed)
			s.also().set("a", func(a *history.Alloc) { a.FollowupEvalID = "e" })
			s.also().eval("e", "pending", delayed(delay))
		})
	}
	for name, c := range map[string]struct {
		tell func(*story)
		// what is the one thing due, within that long of the last step; nothing is if it is empty.
		what   string
		within time.Duration
	}{
		"at rest":       {tell: withOne(nothing)},
		"an evaluation": {func(s *story) { s.eval("e", "pending") }, "the evaluation e", grace},
		"a near timer":  {func(s *story) { s.eval("e", "pending", delayed(horizon)) }, "the evaluation e", horizon + grace},
		"a far timer":   {tell: func(s *story) { s.eval("e", "pending", delayed(horizon+time.Second)) }},
		"a reschedule that a client's clock puts off": {rescheduled(time.Hour, time.Hour+5*time.Second), "the evaluation e", time.Hour + 5*time.Second + grace},
		"a far one with such a clock":                 {tell: rescheduled(time.Hour, 2*time.Hour)},
		"slow heartbeats":                             {func(s *story) { s.Heartbeat = 2 * time.Minute; s.cutOff("c1") }, "the servers to miss c1", 4*time.Minute + grace},
		"waiting for room":                            {tell: func(s *story) { s.eval("e", "blocked") }},
		"a cut not yet missed":                        {func(s *story) { s.cutOff("c1") }, "the servers to miss c1", 4*time.Second + grace},
		"long heartbeats":                             {tell: func(s *story) { s.Heartbeat = time.Hour; s.cutOff("c1") }},
		"cut from one server":                         {tell: func(s *story) { s.threeServers(); s.cutOff("c1") }},
		"packet loss":                                 {tell: func(s *story) { s.fault("packet loss", "c1") }},
		"a cut-off node":                              {tell: withOne(func(s *story) { s.disconnect("a") })},
		"a window that has just ended": {withOne(func(s *story) { s.disconnect("a"); s.after(time.Hour).eval("e", "complete") }, tolerant),
			"the servers to give up on c1", 2 * time.Second},
		"a healed node": {withOne(func(s *story) { s.disconnect("a")() }), "c1 to be ready again", startGrace + 2*time.Second},
		"a node that a silent server holds up": {func(s *story) {
			s.threeServers()
			s.fault("partition", "s3", "s1", "s2")
			s.also().node("c1", down)
		},
			"c1 to be ready again", keepAlive + startGrace},
		"a start":    {withOne(func(s *story) { s.place("b", "c2") }), "to start", startGrace},
		"a stop":     {withOne(stop, shutdownDelay(time.Second)), "to stop", 6*time.Second + grace},
		"a far stop": {tell: withOne(stop, shutdownDelay(time.Hour))},
		"no shutdown delay": {withOne(func(s *story) {
			s.set("a", stopped, func(a *history.Alloc) { a.DesiredTransition.NoShutdownDelay = true })
		}, shutdownDelay(time.Hour)), "to stop", 5*time.Second + grace},
		"a start behind a far stop": {withOne(func(s *story) { s.replace("a", "b", "c1") }, shutdownDelay(time.Hour)), "unless it is held back", holdBackLag},
		"a start that has begun beside a far stop": {withOne(func(s *story) {
			s.replace("a", "b", "c1", task("main", history.TaskState{State: history.TaskPending, Events: []history.TaskEvent{{Type: api.TaskSetup}}}))
		}, shutdownDelay(time.Hour)), "to start", startGrace},
		"a replacement's start after a fault": {withOne(func(s *story) {
			s.end("a", failed)
			s.replace("a", "b", "c2")
			s.cutOff("c2")()
		}), "to start", time.Minute + grace},
		"a near healthy_deadline": {withOne(deploying, updating(func(u *api.UpdateStrategy) { u.HealthyDeadline = new(30 * time.Second) })),
			"to be found healthy", 30*time.Second + healthLag},
		"a disk behind a far stop": {tell: withOne(func(s *story) { s.replace("a", "b", "c2") }, shutdownDelay(time.Hour),
			func(_ *api.Job, g *api.TaskGroup) { g.EphemeralDisk = &api.EphemeralDisk{Migrate: new(true)} })},
		"a forgotten process": {withOne(func(s *story) { s.gone(history.KindAlloc, "a") }), "to stop", 5*time.Second + stopLag},
		"a main task": {withOne(func(s *story) {
			s.set("a", task("main", history.TaskState{State: history.TaskPending}))
		}), "to start all its tasks", grace},
		"a far restart": {tell: withOne(func(s *story) { s.set("a", restarting("main", time.Hour)) })},
		"a near restart beside a far one": {withOne(func(s *story) {
			s.set("a", restarting("main", time.Hour), restarting("prestart", time.Second))
		}, hook("prestart")), "to restart its task prestart", time.Second + grace},
		"health": {withOne(deploying), "to be found healthy", 10*time.Second + healthLag},
		"health by a check": {withOne(deploying, func(_ *api.Job, g *api.TaskGroup) {
			g.Tasks[0].Services = []*api.Service{{Checks: []api.ServiceCheck{{Interval: 5 * time.Second}}}}
		}), "to be found healthy", 15*time.Second + healthLag},
		"health after a fault": {withOne(func(s *story) { deploying(s); s.cutOff("c2")() }), "to be found healthy", Resync},
		"health by hand":       {tell: withOne(deploying, updating(func(u *api.UpdateStrategy) { u.HealthCheck = new("manual") }))},
		"far health":           {tell: withOne(deploying, updating(func(u *api.UpdateStrategy) { u.MinHealthyTime = new(2 * time.Minute) }))},
		"health in a drain": {withOne(func(s *story) {
			s.node("c1", draining(time.Hour))
			s.place("b", "c2")
			s.start("b")
		}, counting(2)), "to be found healthy", 20*time.Second + healthLag},
		"a progress deadline": {withOne(func(s *story) { s.deployment("d", "running", history.Rollout{DesiredTotal: 2}) },
			updating(func(u *api.UpdateStrategy) { u.ProgressDeadline = new(time.Minute) })), "the progress deadline", time.Minute + grace},
		"the drainer": {withOne(func(s *story) { s.node("c1", draining(time.Hour)) }, batch), "the drainer's next look at c1", drainerLag},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			outlook := Look(s.Log, s.now+1)
			if c.what == "" {
				must.SliceEmpty(t, outlook.Due)
				return
			}
			// health-paced waits on for a decision that is owed.
			ofSettles := func(due []Pending) []Pending {
				return slices.DeleteFunc(due, func(p Pending) bool { return p.kind == "never-decided" })
			}
			due := ofSettles(outlook.Due)
			must.Len(t, 1, due)
			must.StrContains(t, due[0].What, c.what)
			must.Eq(t, c.within, due[0].By-s.now)
			must.SliceEmpty(t, outlook.Wrong)
			must.SliceEmpty(t, ofSettles(Look(s.Log, s.now+c.within).Due))
		})
	}
}

func TestLookSaysWhatIsWrongOnceNothingIsDue(t *testing.T) {
	s := newStory()
	s.register()
	s.eval("e", "pending")
	must.SliceEmpty(t, Look(s.Log, s.now+grace-1).Wrong)
	wrong := Look(s.Log, s.now+grace).Wrong
	must.Len(t, 1, wrong)
	must.Eq(t, evaluationsFinish.Check, wrong[0].Check)

	s.run("a", "c1")
	s.eval("e", "complete")
	// No more waiting can mend this, so it is left to Judge.
	s.agent("s1", history.AgentPanicked, "panic: oops")
	must.Eq(t, Outlook{}, Look(s.Log, s.now))
}

// failing has a system job fail on c1 n times, with some steps before each new placement.
func failing(n int, trigger string, between func(*story)) func(*story) {
	return func(s *story) {
		s.register(system)
		for i := range n {
			id := fmt.Sprint("a", i)
			between(s)
			s.about("web").eval("e"+id, "complete", triggeredBy(trigger))
			s.place(id, "c1", func(a *history.Alloc) { a.EvalID = "e" + id })
			s.start(id)
			s.end(id, failed)
		}
	}
}

func TestFailureLoops(t *testing.T) {
	neighbourEnds := func(s *story) {
		id := fmt.Sprint("n", s.serial)
		s.about(id).register(batch)
		s.run(id, "c2")
		s.end(id, failed)
	}
	check(t, settles,
		broken("each failure brings the next", "a0 (web.app[0] on c1) was placed again", failing(5, "queued-allocs", nothing)),
		holds("a few in a row", failing(4, "queued-allocs", nothing)),
		holds("a user evaluates the job each time", failing(9, "job-register", nothing)),
		holds("another job makes room each time", failing(9, "queued-allocs", neighbourEnds)),
		holds("a new version each time", failing(9, "queued-allocs", func(s *story) { s.register() })),
	)
}

func TestOnlyALongLoopIsEndless(t *testing.T) {
	for n, endless := range map[int]bool{endlessLoop - 1: false, endlessLoop: true} {
		s := newStory()
		failing(n, "queued-allocs", nothing)(s)
		must.Eq(t, endless, Loops(s.Log))
	}
}
