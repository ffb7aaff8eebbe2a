package cause

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

var systemCauses = map[string]explainer{
	// The system scheduler can give a deployment a null group, which the leader reads when it takes only a part of the plan.
	"null-group-in-system-deployment": func(s search) bool {
		return s.IsServer(s.v.Agent) && slices.ContainsFunc(s.Jobs.All, func(j *history.Series[history.Job]) bool {
			job := j.At(s.v.At)
			return job != nil && *job.Spec.Type == api.JobTypeSystem && len(job.Spec.TaskGroups) > 1
		})
	},

	"no-system-evaluation-when-eligible": onNode(func(s search, n *nodeSeries) bool {
		since := n.Since(s.v.At, (*history.Node).Eligible)
		return isSystem(s.Jobs.Get(s.v.JobKey()).At(since)) && !s.evaluatedSince(s.v.JobKey(), since) && n.Known(s.v.At).Eligible()
	}),

	"no-system-evaluation-when-disconnected": onNode(func(s search, n *nodeSeries) bool {
		since, was := n.When(func(n *history.Node) bool { return n.Status == api.NodeStatusDisconnected })
		return was && since <= s.v.At && slices.ContainsFunc(s.holding(n.First().ID), func(a *allocSeries) bool {
			return s.jobType(a) == api.JobTypeSystem && s.disconnect(a).LostAfter > 0 && !s.evaluatedSince(a.First().Job(), since)
		})
	}),

	"system-stays-in-dropped-datacenter": onAlloc(func(s search, a *allocSeries) bool {
		job, node := s.job(a).At(s.v.At), s.node(a).Known(s.v.At)
		began := s.SpecOf(a.First())
		return job != nil && node != nil && began != nil && s.now(a).Wanted() &&
			slices.Contains(began.Datacenters, node.Datacenter) && !slices.Contains(job.Spec.Datacenters, node.Datacenter)
	}),

	"filtered-nodes-counted-as-failures": func(s search) bool {
		evals := where(s.WorkOf(s.v.JobKey()).Evals, func(e *evalSeries) bool { return len(history.Value(e.Known(s.v.At)).FailedTGAllocs) > 0 })
		return len(evals) > 0 && !slices.ContainsFunc(evals, func(e *evalSeries) bool {
			placed := slices.ContainsFunc(s.inScope(), func(a *allocSeries) bool { return a.First().EvalID == e.First().ID })
			return placed || len(s.exhausted(e)) > 0
		})
	},

	// For a group with no network, the scheduler still checks that of the group that it looked at last.
	"network-of-another-group-checked": onNode(func(s search, n *nodeSeries) bool {
		spec := history.Value(s.Jobs.Get(s.v.JobKey()).Known(s.v.At)).Spec
		return spec != nil && len(history.Value(spec.LookupTaskGroup(s.v.Group)).Networks) == 0 && slices.ContainsFunc(spec.TaskGroups, func(other *api.TaskGroup) bool {
			ranThere := slices.ContainsFunc(s.placedOn(n.First().ID), func(a *allocSeries) bool {
				return a.First().Job() == s.v.JobKey() && a.First().TaskGroup == *other.Name
			})
			return !ranThere && slices.ContainsFunc(other.Networks, func(network *api.NetworkResource) bool {
				return slices.ContainsFunc(slices.Concat(network.DynamicPorts, network.ReservedPorts), func(p api.Port) bool { return cmp.Or(p.HostNetwork, "default") != "default" })
			})
		})
	}),

	// A plan has a copy of the deployment from before it ended. Only a system job's plans write a deployment that exists already.
	"plan-overwrites-deployment-status": func(s search) bool {
		return isSystem(s.Jobs.Get(s.v.JobKey()).Known(s.v.At)) && slices.ContainsFunc(s.WorkOf(s.v.JobKey()).Evals, func(e *evalSeries) bool {
			return matchesAt(e, s.v.At-1, func(e *history.Eval) bool { return e.Status == api.EvalStatusPending })
		})
	},

	// Only the evaluation that the update leaves waits for stagger. Any other takes the next step at once.
	"any-evaluation-ends-stagger": onAlloc(func(s search, a *allocSeries) bool {
		// Each evaluation that takes a step leaves one of its own, so after the first that is early, those are too.
		return slices.ContainsFunc(append(s.siblings(a), a), func(b *allocSeries) bool {
			previous := s.previous(b)
			return previous != nil && s.SpecOf(b.First()) == s.SpecOf(a.First()) && !slices.Contains([]string{"rolling-update", "job-register"}, s.trigger(b))
		})
	}),

	// A plan has a copy of the deployment from before a client reported health, so applying it lowers the count.
	"plan-overwrites-healthy-count": func(s search) bool {
		if !isSystem(s.Jobs.Get(s.v.JobKey()).Known(s.v.At)) {
			return false
		}
		deployments := where(s.WorkOf(s.v.JobKey()).Deployments, func(d *history.Series[history.Deployment]) bool {
			return d.First().ID == s.v.Deployment || s.own() && matchesAt(d, s.v.At, (*history.Deployment).Active)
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

	"sysbatch-success-collected": onAlloc(func(s search, a *allocSeries) bool {
		// Garbage collection sends no event. The history records it by the next time that the cluster settles.
		noticedBy := history.Forever
		if settled := where(s.MarksOf(history.Settled), func(m history.State[history.Mark]) bool { return m.At >= a.Born() }); len(settled) > 0 {
			noticedBy = settled[0].At
		}
		return s.jobType(a) == api.JobTypeSysbatch && s.previous(a) == nil && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return sameNode(a, b) && b.Born() < a.Born() && s.now(b).Succeeded() && b.At(noticedBy) == nil
		})
	}),

	"old-clients-report-no-system-health": func(s search) bool {
		job := s.Jobs.Get(s.v.JobKey()).At(s.v.At)
		return isSystem(job) && slices.ContainsFunc(s.inScope(), func(a *allocSeries) bool {
			now, node := s.now(a), history.Value(s.node(a).Known(s.v.At))
			return now.Live() && s.SpecOf(now) == job.Spec && now.DeploymentStatus.Healthy == nil &&
				!release.Version(node.Attributes["nomad.version"]).Has(release.SystemDeployments)
		})
	},

	// The system scheduler asks whether the deployment has failed only to decide whether the new allocations join it.
	"system-update-ignores-failed-deployment": onAlloc(func(s search, a *allocSeries) bool {
		return s.jobType(a) == api.JobTypeSystem && a.First().DeploymentID == ""
	}),

	// A new version puts aside only a deployment that is active or has succeeded. With the failed one it gets none of
	// its own, and so nothing asks for the update's next step.
	"failed-system-deployment-stays-current": func(s search) bool {
		job := s.Jobs.Get(s.v.JobKey()).Known(s.v.At)
		deployments := where(s.WorkOf(s.v.JobKey()).Deployments, func(d *history.Series[history.Deployment]) bool { return d.Born() <= s.v.At })
		if !isSystem(job) || len(deployments) == 0 {
			return false
		}
		latest := deployments[len(deployments)-1].Known(s.v.At)
		return latest.Status == api.DeploymentStatusFailed && latest.JobVersion < job.Version
	},

	"failure-wakes-own-blocked-evaluation": func(s search) bool {
		named := s.named()
		return len(named) > 0 && s.trigger(named[len(named)-1]) == "queued-allocs"
	},

	"reconnect-update-finds-node-full": onAlloc(func(s search, a *allocSeries) bool {
		_, reconnected := s.reconnectedAt(a)
		return reconnected && s.jobType(a) == api.JobTypeSystem && s.overcommitted(a.First().NodeID, s.holding(a.First().NodeID))
	}),
}

func (s search) evaluatedSince(job history.JobKey, t history.Time) bool {
	return slices.ContainsFunc(s.WorkOf(job).Evals, func(e *evalSeries) bool { return t <= e.Born() && e.Born() <= s.v.At })
}

func isSystem(job *history.Job) bool { return job != nil && job.Type() == api.JobTypeSystem }
