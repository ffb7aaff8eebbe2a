package invariant

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestJobStatusDerived(t *testing.T) {
	lists := func(status string, counts history.GroupCounts, edits ...func(*history.Summary)) func(*story) {
		return func(s *story) { s.eval("e", "complete"); s.summarise(status, counts, edits...) }
	}
	finished := func(then func(*story)) func(*story) {
		return withOne(func(s *story) { s.end("a", complete); then(s) }, batch)
	}
	one := history.GroupCounts{Running: 1}
	scaling := func(_ *api.Job, g *api.TaskGroup) { g.Scaling = &api.ScalingPolicy{Max: new(int64(3))} }
	policy := func(most int64) func(*history.Summary) {
		return func(s *history.Summary) { s.Scaling = map[string]history.Scaling{"app": {Exists: true, Max: most}} }
	}
	check(t, jobStatusDerived,
		holds("running", withOne(lists("running", one))),
		broken("dead while it runs", "is dead", withOne(lists("dead", one))),
		holds("dead", finished(lists("dead", history.GroupCounts{Complete: 1}))),
		broken("pending for ever", "is pending", finished(lists("pending", history.GroupCounts{Complete: 1}))),
		broken("one too many", "counts 2 running", withOne(lists("running", history.GroupCounts{Running: 2}))),
		holds("a collected one", finished(func(s *story) { s.gone(history.KindAlloc, "a"); lists("dead", history.GroupCounts{Complete: 1})(s) })),
		broken("queued for nothing", "where nothing waits", withOne(lists("running", history.GroupCounts{Running: 1, Queued: 1}))),
		holds("queued for an unknown one", withOne(func(s *story) { s.disconnect("a"); lists("running", history.GroupCounts{Unknown: 1, Queued: 1})(s) })),
		holds("its scaling policy", withOne(lists("running", one, policy(3)), scaling)),
		broken("an old scaling policy", "scaling policy", withOne(lists("running", one, policy(2)), scaling)),
	)
}

func TestAllocStatusDerived(t *testing.T) {
	fails := history.TaskEvent{Type: api.TaskNotRestarting, FailsTask: true}
	check(t, allocStatusDerived,
		holds("failed", withOne(func(s *story) { s.event("main", fails, failed) })),
		broken("a failure called complete", "by its tasks it is failed", withOne(func(s *story) { s.event("main", fails, complete) })),
		broken("wanted again", "went from stop/running", withOne(func(s *story) {
			s.set("a", stopped)
			s.set("a", func(a *history.Alloc) { a.DesiredStatus = "run" })
		})),
		holds("a lost one's client reports", withOne(func(s *story) { s.lose("a")(); s.set("a", running) })),
		broken("an error with status 0", "exit code 0", withOne(func(s *story) {
			s.event("main", history.TaskEvent{Type: api.TaskTerminated, DisplayMessage: "Exit Code: 0, Exit Message: lost"}, complete)
		})),
	)
}

func TestIndexesDistinct(t *testing.T) {
	second := func(edits ...allocEdit) func(*story) {
		return withOne(func(s *story) { s.run("b", "c2", edits...) }, counting(2))
	}
	check(t, indexesDistinct,
		holds("one each", second(instance(1))),
		broken("one twice", "are named web.app[0]", second()),
		holds("a canary", second(canary)),
		broken("beyond the count", "the count is 2", second(instance(2))),
	)
}

func TestVersionsAdvance(t *testing.T) {
	check(t, versionsAdvance,
		broken("a job", "from version 1 back to 0", func(s *story) {
			s.register()
			s.register()
			s.add(history.Record{Job: s.Jobs.Get(s.key()).First()})
		}),
		holds("a purged job", func(s *story) { s.register(); s.register(); s.purge(); s.register() }),
		broken("an allocation", "back to 0", func(s *story) { s.register(); s.register(); s.run("a", "c1"); s.set("a", s.current, atVersion(0)) }),
		broken("a deployment", "from failed to running", func(s *story) {
			s.register()
			s.deployment("d", "failed", history.Rollout{})
			s.deployment("d", "running", history.Rollout{})
		}),
	)
}

func TestEvaluationsGoToTheirScheduler(t *testing.T) {
	of := func(kind string) func(*story) {
		return withOne(func(s *story) { s.eval("e", "complete", func(e *history.Eval) { e.Type = kind }) }, batch)
	}
	check(t, evaluationsFinish, holds("its own", of("batch")), broken("another", "for the service scheduler", of("service")))
}
