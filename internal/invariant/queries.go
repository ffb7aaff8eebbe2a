package invariant

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// queries answers the questions about a history that several invariants share.
type queries struct {
	*index
	// inPlace caches needsNoRestart.
	inPlace map[[2]*api.TaskGroup]bool
	// These cache tasksOf, clockOffset, counts, countOn, countByValue, settings and touchedJobs.
	tasks    map[*allocSeries][]*taskLife
	offsets  map[string]history.Time
	counted  *counts
	filtered map[filtered]*tally
	byValue  map[groupAttribute]*valueCounts
	written  []*setting
	// connectedNow caches connected for one moment, by node.
	connectedNow span[map[string]bool]
	touched      *span[[]*history.Job]
}

func newQueries(log *history.Log) *queries {
	return &queries{
		index: newIndex(log), inPlace: map[[2]*api.TaskGroup]bool{}, tasks: make(map[*allocSeries][]*taskLife, len(log.Allocs.All)), offsets: map[string]history.Time{},
		connectedNow: span[map[string]bool]{value: map[string]bool{}},
		filtered:     map[filtered]*tally{}, byValue: map[groupAttribute]*valueCounts{},
	}
}

// staleness is the oldest that a scheduler's view of the cluster is taken to be.
const staleness = 5 * time.Second

func isPending(e *history.Eval) bool { return e.Status == api.EvalStatusPending }

func isBlocked(e *history.Eval) bool { return e.Status == api.EvalStatusBlocked }

// version is a group as one version of its job has it.
type version struct {
	job   *api.Job
	group *api.TaskGroup
}

func (v version) kind() string { return history.Value(v.job.Type) }

func (v version) key() groupKey {
	return groupKey{history.JobKey{Namespace: *v.job.Namespace, ID: *v.job.ID}, *v.group.Name}
}

func (v version) count() int { return history.Value(v.group.Count) }

// perNode reports whether the job is a system or a sysbatch job.
func (v version) perNode() bool {
	return v.kind() == api.JobTypeSystem || v.kind() == api.JobTypeSysbatch
}

func (ix *queries) versionOf(a *history.Alloc) (v version, known bool) {
	if v.job = ix.SpecOf(a); v.job != nil {
		v.group = v.job.LookupTaskGroup(a.TaskGroup)
	}
	return v, v.group != nil
}

func sameVersion(a, b *history.Alloc) bool {
	return a.Version != nil && b.Version != nil && *a.Version == *b.Version
}

// decidedFrom returns the earliest state that the scheduler can have used for a plan applied at t. The scheduler is not
// to blame for missing a change after that.
func (ix *queries) decidedFrom(job history.JobKey, t history.Time) history.Time {
	from := t - staleness
	for _, eval := range ix.openEvals[job].during(t-1, t-1) {
		if due := eval.Born() + eval.First().Delay(); due < t+time.Second {
			return max(from, eval.Born())
		}
	}
	return from
}

// placedFrom is decidedFrom for a placement. A purge marks its job's evaluations complete, also one that is
// still running, so this also goes by the evaluation that the allocation names.
func (ix *queries) placedFrom(s *allocSeries) history.Time {
	from := ix.decidedFrom(s.First().Job(), s.Born())
	if eval := ix.Evals.Get(s.First().EvalID); eval != nil {
		return min(from, max(s.Born()-staleness, eval.Born()))
	}
	return from
}

// jobVersions returns the group in each state that its job was in from from to
// to. Where the job was stopped or gone, or lacked the group, the group is nil.
func (ix *queries) jobVersions(key groupKey, from, to history.Time) []version {
	var versions []version
	for _, state := range ix.Jobs.Get(key.job).Between(from, to) {
		var v version
		if job := state.Value; job != nil && !job.Stop {
			v = version{job.Spec, job.Spec.LookupTaskGroup(key.group)}
		}
		versions = append(versions, v)
	}
	return versions
}

// previousSettled returns the last settled moment before t at which the servers could be read, or zero.
func (ix *queries) previousSettled(t history.Time) history.Time {
	before, _ := slices.BinarySearch(ix.settled, t)
	for _, moment := range slices.Backward(ix.settled[:before]) {
		if ix.cannotSchedule(moment) == "" {
			return moment
		}
	}
	return 0
}

