package cause

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

var systemCauses = map[string]explainer{
	"no-system-evaluation-when-eligible": ofNode(func(s scene, n *nodeSeries) bool {
		return s.noSystemEvalSince(n.Since(s.v.At, (*history.Node).Eligible)) && n.Known(s.v.At).Eligible()
	}),

	"no-system-evaluation-when-disconnected": ofNode(func(s scene, n *nodeSeries) bool {
		away, was := n.When(func(n *history.Node) bool { return n.Status == api.NodeStatusDisconnected })
		return was && away <= s.v.At && slices.ContainsFunc(s.holding(n.First().ID, s.v.At), func(a *allocSeries) bool {
			return s.jobType(a) == api.JobTypeSystem && s.disconnect(a).LostAfter > 0 && !s.evaluatedSince(a.First().Job(), away)
		})
	}),

	"system-stays-in-dropped-datacenter": ofAlloc(func(s scene, a *allocSeries) bool {
		job, node := s.Jobs.Get(a.First().Job()).At(s.v.At), s.Nodes.Get(a.First().NodeID).Known(s.v.At)
		began := s.SpecOf(a.First())
		return job != nil && node != nil && began != nil && s.now(a).Wanted() &&
			slices.Contains(began.Datacenters, node.Datacenter) && !slices.Contains(job.Spec.Datacenters, node.Datacenter)
	}),

	"filtered-nodes-counted-as-failures": func(s scene) bool {
		evals := where(s.WorkOf(s.v.JobKey()).Evals, func(e *evalSeries) bool { return len(history.Value(e.Known(s.v.At)).FailedTGAllocs) > 0 })
		return len(evals) > 0 && !slices.ContainsFunc(evals, func(e *evalSeries) bool {
			placed := slices.ContainsFunc(s.inScope(), func(a *allocSeries) bool { return a.First().EvalID == e.First().ID })
			return placed || len(exhausted(e.Known(s.v.At))) > 0
		})
	},

	// The plan holds a copy of the deployment from before the report of health.
	"plan-overwrites-healthy-count": func(s scene) bool {
		if job := s.Jobs.Get(s.v.JobKey()).Known(s.v.At); job == nil || job.Type() != api.JobTypeSystem {
			return false
		}
		deployments := where(s.WorkOf(s.v.JobKey()).Deployments, func(d *history.Series[history.Deployment]) bool {
			return d.First().ID == s.v.Deployment || s.own() && d.Ever(s.v.At, s.v.At, (*history.Deployment).Active)
		})
		return slices.ContainsFunc(deployments, func(d *history.Series[history.Deployment]) bool {
			lost, before := 0, 0
			for _, state := range d.Between(0, s.v.At) {
				healthy := 0
				for _, rollout := range history.Value(state.Value).TaskGroups {
					healthy += history.Value(rollout).HealthyAllocs
				}
				lost, before = lost+max(0, before-healthy), healthy
			}
			return lost >= max(1, s.v.OffBy)
		})
	},

	"sysbatch-success-collected": ofAlloc(func(s scene, a *allocSeries) bool {
		// No event tells of a collection. It is noticed by the next settled moment at the latest.
		noticedBy := history.Forever
		if settled := where(s.MarksOf(history.Settled), func(m history.State[history.Mark]) bool { return m.At >= a.Born() }); len(settled) > 0 {
			noticedBy = settled[0].At
		}
		return s.jobType(a) == api.JobTypeSysbatch && s.previous(a) == nil && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return b.First().NodeID == a.First().NodeID && b.Born() < a.Born() && s.now(b).Succeeded() && b.At(noticedBy) == nil
		})
	}),

	"old-clients-report-no-system-health": func(s scene) bool {
		job := s.Jobs.Get(s.v.JobKey()).At(s.v.At)
		return job != nil && job.Type() == api.JobTypeSystem && slices.ContainsFunc(s.inScope(), func(a *allocSeries) bool {
			now, node := s.now(a), history.Value(s.Nodes.Get(a.First().NodeID).Known(s.v.At))
			return now.Live() && s.SpecOf(now) == job.Spec && now.DeploymentStatus.Healthy == nil &&
				!release.Version(node.Attributes["nomad.version"]).Has(release.SystemDeployments)
		})
	},

	"failure-wakes-own-blocked-evaluation": func(s scene) bool {
		named := s.named()
		return len(named) > 0 && s.trigger(named[len(named)-1]) == "queued-allocs"
	},

	"reconnect-update-finds-node-full": ofAlloc(func(s scene, a *allocSeries) bool {
		_, reconnected := s.reconnectedAt(a)
		return reconnected && s.jobType(a) == api.JobTypeSystem && s.overbooked(a.First().NodeID, s.holding(a.First().NodeID, s.v.At))
	}),
}

func (s scene) evaluatedSince(job history.JobKey, t history.Time) bool {
	return slices.ContainsFunc(s.WorkOf(job).Evals, func(e *evalSeries) bool { return t <= e.Born() && e.Born() <= s.v.At })
}

func (s scene) noSystemEvalSince(t history.Time) bool {
	job := s.Jobs.Get(s.v.JobKey()).At(t)
	return job != nil && job.Type() == api.JobTypeSystem && !s.evaluatedSince(job.JobKey, t)
}
