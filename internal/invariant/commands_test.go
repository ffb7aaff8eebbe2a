package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestCommandsObeyed(t *testing.T) {
	web := history.JobKey{Namespace: "default", ID: "web"}
	// run registers the job, whose stored version has the edits.
	run := func(s *story, index uint64, ifIndex *uint64, edits ...specEdit) {
		s.command(history.Command{Kind: history.RegisterJob, Job: web, Spec: plainJob("web", history.JobVersion{}), JobModifyIndex: index, IfIndex: ifIndex}, func() {
			s.register(edits...)
			s.Jobs.Get(web).Last().JobModifyIndex = index
		})
	}
	put := func(s *story, index, ifIndex uint64) {
		s.command(history.Command{Kind: history.PutVariable, Digest: "items", ModifyIndex: index, IfIndex: &ifIndex})
	}
	signal, signalled := history.Command{Kind: history.SignalAlloc, ID: "a"}, func(s *story) { s.event("main", plainEvent(api.TaskSignaling)) }
	check(t, commandsObeyed,
		holds("a registration", func(s *story) { run(s, 5, nil) }),
		broken("a lost registration", "never had it", func(s *story) { s.command(history.Command{Kind: history.RegisterJob, Job: web}) }),
		broken("a changed registration", "in group[app].count", func(s *story) { run(s, 5, nil, counting(2)) }),
		holds("a check index", func(s *story) { run(s, 5, new(uint64(0))); run(s, 6, new(uint64(5))) }),
		broken("an old check index", "check index 5", func(s *story) { run(s, 5, nil); run(s, 6, nil); run(s, 7, new(uint64(5))) }),
		holds("a variable's check index", func(s *story) { put(s, 5, 0); put(s, 6, 5) }),
		broken("a variable's old check index", "check index 0", func(s *story) { put(s, 5, 0); put(s, 6, 0) }),
		holds("a signal", withOne(func(s *story) { s.command(signal, func() { signalled(s) }) })),
		broken("a lost signal", "did not get it", withOne(func(s *story) { s.command(signal) })),
		broken("a stray signal", "no command had asked for", withOne(signalled)),
		broken("a lost stop", "is still run/running", withOne(func(s *story) { s.command(history.Command{Kind: history.StopAlloc, ID: "a"}) })),
	)

	dispatch := func(s *story, child string, launches bool) {
		s.command(history.Command{Kind: history.DispatchJob, Job: web, ID: child, Token: "token"}, func() {
			if launches {
				s.about(child).register(batch)
			}
		})
	}
	twice := func(second string, launches bool) func(*story) {
		return func(s *story) { s.register(batch); dispatch(s, "web/1", true); dispatch(s, second, launches) }
	}
	withPriority := func(launched int) func(*story) {
		return func(s *story) {
			s.register(batch, func(j *api.Job, _ *api.TaskGroup) { j.ParameterizedJob = &api.ParameterizedJobConfig{} })
			s.command(history.Command{Kind: history.DispatchJob, Job: web, ID: "web/1", Priority: 70}, func() {
				s.about("web/1").register(batch, func(j *api.Job, _ *api.TaskGroup) { j.Priority = &launched })
			})
		}
	}
	check(t, commandsObeyed,
		holds("one token, one job", twice("web/1", false)),
		holds("one token, one job and another name", twice("web/2", false)),
		broken("one token, two jobs", "same idempotency token", twice("web/2", true)),
		holds("the priority that was asked for", withPriority(70)),
		broken("another priority", "had asked for 70", withPriority(50)),
	)
}

