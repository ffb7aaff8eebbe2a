package invariant

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

var deploymentCounts = Invariant{
	Check: "deployment-counts",
	Rule:  "A deployment wants the job's count, and its counters agree with the allocations ever attached to it.",
	Docs:  "commands/deployment/status",
	Kinds: []string{"wants-too-few", "wants-too-many", "placed-miscounted", "healthy-too-few", "healthy-too-many"},
	// Check the desired count at once: it is fixed from the start, and the deployment may end before the cluster settles.
	always: func(j *judge) {
		for _, s := range bornInEpoch(j, j.Deployments.All) {
			for _, group := range slices.Sorted(maps.Keys(s.Last().TaskGroups)) {
				if t, ok := s.When(func(d *history.Deployment) bool { return d.TaskGroups[group] != nil }); ok {
					j.judgeDesired(s.At(t), group, t)
				}
			}
		}
	},
	settled: func(j *judge, t history.Time) {
		for _, d := range j.activeDeployments(t) {
			for _, group := range slices.Sorted(maps.Keys(d.TaskGroups)) {
				if d.TaskGroups[group] != nil && !inherited(j, j.Deployments.Get(d.ID)) {
					j.judgeCounters(d, group, t)
				}
			}
		}
	},
}

func (ix *queries) activeDeployments(t history.Time) []*history.Deployment {
	var active []*history.Deployment
	for _, s := range ix.jobs.during(t, t) {
		if job := s.At(t); job != nil && !job.Stop {
			if d := ix.deploymentOf(job, t); d != nil && d.Active() {
				active = append(active, d)
			}
		}
	}
	return active
}

func (j *judge) judgeDesired(d *history.Deployment, group string, t history.Time) {
	spec := j.Spec(d.Job(), d.Version())
	if spec == nil || *spec.Type != api.JobTypeService || spec.LookupTaskGroup(group) == nil {
		return
	}
	want, desired := *spec.LookupTaskGroup(group).Count, d.TaskGroups[group].DesiredTotal
	if desired == want {
		return
	}
	// A deployment does not count allocations that are already at its version, migrating, disconnected or failed.
	from := j.decidedFrom(d.Job(), t)
	var involved []*history.Alloc
	for _, s := range j.groupAllocs[groupKey{d.Job(), group}].during(from, t) {
		irregular := func(a *history.Alloc) bool {
			return a.Wanted() && (!a.Live() || isMigrating(a) || a.Version == nil || *a.Version == d.Version() ||
				!j.Nodes.Get(a.NodeID).Always(from, t, (*history.Node).Ready))
		}
		if desired < want && s.Ever(from, t-1, irregular) {
			return
		}
		involved = append(involved, s.Known(t))
	}
	kind := wording.Either(desired < want, "wants-too-few", "wants-too-many")
	j.violate(kind, t, offBy(desired-want, ofDeployment(d, group, involved)), "the deployment %s of %s wants %d of the group %s, whose count is %d", history.Short(d.ID), d.JobID, desired, group, want)
}

func (j *judge) judgeCounters(d *history.Deployment, group string, t history.Time) {
	var attached []*history.Alloc
	healthyNow, healthyOnce := 0, 0
	began := j.Deployments.Get(d.ID).Born()
	for _, s := range j.attached[d.ID] {
		mine := func(a *history.Alloc) bool { return a.DeploymentID == d.ID && a.TaskGroup == group }
		if !s.Ever(began, t, mine) {
			continue
		}
		attached = append(attached, s.Known(t))
		if mine(s.Known(t)) && s.Known(t).Healthy() {
			healthyNow++
		}
		if s.Ever(began, t, func(a *history.Alloc) bool { return mine(a) && a.Healthy() }) {
			healthyOnce++
		}
	}
	rollout := d.TaskGroups[group]
	if rollout.PlacedAllocs != len(attached) {
		j.violate("placed-miscounted", t, offBy(rollout.PlacedAllocs-len(attached), ofDeployment(d, group, attached)), "the deployment %s of %s counts %d placed in the group %s, and has had %d: %s",
			history.Short(d.ID), d.JobID, rollout.PlacedAllocs, group, len(attached), list(attached))
	}
	if rollout.HealthyAllocs < healthyNow || rollout.HealthyAllocs > healthyOnce {
		kind := wording.Either(rollout.HealthyAllocs < healthyNow, "healthy-too-few", "healthy-too-many")
		j.violate(kind, t, offBy(rollout.HealthyAllocs-healthyNow, ofDeployment(d, group, attached)), "the deployment %s of %s counts %d healthy in the group %s, and has %d: %s",
			history.Short(d.ID), d.JobID, rollout.HealthyAllocs, group, healthyNow, list(attached))
	}
}
