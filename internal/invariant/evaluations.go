package invariant

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var evaluationsFinish = Invariant{
	Check: "evaluations-finish",
	Rule:  "No evaluation stays pending past its time while the broker runs, fails with no follow-up, or goes to the scheduler of another type of job.",
	Docs:  "docs/concepts/scheduling/how-scheduling-works",
	Kinds: []string{"still-pending", "no-follow-up", "wrong-scheduler"},
	settled: func(j *judge, t history.Time) {
		if j.canSchedule(t) {
			j.reportOverdue(deadlines{j.queries}.dueEvals(t), t)
		}
	},
	always: func(j *judge) {
		for _, s := range j.Evals.All {
			j.judgeScheduler(s)
			failedAt, failed := s.When(func(e *history.Eval) bool { return e.Status == api.EvalStatusFailed })
			if !failed || failedAt == j.ReplacedAt {
				continue
			}
			// A follow-up counts only if it comes before the cluster next settles.
			next, settles := j.nextSettled(failedAt - 1)
			if !settles {
				continue
			}
			e := s.Last()
			// A reconnect's evaluation can fail because its node is not yet ready. Other checks report any work left
			// undone.
			returning := func(n *nodeSeries) bool { return n.Ever(s.Born(), failedAt, isInitializing) }
			if e.TriggeredBy == "reconnect" && slices.ContainsFunc(j.nodes.during(failedAt, failedAt), returning) {
				continue
			}
			followed := slices.ContainsFunc(j.openEvals[e.Job()].during(failedAt, next), func(other *evalSeries) bool { return other != s })
			if job := j.Jobs.Get(e.Job()).At(failedAt); !followed && job != nil && !job.Stop {
				j.violate("no-follow-up", failedAt, ofEval(e), "no evaluation followed %s", e)
			}
		}
	},
}

func (j *judge) judgeScheduler(s *evalSeries) {
	e := s.First()
	job := j.Jobs.Get(e.Job())
	// Nomad gives every stop to the service scheduler. An evaluation can outlive a purge, and meet a job of another type.
	if e.Type != "" && e.TriggeredBy != "job-deregister" && job.At(s.Born()) != nil && !job.Ever(0, s.Born(), func(job *history.Job) bool { return job.Type() == e.Type }) {
		j.violate("wrong-scheduler", s.Born(), ofEval(e), "the evaluation %s is for the %s scheduler, which is not its job's", e, e.Type)
	}
}

func isInitializing(n *history.Node) bool { return n.Status == api.NodeStatusInit }