// touchedJobs returns the jobs of which anything has changed since the previous settled moment. A rule that goes by one
// job alone need not look at the others again, which keeps a history of many short jobs linear.
func (ix *queries) touchedJobs(t history.Time) []*history.Job {
	if ix.touched == nil || ix.touched.to != t {
		var jobs []*history.Job
		seen := map[history.JobKey]bool{}
		for _, key := range ix.JobsTouched(ix.previousSettled(t), t) {
			for !seen[key] {
				seen[key] = true
				if job := ix.Jobs.Get(key).At(t); job != nil {
					jobs, key.ID = append(jobs, job), cmp.Or(history.Value(job.Spec.ParentID), key.ID)
				}
			}
		}
		ix.touched = &span[[]*history.Job]{t, t, jobs}
	}
	return slices.Clip(ix.touched.value)
}

// purged reports whether an allocation's job had been purged by t. The servers
// may then have dropped the allocation with no event.
func (ix *queries) purged(a *history.Alloc, t history.Time) bool {
	job := ix.Jobs.Get(a.Job()).At(t)
	return job == nil || a.Version != nil && a.Version.CreateIndex != job.CreateIndex
}

// purgedAt returns when the job of an allocation that has yet to end was purged, or Forever.
func (ix *queries) purgedAt(s *allocSeries) history.Time {
	if job := ix.Jobs.Get(s.First().Job()); job != nil && job.At(s.Born()) != nil {
		for _, state := range job.Between(s.Born(), until(s, notEnded)) {
			if state.Value == nil {
				return state.At
			}
		}
		return history.Forever
	}
	return s.Born()
}

// deploymentOf returns the deployment of a job's current version at t, or nil.
func (ix *queries) deploymentOf(job *history.Job, t history.Time) *history.Deployment {
	for _, s := range ix.deployments[job.JobKey].during(t, t) {
		if d := s.At(t); d != nil && d.Version() == job.JobVersion {
			return d
		}
	}
	return nil
}

// hasEval reports whether a job has an open evaluation at t that matches.
func (ix *queries) hasEval(job history.JobKey, t history.Time, match func(*history.Eval) bool) bool {
	return slices.ContainsFunc(ix.openEvals[job].during(t, t), func(s *evalSeries) bool { return s.Ever(t, t, match) })
}

// hasPendingEval reports whether an evaluation is pending that may place something. It ignores the one for the end of
// lost_after, which is pending for the whole disconnect.
func (ix *queries) hasPendingEval(job history.JobKey, t history.Time) bool {
	return ix.hasEval(job, t, func(e *history.Eval) bool { return isPending(e) && e.TriggeredBy != "max-disconnect-timeout" })
}

// drained reports whether a drain, and not "alloc stop", had marked the allocation for migration by t.
func (ix *queries) drained(s *allocSeries, t history.Time) bool {
	marked, ok := ix.migrated[s]
	return ok && marked <= t && !ix.userStops[userStop{s.First().Job(), marked}]
}

func isMigrating(a *history.Alloc) bool { return a.DesiredTransition.Migrate }

// promises reports whether every server at t ran a release that has a feature.
func (ix *queries) promises(feature release.Feature, t history.Time) bool {
	running := ix.versions.during(t, t)
	if len(running) == 0 {
		running = []release.Version{release.Version(ix.Nomad)}
	}
	return !slices.ContainsFunc(running, func(v release.Version) bool { return !v.Has(feature) })
}

// allocsAt returns the allocations that exist at t and match.
func allocsAt(allocs *spans[*allocSeries], t history.Time, match func(*history.Alloc) bool) (states []*history.Alloc) {
	for _, s := range allocs.during(t, t) {
		if a := s.At(t); a != nil && match(a) {
			states = append(states, a)
		}
	}
	return states
}

// throughout reports whether an allocation matched for as much of from..to as it existed.
func throughout(s *allocSeries, from, to history.Time, match func(*history.Alloc) bool) bool {
	return s.Born() <= to && s.Always(max(from, s.Born()), to, match)
}

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
