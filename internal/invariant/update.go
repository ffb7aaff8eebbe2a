package invariant

import (
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var updatePaced = Invariant{
	Check: "update-paced",
	Rule:  "An update replaces no more allocations at once than the update block's max_parallel, begins with its canaries, waits for stagger between a system job's nodes, and stops when its deployment fails.",
	Docs:  "docs/job-specification/update#max_parallel",
	Kinds: []string{"too-many-at-once", "no-canaries", "before-stagger", "after-failure"},
	always: func(j *judge) {
		var updates []*allocSeries
		// begun counts each version's updates at their first moment, and underWay until their health is decided.
		var begun tallyBy[*api.TaskGroup]
		var underWay tallyBy[groupKey]
		for _, s := range bornInEpoch(j, j.Allocs.All) {
			if v, ok := j.specOf(s.First()); ok && j.isUpdate(s) {
				updates = append(updates, s)
				begun.add(v.group, s.Born(), s.Born(), 1)
				underWay.add(v.key(), s.Born(), max(s.Born(), until(s, awaitsHealth)-1), 1)
			}
		}
		for _, s := range updates {
			v, _ := j.versionOf(s.First())
			j.judgeFirstStep(s, v)
			if d := j.deploymentOfVersion(s); d == nil {
				j.judgeStagger(s, v, begun[v.group])
			} else if d.Always(j.placedFrom(s), s.Born(), func(d *history.Deployment) bool { return d.Status == api.DeploymentStatusFailed }) {
				j.violate("after-failure", s.Born(), ofAllocs(s.First()), "%s replaced a running allocation, though the deployment of its version had failed", s.First().Label())
			}
			if limit := updateLimit(s.First(), v); limit > 0 && int(underWay[v.key()].at(s.Born())) > limit {
				j.judgeParallel(s, limit)
			}
		}
	},
}

// deploymentOfVersion returns the job's latest deployment when an allocation was placed, if that is for its version.
func (ix *queries) deploymentOfVersion(s *allocSeries) *deploymentSeries {
	a := s.First()
	for _, d := range ix.deployments[a.Job()].during(s.Born(), s.Born()) {
		if d.First().Version() == *a.Version {
			return d
		}
	}
	return nil
}

// With no deployment there is no health to wait for, and only one plan can be judged.
func awaitsHealth(a *history.Alloc) bool {
	return a.DeploymentID != "" && a.Live() && a.DeploymentStatus.Healthy == nil
}

// updateLimit returns how many of a group may be updated at once, or 0 for any number.
func updateLimit(a *history.Alloc, v version) int {
	limit, jobLimit := history.Value(history.Value(v.group.Update).MaxParallel), history.Value(history.Value(v.job.Update).MaxParallel)
	switch {
	// Before 1.11 only the job's own block paces a system job.
	case v.kind() == api.JobTypeSystem && jobLimit > 0:
		return max(limit, jobLimit)
	case v.kind() == api.JobTypeSystem && a.DeploymentID != "", v.kind() == api.JobTypeService:
		return limit
	}
	return 0
}

func (j *judge) judgeParallel(s *allocSeries, limit int) {
	a, t := s.First(), s.Born()
	var underWay []*history.Alloc
	for _, other := range j.groupAllocs[groupOf(a)].during(t, t) {
		// One that an earlier deployment placed has joined this one by an update in place, which has no limit.
		b := other.At(t)
		if other.Born() != t && (b == nil || other.First().DeploymentID != a.DeploymentID || !awaitsHealth(b)) || !j.isUpdate(other) {
			continue
		} else if other.Born() == t || j.connected(b.NodeID, other.Born(), t) {
			underWay = append(underWay, other.First())
		} else {
			j.unchecked("%s may have been out of touch with the servers during an update", b.NodeName)
		}
	}
	if len(underWay) > limit {
		j.violate("too-many-at-once", t, offBy(len(underWay)-limit, ofGroup(groupOf(a), underWay)), "%d allocations were being updated at once, though max_parallel is %d: %s", len(underWay), limit, list(underWay))
	}
}

// judgeFirstStep goes by the job, where stop-has-cause goes by the canaries that the deployment says it wants.
func (j *judge) judgeFirstStep(s *allocSeries, v version) {
	a, update := s.First(), history.Value(v.group.Update)
	if v.kind() != api.JobTypeService || history.Value(update.Canary) == 0 || history.Value(update.MaxParallel) == 0 {
		return
	}
	// A failed allocation's replacement can be of an old version.
	if d := j.Deployments.Get(a.DeploymentID).At(s.Born()); d != nil && d.Version() == *a.Version && history.Value(d.TaskGroups[a.TaskGroup]).DesiredCanaries == 0 {
		j.violate("no-canaries", s.Born(), ofAllocs(a), "%s replaced a running allocation with no canary first, though the update block has %d", a.Label(), *update.Canary)
	}
}

// judgeStagger is for a system job that has no deployment to pace it.
func (j *judge) judgeStagger(s *allocSeries, v version, begun *tally) {
	a, t, update := s.First(), s.Born(), history.Value(v.job.Update)
	stagger, limit := history.Value(update.Stagger), history.Value(update.MaxParallel)
	if v.kind() != api.JobTypeSystem || a.DeploymentID != "" || stagger <= lateBy || limit == 0 || int(begun.during(t-stagger+lateBy, t-1)) < limit {
		return
	}
	var recent []*history.Alloc
	for _, other := range j.groupAllocs[groupOf(a)].during(t, t) {
		if other.Born() < t && other.Born() > t-stagger+lateBy && sameVersion(a, other.First()) && j.isUpdate(other) && other.Born() > t-stagger+j.lateAt(other.Born()) {
			recent = append(recent, other.First())
		}
	}
	if len(recent) >= limit {
		j.violate("before-stagger", t, ofAllocs(append([]*history.Alloc{a}, recent...)...), "%s was updated %s after %s, though stagger is %s",
			a.Label(), history.Seconds(t-j.Allocs.Get(recent[len(recent)-1].ID).Born()), list(recent), stagger)
	}
}

// isUpdate reports whether an allocation took the place of a running one for no reason but a new job version.
func (ix *queries) isUpdate(s *allocSeries) bool {
	a, t := s.First(), s.Born()
	previous := ix.Allocs.Get(a.PreviousAllocation)
	p := previous.At(t)
	if p == nil || p.Wanted() || a.Version == nil || p.Version == nil || sameVersion(a, p) || a.DeploymentStatus.Canary {
		return false
	}
	from := ix.decidedFrom(a.Job(), t)
	return previous.Always(from, t-1, func(p *history.Alloc) bool { return p.Wanted() && p.Running() && !isMigrating(p) }) &&
		ix.Nodes.Get(p.NodeID).Always(from, t, (*history.Node).Ready)
}
