package invariant

import (
	"github.com/nomade2e/nomad-e2e/internal/history"
)

var versionsAdvance = Invariant{
	Check: "versions-advance",
	Rule:  "A job's version and an allocation's never go back, no version's number is given out twice, and a deployment that has ended stays so.",
	Docs:  "docs/concepts/job#job-versions",
	Kinds: []string{"job-went-back", "version-reused", "alloc-went-back", "deployment-reopened"},
	always: func(j *judge) {
		for _, s := range j.Jobs.All {
			changes(j, s, j.judgeJobChange)
		}
		for _, s := range j.Allocs.All {
			changes(j, s, func(before, after *history.Alloc, t history.Time) {
				// A plan that stops an allocation need not keep its version.
				if b, a := before.Version, after.Version; after.Wanted() && b != nil && a != nil && a.CreateIndex == b.CreateIndex && a.Version < b.Version {
					j.violate("alloc-went-back", t, ofAllocs(after), "%s went from job version %d back to %d", after.Label(), b.Version, a.Version)
				}
			})
		}
		for _, s := range j.Deployments.All {
			changes(j, s, func(before, after *history.Deployment, t history.Time) {
				if !before.Active() && after.Active() {
					j.violate("deployment-reopened", t, ofDeployment(after, "", nil), "the deployment %s of %s went from %s to %s", history.Short(after.ID), after.JobID, before.Status, after.Status)
				}
			})
		}
	},
	// Some writes to a job send no event, and show only when it is read.
	settled: func(j *judge, t history.Time) {
		for _, job := range j.touchedJobs(t) {
			s := j.Summaries.Get(job.JobKey)
			if read := s.At(t); read != nil && s.Changed(t) > j.Jobs.Get(job.JobKey).Changed(t) {
				j.judgeJobChange(job, &history.Job{JobKey: job.JobKey, JobVersion: read.JobVersion}, t)
			}
		}
	},
}

func (j *judge) judgeJobChange(before, after *history.Job, t history.Time) {
	subject := ofGroup(groupKey{job: after.JobKey}, nil)
	switch {
	case after.CreateIndex != before.CreateIndex:
	case after.Version < before.Version:
		j.violate("job-went-back", t, subject, "the job %s went from version %d back to %d", after.ID, before.Version, after.Version)
	case after.Version == before.Version && after.JobModifyIndex > before.JobModifyIndex:
		j.violate("version-reused", t, subject, "the job %s was changed, and is still at version %d", after.ID, after.Version)
	}
}

// changes calls do for each change from one state of an object to the next. It leaves out the listing of a restored
// snapshot, which has a job's versions in any order.
func changes[T any](j *judge, s *history.Series[T], do func(before, after *T, t history.Time)) {
	for i, state := range s.States[1:] {
		if before := s.States[i].Value; before != nil && state.Value != nil && state.At != j.ReplacedAt {
			do(before, state.Value, state.At)
		}
	}
}
