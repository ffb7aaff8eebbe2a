package invariant

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var collectionSafe = Invariant{
	Check: "collection-safe",
	Rule:  "The servers delete only what has ended, and only after its threshold or when a user says so. A forced collection takes the jobs that have ended.",
	Docs:  "docs/manage/garbage-collection",
	Kinds: []string{"still-in-use", "too-soon", "not-collected"},
	needs: commands,
	always: func(j *judge) {
		for _, s := range j.Jobs.All {
			deletions(j, s, j.judgeJobDeletion)
		}
		for _, s := range j.Allocs.All {
			deletions(j, s, func(a *history.Alloc, changed, t history.Time) {
				awaited := a.Wanted() && a.NextAllocation == "" && j.Evals.Get(a.FollowupEvalID).Ever(t, t, isPending) && a.Failed()
				if !j.wasPurged(a.Job(), s.Born(), t) {
					j.judgeDeletion(history.KindEval, a.Label(), ofAllocs(a), unfinished(a) || awaited && !history.Value(j.Jobs.Get(a.Job()).At(t)).Stop, s.Born(), t)
				}
			})
		}
		for _, s := range j.Evals.All {
			deletions(j, s, func(e *history.Eval, changed, t history.Time) {
				// The servers may cancel an evaluation with no event, and delete it before we look.
				if !j.wasPurged(e.Job(), s.Born(), t) {
					j.judgeDeletion(history.KindEval, "the evaluation "+e.String(), ofEval(e), false, changed, t)
				}
			})
		}
		for _, s := range j.Deployments.All {
			deletions(j, s, func(d *history.Deployment, changed, t history.Time) {
				if !j.wasPurged(d.Job(), s.Born(), t) {
					j.judgeDeletion(history.KindDeployment, "the deployment "+d.String(), ofDeployment(d, "", nil), d.Active(), changed, t)
				}
			})
		}
		for _, s := range j.Nodes.All {
			deletions(j, s, func(n *history.Node, changed, t history.Time) {
				if !j.mayHave(history.PurgeNode, t, t) {
					j.judgeDeletion(history.KindNode, "the node "+n.String(), ofAgent(n.Name), n.Status != api.NodeStatusDown, changed, t)
				}
			})
		}
	},
	settled: func(j *judge, t history.Time) {
		for _, c := range j.commandsDuring(history.CollectGarbage, j.previousSettled(t), t) {
			if c.Acknowledged && c.answered <= t && j.canSchedule(t) && j.lastFault("", t) <= max(0, c.Sent-Resync) && !j.mayHave(history.MarkVersion, 0, t) {
				j.judgeForcedCollection(c, t)
			}
		}
	},
}

// deletions calls do for each deletion of an object, with its last state and when that began.
func deletions[T any](j *judge, s *history.Series[T], do func(last *T, changed, t history.Time)) {
	for i, state := range s.States[1:] {
		if before := s.States[i]; before.Value != nil && state.Value == nil && state.At != j.ReplacedAt {
			do(before.Value, before.At, state.At)
		}
	}
}

// wasPurged reports whether a job was deleted from from to a little after to, which takes all that is its with it.
func (ix *queries) wasPurged(key history.JobKey, from, to history.Time) bool {
	job := ix.Jobs.Get(key)
	return !job.Always(from, to+staleness, func(now *history.Job) bool { return now.CreateIndex == job.At(from).CreateIndex })
}

// shortestThreshold is the shortest that any kind of object has by default.
const shortestThreshold = time.Hour

func (j *judge) judgeDeletion(kind history.Kind, name string, subject history.Subject, inUse bool, ended, t history.Time) {
	if j.mayHaveDoneAnything(0, t) {
		return
	}
	if inUse {
		j.violate("still-in-use", t, subject, "%s was deleted, though it had not ended", name)
		return
	}
	threshold := shortestThreshold
	for _, server := range j.Servers() {
		for _, state := range j.Settings.Get(server).Between(0, t+staleness) {
			threshold = min(threshold, cmp.Or(state.Value.GCThresholds[kind], threshold))
		}
	}
	// We may notice a deletion long after the collection that made it.
	if t-ended < threshold-staleness && !j.mayHave(history.CollectGarbage, ended, t) {
		j.violate("too-soon", t, subject, "%s was deleted after %s, though the threshold is at least %s", name, history.Seconds(t-ended), threshold)
	}
}

func (j *judge) judgeJobDeletion(job *history.Job, _, t history.Time) {
	s := j.Jobs.Get(job.JobKey)
	registered := s.Since(t-1, func(other *history.Job) bool { return other.JobVersion == job.JobVersion })
	if slices.ContainsFunc(j.commandsDuring(history.StopJob, registered-staleness, t), func(c command) bool { return c.Job == job.JobKey && c.Purge }) {
		return
	}
	inUse := !job.Stop && (launches(job) || j.counts().unfinishedOfJob[job.JobKey].atLeastThroughout(t-lateBy, t-1) > 0)
	j.judgeDeletion(history.KindJob, "the job "+job.ID, ofGroup(groupKey{job: job.JobKey}, nil), inUse, registered, t)
}

// judgeForcedCollection asks only for jobs that were stopped, since the docs leave open when another has ended for good.
func (j *judge) judgeForcedCollection(c command, t history.Time) {
	from := c.Sent - lateBy/2
	for _, s := range j.Jobs.All {
		key := s.First().JobKey
		if !s.Always(from, t, func(job *history.Job) bool { return job.Stop }) || len(j.openEvals[key].during(from, t)) > 0 || len(j.children[key]) > 0 {
			continue
		}
		if !slices.ContainsFunc(j.WorkOf(key).Allocs, func(a *allocSeries) bool {
			return a.Ever(from, t, func(a *history.Alloc) bool { return !a.Ended() || a.Wanted() })
		}) {
			j.violate("not-collected", t, ofGroup(groupKey{job: key}, nil), "the job %s was stopped and had ended, and a forced collection left it", key.ID)
		}
	}
}
