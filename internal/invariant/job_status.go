package invariant

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// The statuses of a job.
const (
	jobPending = "pending"
	jobRunning = "running"
	jobDead    = "dead"
)

var jobStatusDerived = Invariant{
	Check: "job-status-derived",
	Rule:  "Once settled, a job's status and summary agree with its own allocations, evaluations and children, and its scaling policies with its groups.",
	Docs:  "docs/concepts/job#job-statuses",
	Kinds: []string{"wrong-status", "allocs-miscounted", "queued-miscounted", "children-miscounted", "scaling-policy-differs"},
	needs: inspections,
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		for _, job := range j.touchedJobs(t) {
			summary := j.Summaries.Get(job.JobKey).At(t)
			if summary == nil || summary.JobVersion != job.JobVersion || inherited(j, j.Jobs.Get(job.JobKey)) {
				continue
			}
			j.judgeJobStatus(job, summary, t)
			for _, group := range slices.Sorted(maps.Keys(summary.Groups)) {
				j.judgeSummary(job, group, summary.Groups[group], t)
			}
			j.judgeChildren(job, summary.Children, t)
			j.judgeScaling(job, summary.Scaling, t)
		}
	},
}

func launches(job *history.Job) bool { return job.Spec.IsPeriodic() || job.Spec.IsParameterized() }

// unfinished reports whether an allocation is not terminal in Nomad's sense. Unlike Live, it takes in the unknown.
func unfinished(a *history.Alloc) bool { return a.Wanted() && !a.Ended() }

func (j *judge) judgeJobStatus(job *history.Job, summary *history.Summary, t history.Time) {
	working := j.counts().unfinishedOfJob[job.JobKey].at(t) > 0
	waiting := j.hasEval(job.JobKey, t, func(e *history.Eval) bool { return isPending(e) || isBlocked(e) })
	var allowed []string
	var because string
	switch {
	case launches(job) && !job.Stop:
		allowed, because = []string{jobRunning}, "it launches jobs"
	case job.Stop && (working || waiting), job.Type() == api.JobTypeSystem && !working && !job.Stop:
		return // releases differ
	case working:
		allowed, because = []string{jobRunning}, "it has allocations that have not ended"
	case waiting:
		allowed, because = []string{jobPending, jobRunning}, "it has an evaluation waiting"
	case !job.Stop && len(j.WorkOf(job.JobKey).Evals) == 0:
		return
	default:
		allowed, because = []string{jobDead}, "all its allocations and evaluations have ended"
	}
	// Newer releases count a deployment that has not ended as work.
	if d := j.deploymentOf(job, t); d != nil && d.Active() {
		allowed = append(allowed, jobRunning)
	}
	if !slices.Contains(allowed, summary.Status) {
		j.violate("wrong-status", t, ofGroup(groupKey{job: job.JobKey}, nil), "the job %s is %s, though %s", job.ID, summary.Status, because)
	}
}

// judgeSummary allows a count to include allocations that have been collected, or that have moved on from an end.
func (j *judge) judgeSummary(job *history.Job, group string, listed history.GroupCounts, t history.Time) {
	key := groupKey{job.JobKey, group}
	if j.counts().versionless[key] {
		j.unchecked("the job version of an allocation of %s is not known", job.ID)
		return
	}
	for _, c := range []struct {
		status string
		listed int
	}{
		{api.AllocClientStatusPending, listed.Starting}, {api.AllocClientStatusRunning, listed.Running}, {api.AllocClientStatusUnknown, listed.Unknown},
		{api.AllocClientStatusComplete, listed.Complete}, {api.AllocClientStatusFailed, listed.Failed}, {api.AllocClientStatusLost, listed.Lost},
	} {
		status := groupStatus{key, job.CreateIndex, c.status}
		least, most := int(j.counts().inStatus[status].at(t)), int(j.counts().stillCounted[status].at(t))
		if c.listed < least || c.listed > most {
			j.violate("allocs-miscounted", t, offBy(c.listed-least, ofGroup(key, nil)), "the summary of %s counts %d %s in the group %s, which has %d", job.ID, c.listed, c.status, group, least)
		}
	}

	spec := job.Spec.LookupTaskGroup(group)
	if spec == nil || job.Stop || launches(job) || job.Type() != api.JobTypeService || j.hasPendingEval(job.JobKey, t) {
		return
	}
	missing := history.Value(spec.Count) - int(j.counts().wanted[key].at(t))
	blocked := j.hasEval(job.JobKey, t, isBlocked)
	switch {
	case listed.Queued > 0 && !blocked && int(j.countOf(key, liveInstances).at(t)) >= history.Value(spec.Count):
		j.violate("queued-miscounted", t, offBy(listed.Queued, ofGroup(key, nil)), "the summary of %s counts %d queued in the group %s, where nothing waits", job.ID, listed.Queued, group)
	// Later versions and failures bring deployments, canaries and delays, which all hold placements back without queueing them.
	case blocked && job.Version == 0 && missing > 0 && listed.Queued != missing && listed.Failed+listed.Lost+listed.Unknown+listed.Complete == 0 &&
		history.Value(j.deploymentOf(job, t)).Status != api.DeploymentStatusFailed && history.Value(j.deploymentOf(job, t)).Status != api.DeploymentStatusPaused:
		j.violate("queued-miscounted", t, offBy(listed.Queued-missing, ofGroup(key, nil)), "the summary of %s counts %d queued in the group %s, where %d wait for room", job.ID, listed.Queued, group, missing)
	}
}

func (j *judge) judgeChildren(parent *history.Job, listed history.ChildCounts, t history.Time) {
	// The children of a purged parent are not the new one's.
	if s := j.Jobs.Get(parent.JobKey); !launches(parent) || s.First().CreateIndex != parent.CreateIndex {
		return
	}
	var pending, running int
	for _, child := range j.children[parent.JobKey] {
		switch summary := j.Summaries.Get(child.First().JobKey).At(t); {
		case child.At(t) == nil:
		case summary == nil:
			return // it was launched after the summaries were read
		case summary.Status == jobPending:
			pending++
		case summary.Status == jobRunning:
			running++
		}
	}
	if listed.Pending != pending || listed.Running != running {
		j.violate("children-miscounted", t, ofGroup(groupKey{job: parent.JobKey}, nil), "the summary of %s counts %d pending and %d running children, and it has %d and %d",
			parent.ID, listed.Pending, listed.Running, pending, running)
	}
}

// judgeScaling leaves out a stopped job, whose policies some releases disable and others delete.
func (j *judge) judgeScaling(job *history.Job, listed map[string]history.Scaling, t history.Time) {
	if listed == nil || job.Stop || history.Value(job.Spec.ParentID) != "" {
		return
	}
	for _, group := range job.Spec.TaskGroups {
		if has, want := listed[*group.Name], history.ScalingOf(group); has != want {
			j.violate("scaling-policy-differs", t, ofGroup(groupKey{job.JobKey, *group.Name}, nil), "the scaling policy of the group %s of %s is listed as %+v, where the job has %+v", *group.Name, job.ID, has, want)
		}
	}
}
