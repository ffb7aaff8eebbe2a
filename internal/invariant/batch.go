package invariant

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var batchConverges = Invariant{
	Check: "batch-converges",
	Rule:  "Once settled, each instance of a batch job has run or is running, and a sysbatch job has on each node that could take it, unless there is no room and an evaluation is waiting.",
	Docs:  "docs/concepts/scheduling/schedulers#batch",
	Kinds: []string{"too-few", "too-many", "room-unused"},
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		jobs := j.touchedJobs(t)
		// Room can come free with no change to the job that waits for it.
		for _, s := range j.evals.during(t, t) {
			if job := j.Jobs.Get(s.First().Job()).At(t); job != nil && !slices.Contains(jobs, job) {
				jobs = append(jobs, job)
			}
		}
		for _, job := range jobs {
			if job.Stop || launches(job) || j.hasPendingEval(job.JobKey, t) || job.Type() == api.JobTypeService || job.Type() == api.JobTypeSystem || inherited(j, j.Jobs.Get(job.JobKey)) {
				continue
			}
			for _, group := range job.Spec.TaskGroups {
				if v := (version{job.Spec, group}); v.perNode() {
					j.judgeSysbatch(job, v, t)
				} else {
					j.judgeBatch(job, v, t)
				}
			}
		}
	},
}

func (j *judge) judgeBatch(job *history.Job, v version, t history.Time) {
	g := j.groupAt(job, v.group, t)
	if present := g.present(); present > g.count() {
		j.violate("too-many", t, offBy(present-g.count(), g.subject(g.live)), "%s wants %d, and has %d live: %s", g.name(), g.count(), present, list(g.live))
	}
	filled := map[string]bool{}
	for _, a := range g.live {
		filled[a.Name] = true
	}
	taken := len(g.live)
	for _, s := range j.latestNamed[groupKey{job.JobKey, *v.group.Name}].during(t, t) {
		if a := s.Known(t); !filled[a.Name] && !j.leftVacant(s, job, t) {
			taken++
		}
	}
	if taken < g.count() {
		g.judgeShortfall(g.count()-taken, v)
	}
}

// leftVacant reports whether Nomad certainly owes another run of an instance whose latest allocation this is.
func (j *judge) leftVacant(s *allocSeries, job *history.Job, t history.Time) bool {
	a := s.Known(t)
	v, known := j.versionOf(a)
	finished := len(a.TaskStates) > 0
	for _, life := range j.tasksOf(s) {
		state := a.TaskStates[life.spec.Name]
		finished = finished && state.State == history.TaskDead && !state.Failed
	}
	stoppedAt, stopped := s.When(func(a *history.Alloc) bool { return !a.Wanted() })
	switch {
	case !known || s.At(t) == nil || isMigrating(a) || a.Version.CreateIndex != job.CreateIndex:
		return false
	case stopped && stoppedAt <= t && s.At(stoppedAt).Lost() && !s.Ever(0, stoppedAt, (*history.Alloc).Unknown):
		policy := history.DisconnectOf(v.group)
		// A task that its returning client reports as finished has done the work.
		return policy.Replace && policy.StopAfter == 0 && !finished && !a.Failed()
	case a.Wanted() && a.Failed() && *a.Version == job.JobVersion:
		policy := policyOf(v.group)
		return policy.unlimited || policy.attempts > 0 && a.PreviousAllocation == ""
	}
	return false
}

// judgeSysbatch asks only for the nodes that could take the job all the time since it was registered.
func (j *judge) judgeSysbatch(job *history.Job, v version, t history.Time) {
	key := groupKey{job.JobKey, *v.group.Name}
	since := j.Jobs.Get(job.JobKey).Since(t, func(other *history.Job) bool { return other.JobVersion == job.JobVersion })
	for _, s := range j.nodes.during(t, t) {
		node := s.At(t)
		if node == nil || v.count() == 0 || len(j.latestOn[groupOnNode{key, node.ID}].during(t, t)) > 0 ||
			!s.Always(since-lateBy, t, func(n *history.Node) bool { return n.Eligible() && j.fits(n, v, "").answer == yes }) {
			continue
		}
		var neighbours []*history.Alloc
		for _, other := range j.nodeAllocs[node.ID].during(since-staleness, t) {
			neighbours = append(neighbours, other.Known(t))
		}
		if j.hasRoom(node, v, neighbours, t).answer == yes {
			subject := ofGroup(key, nil)
			subject.Agent = node.Name
			j.violate("too-few", t, offBy(1, subject), "the group %s of the sysbatch job %s never ran on %s, which is eligible and has room", *v.group.Name, job.ID, node.Name)
		}
	}
}
