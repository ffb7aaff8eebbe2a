package invariant

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var systemConverges = Invariant{
	Check: "system-converges",
	Rule: "Once settled, a system job runs at its latest version on every ready, eligible, fitting node where it has not failed, " +
		"and on none outside its datacenters or pool.",
	Docs:  "docs/concepts/scheduling/schedulers#system",
	Kinds: []string{"wrong-datacenter", "wrong-pool", "too-many", "too-few", "stale-version"},
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		for _, job := range j.scheduledJobs(api.JobTypeSystem, t) {
			for _, group := range job.Spec.TaskGroups {
				wanted := map[string][]*history.Alloc{}
				for _, a := range allocsAt(j.groupAllocs[groupKey{job.JobKey, *group.Name}], t, (*history.Alloc).Wanted) {
					wanted[a.NodeID] = append(wanted[a.NodeID], a)
				}
				for _, s := range j.nodes.during(t, t) {
					if node := s.At(t); node != nil && node.Ready() && !isDraining(node) {
						j.judgeSystemNode(job, version{job.Spec, group}, node, wanted[node.ID], t)
					}
				}
			}
		}
	},
}

func (j *judge) judgeSystemNode(job *history.Job, v version, node *history.Node, wanted []*history.Alloc, t history.Time) {
	live := slices.DeleteFunc(slices.Clone(wanted), func(a *history.Alloc) bool { return !a.Live() })
	if scope := inScope(node, v.job); scope.answer == no {
		if len(live) > 0 {
			j.violate(scope.kind, t, ofAllocs(live...), "%s still runs on a node that job version %d has left: %s", live[0].Label(), job.Version, scope.reason)
		}
		return
	}
	if len(live) > 1 {
		j.violate("too-many", t, offBy(len(live)-1, ofAllocs(live...)), "the system job %s runs more than once on %s: %s", job.ID, node.Name, list(live))
	}

	deployment := j.deploymentOf(job, t)
	heldBack := deployment != nil && (deployment.Active() || deployment.Status == api.DeploymentStatusFailed)
	if !node.Eligible() || v.count() == 0 || len(live) > 0 && (heldBack || live[0].Version == nil || *live[0].Version == job.JobVersion) {
		return
	}
	others := slices.DeleteFunc(j.neighbours(node.ID, t), func(a *history.Alloc) bool { return slices.Contains(live, a) })
	room := j.hasRoom(node, v, others, t)
	if room.answer == no {
		return
	}
	if len(live) > 0 {
		if room.answer == maybe {
			j.unchecked("whether %s fits on %s: %s", job.ID, node.Name, room.reason)
		} else {
			j.violate("stale-version", t, ofAllocs(live...), "the system job %s is at version %d, and nothing is updating %s", job.ID, job.Version, list(live))
		}
		return
	}
	// A system job does not replace an allocation that failed, or that "alloc stop" ended.
	key := groupKey{job.JobKey, *v.group.Name}
	notReplaced := slices.ContainsFunc(j.latestOn[groupOnNode{key, node.ID}].during(t, t), func(s *allocSeries) bool {
		a := s.Known(t)
		return a.Failed() || isMigrating(a) && !j.drained(s, t)
	})
	// An allocation that is wanted but not live has failed or is unknown.
	if len(wanted) > 0 || heldBack && deployment.Status != api.DeploymentStatusRunning || notReplaced {
		return
	}
	if room.answer == maybe {
		j.unchecked("whether %s fits on %s: %s", job.ID, node.Name, room.reason)
		return
	}
	subject := ofGroup(key, nil)
	subject.Agent = node.Name
	j.violate("too-few", t, offBy(1, subject), "the group %s of the system job %s does not run on %s, which is eligible and has room", *v.group.Name, job.ID, node.Name)
}