func TestWritesKept(t *testing.T) {
	disable := func(s *story) {
		s.command(history.Command{Kind: history.SetEligibility, ID: "c1"}, func() { s.node("c1", ineligible) })
	}
	key := history.VariableKey{Namespace: "default", Path: "colour"}
	put := func(digest string) history.Command {
		return history.Command{Kind: history.PutVariable, Variable: key, Digest: digest}
	}
	stored := func(s *story, digest string) {
		s.add(history.Record{Variable: &history.Variable{VariableKey: key, Digest: digest}})
	}
	check(t, writesKept,
		holds("eligibility", disable),
		broken("eligibility undone", "the eligibility of c1 is true", func(s *story) { disable(s); s.node("c1", eligible) }),
		undecided("eligibility undone by a script", "a command on a host", func(s *story) {
			disable(s)
			s.command(history.Command{Kind: history.UnknownCommand}, func() { s.node("c1", eligible) })
		}),
		holds("the later of two", func(s *story) { s.command(put("red")); s.command(put("blue")); stored(s, "blue") }),
		broken("the earlier of two", "is red", func(s *story) { s.command(put("red")); s.command(put("blue")); stored(s, "red") }),
		holds("either of two at once", func(s *story) { s.command(put("blue"), func() { s.command(put("red")) }); stored(s, "red") }),
		broken("a count", "the count of the group app of web is 1", withOne(func(s *story) {
			s.command(history.Command{Kind: history.ScaleJob, Job: s.key(), Groups: []string{"app"}, Count: 2})
		})),
		broken("node meta", "the meta key rack of c1 is none", func(s *story) {
			s.command(history.Command{Kind: history.ApplyMeta, ID: "c1", Meta: map[string]*string{"rack": new("r1")}})
		}),
	)
}

func TestPlanForetells(t *testing.T) {
	planned := func(plan history.Command) func(*story) {
		return withOne(func(s *story) {
			plan.Kind, plan.Job = history.PlanJob, s.key()
			s.command(plan)
			s.command(history.Command{Kind: history.RegisterJob, Job: s.key(), EvalID: "e", JobModifyIndex: 5}, func() {
				s.register(revision("1"))
				s.Jobs.Get(s.key()).Last().JobModifyIndex = 5
				s.also().eval("e", "pending")
			})
			s.replace("a", "b", "c1")
			s.eval("e", "complete")
		})
	}
	beside := func(then func(*story)) func(*story) {
		return func(s *story) {
			then(s)
			s.Nodes.Get("c2").States = append(s.Nodes.Get("c2").States, history.State[history.Node]{At: s.Evals.Get("e").Born()})
		}
	}
	counts := func(updates history.PlannedUpdates) history.Command {
		return history.Command{Plan: map[string]history.PlannedUpdates{"app": updates}}
	}
	check(t, planForetells,
		holds("a restart", planned(counts(history.PlannedUpdates{DestructiveUpdate: 1}))),
		broken("a restart called in place", "there were 1, 0 and 1", planned(counts(history.PlannedUpdates{InPlaceUpdate: 1}))),
		holds("a restart while a node goes", beside(planned(counts(history.PlannedUpdates{DestructiveUpdate: 1})))),
		broken("more restarts foretold", "foretold 2 placed", planned(counts(history.PlannedUpdates{DestructiveUpdate: 2}))),
		undecided("and so while a node goes, which may have cut the plan", "not quiet", beside(planned(counts(history.PlannedUpdates{DestructiveUpdate: 2})))),
		broken("no diff", "showed no change", planned(history.Command{Unchanged: []string{"app"}})),
	)
}

func TestStagger(t *testing.T) {
	update := func(wait time.Duration) func(*story) {
		return func(s *story) {
			s.register(system, func(j *api.Job, _ *api.TaskGroup) {
				j.Update = &api.UpdateStrategy{Stagger: new(30 * time.Second), MaxParallel: new(1)}
			})
			s.runMany(2)
			s.register(revision("1"))
			s.replace("a0", "b0", "c1")
			s.after(wait).replace("a1", "b1", "c2")
		}
	}
	check(t, updatePaced, holds("kept", update(30*time.Second)), broken("cut short", "stagger is 30s", update(10*time.Second)))
}
