package cause

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var updateCauses = map[string]explainer{
	// The client watches health afresh from the servers' copy of the allocation, and waits for news of a start that has already happened.
	"health-watched-from-stale-copy": onAlloc(func(s search, a *allocSeries) bool {
		joined, updated := s.when(a, func(b *history.Alloc) bool { return b.DeploymentID == s.now(a).DeploymentID })
		starting := false
		for name, task := range history.Value(a.At(joined)).TaskStates {
			starting = starting || task.State != history.TaskRunning && s.now(a).TaskStates[name].State == history.TaskRunning
		}
		return updated && joined > a.Born() && (starting || a.At(joined).Pending())
	}),

	"wildcard-datacenter-is-destructive": onAlloc(func(s search, a *allocSeries) bool {
		_, next, stopped := s.stoppedForUpdate(a)
		return stopped && slices.ContainsFunc(next.Datacenters, func(name string) bool { return strings.Contains(name, "*") })
	}),

	"affinity-change-is-destructive": onAlloc(func(s search, a *allocSeries) bool {
		own, next, stopped := s.stoppedForUpdate(a)
		return stopped && !reflect.DeepEqual(preferences(own, a.First().TaskGroup), preferences(next, a.First().TaskGroup))
	}),

	"mounts-changed-in-place": onTaskUpdatedInPlace(func(_ search, _ *allocSeries, old, now *api.Task) bool {
		return !reflect.DeepEqual(old.VolumeMounts, now.VolumeMounts)
	}),

	"restart-policy-changed-in-place": onTaskUpdatedInPlace(func(s search, a *allocSeries, old, now *api.Task) bool {
		return !reflect.DeepEqual(old.RestartPolicy, now.RestartPolicy) && s.hasEvent(a, api.TaskRestarting)
	}),

	"lifecycle-changed-in-place": onTaskUpdatedInPlace(func(s search, a *allocSeries, old, now *api.Task) bool {
		return !reflect.DeepEqual(old.Lifecycle, now.Lifecycle) && s.now(a).TaskStates[old.Name].Failed
	}),

	"check-not-interpolated": onAlloc(func(s search, a *allocSeries) bool {
		return history.HasInterpolatedCheck(new(s.group(a))) && !s.was(a, (*history.Alloc).Healthy)
	}),

	"check-not-interpolated-after-update": onAlloc(func(s search, a *allocSeries) bool {
		_, _, updated := s.updatedInPlace(a)
		return updated && history.HasInterpolatedCheck(new(s.group(a)))
	}),

	"old-version-placed-in-new-datacenters": onAlloc(func(s search, a *allocSeries) bool {
		job, node := s.job(a).At(a.Born()), s.node(a).Known(a.Born())
		own := s.SpecOf(a.First())
		return job != nil && node != nil && own != nil && slices.Contains(job.Spec.Datacenters, node.Datacenter) && !slices.Contains(own.Datacenters, node.Datacenter)
	}),

	// The node of the previous allocation is tried first, and for that the job's datacenters and pool are not looked at.
	"sticky-disk-keeps-node": onAlloc(func(s search, a *allocSeries) bool {
		previous, disk := s.Allocs.Get(a.First().PreviousAllocation), history.Value(s.group(a).EphemeralDisk)
		return previous != nil && previous.First().NodeID == a.First().NodeID && (history.Value(disk.Sticky) || history.Value(disk.Migrate))
	}),

	// Each canary takes the index of an old allocation, and a higher count hands that index out again.
	"canary-index-given-again": func(s search) bool {
		return slices.ContainsFunc(s.inScope(), func(a *allocSeries) bool {
			return a.First().DeploymentStatus.Canary && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
				return b.Born() < a.Born() && history.Value(history.Value(s.GroupOf(b.First())).Count) != history.Value(s.group(a).Count)
			})
		})
	},

	// An unknown allocation and its unknown replacement count as a repeated index. The scheduler looks for a free one
	// for the next replacement, finds none, and takes 0.
	"unknown-chain-takes-index-zero": func(s search) bool {
		return slices.ContainsFunc(s.named(), func(a *allocSeries) bool {
			previous := s.previous(a)
			return previous != nil && !sameName(a, previous) && strings.HasSuffix(a.First().Name, "[0]") &&
				slices.ContainsFunc(s.siblings(previous), func(b *allocSeries) bool {
					return sameName(b, previous) && matchesAt(b, a.Born(), (*history.Alloc).Unknown)
				})
		})
	},

	// A signal cannot be sent to a task that is waiting to restart, and the template's runner takes any such error as fatal.
	"change-signal-while-restarting": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.group(a).Tasks, func(task *api.Task) bool {
			waiting := false
			for _, e := range s.now(a).TaskStates[task.Name].Events {
				if e.Type == api.TaskKilling && e.FailsTask && waiting {
					return slices.ContainsFunc(task.Templates, func(t *api.Template) bool { return history.Value(t.ChangeMode) == "signal" })
				}
				waiting = e.Type == api.TaskTerminated || waiting && e.Type != api.TaskStarted
			}
			return false
		})
	}),

	"progress-deadline-runs-while-paused": func(s search) bool {
		d := s.Deployments.Get(s.v.Deployment)
		return d.Ever(0, s.v.At, func(d *history.Deployment) bool { return d.Status == api.DeploymentStatusPaused }) &&
			matchesAt(d, s.v.At, (*history.Deployment).MissedDeadline)
	},

	"failed-surplus-counted-as-updates": onEnoughAllocs(func(s search, a *allocSeries) bool {
		job := s.job(a).At(s.v.At)
		return job != nil && matchesAt(a, s.v.At-1, func(a *history.Alloc) bool { return a.Wanted() && a.Failed() }) &&
			history.Value(history.Value(job.Spec.LookupTaskGroup(a.First().TaskGroup)).Count) < history.Value(s.group(a).Count)
	}),
}

func onTaskUpdatedInPlace(match func(s search, a *allocSeries, old, now *api.Task) bool) explainer {
	return onAlloc(func(s search, a *allocSeries) bool {
		began, now, updated := s.updatedInPlace(a)
		return updated && slices.ContainsFunc(began.Tasks, func(old *api.Task) bool {
			return slices.ContainsFunc(now.Tasks, func(task *api.Task) bool { return task.Name == old.Name && match(s, a, old, task) })
		})
	})
}

// stoppedForUpdate returns an allocation's job version and the one that it was stopped under, if those differ.
func (s search) stoppedForUpdate(a *allocSeries) (own, next *api.Job, ok bool) {
	told, stopped := s.when(a, toldToStop)
	if !stopped {
		return nil, nil, false
	}
	own, next = s.SpecOf(a.At(told)), history.Value(s.job(a).At(told)).Spec
	return own, next, own != nil && next != nil && own != next
}

// preferences returns the affinities and spreads that apply to a group, in a form for reflect.DeepEqual.
func preferences(job *api.Job, name string) []any {
	group := history.Value(job.LookupTaskGroup(name))
	affinities := slices.Concat(job.Affinities, group.Affinities)
	for _, task := range group.Tasks {
		affinities = append(affinities, task.Affinities...)
	}
	return []any{affinities, slices.Concat(job.Spreads, group.Spreads)}
}
