package cause

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var updateCauses = map[string]explainer{
	"wildcard-datacenter-is-destructive": ofAlloc(func(s scene, a *allocSeries) bool {
		_, next, stopped := s.stoppedForUpdate(a)
		return stopped && slices.ContainsFunc(next.Datacenters, func(name string) bool { return strings.Contains(name, "*") })
	}),

	"affinity-change-is-destructive": ofAlloc(func(s scene, a *allocSeries) bool {
		own, next, stopped := s.stoppedForUpdate(a)
		return stopped && !reflect.DeepEqual(preferences(own, a.First().TaskGroup), preferences(next, a.First().TaskGroup))
	}),

	"mounts-changed-in-place": ofAlloc(func(s scene, a *allocSeries) bool {
		began, now, updated := s.updatedInPlace(a)
		return updated && tasksDiffer(began, now, func(t *api.Task) []*api.VolumeMount { return t.VolumeMounts })
	}),

	"restart-policy-changed-in-place": ofAlloc(func(s scene, a *allocSeries) bool {
		began, now, updated := s.updatedInPlace(a)
		return updated && tasksDiffer(began, now, func(t *api.Task) *api.RestartPolicy { return t.RestartPolicy }) && s.hasEvent(a, api.TaskRestarting)
	}),

	"lifecycle-changed-in-place": ofAlloc(func(s scene, a *allocSeries) bool {
		began, now, updated := s.updatedInPlace(a)
		return updated && slices.ContainsFunc(began.Tasks, func(task *api.Task) bool {
			i := slices.IndexFunc(now.Tasks, func(other *api.Task) bool { return other.Name == task.Name })
			return i >= 0 && !reflect.DeepEqual(task.Lifecycle, now.Tasks[i].Lifecycle) && s.now(a).TaskStates[task.Name].Failed
		})
	}),

	"check-not-interpolated": ofAlloc(func(s scene, a *allocSeries) bool {
		return s.hasInterpolatedCheck(a) && !s.was(a, (*history.Alloc).Healthy)
	}),

	"check-not-interpolated-after-update": ofAlloc(func(s scene, a *allocSeries) bool {
		_, _, updated := s.updatedInPlace(a)
		return updated && s.hasInterpolatedCheck(a)
	}),

	"old-version-placed-in-new-datacenters": ofAlloc(func(s scene, a *allocSeries) bool {
		job, node := s.Jobs.Get(a.First().Job()).At(a.Born()), s.Nodes.Get(a.First().NodeID).Known(a.Born())
		own := s.SpecOf(a.First())
		return job != nil && node != nil && own != nil && slices.Contains(job.Spec.Datacenters, node.Datacenter) && !slices.Contains(own.Datacenters, node.Datacenter)
	}),

	"failed-surplus-counted-as-updates": ofEach(func(s scene, a *allocSeries) bool {
		job := s.Jobs.Get(a.First().Job()).At(s.v.At)
		return job != nil && a.Ever(s.v.At-1, s.v.At-1, func(a *history.Alloc) bool { return a.Wanted() && a.Failed() }) &&
			history.Value(history.Value(job.Spec.LookupTaskGroup(a.First().TaskGroup)).Count) < history.Value(s.group(a).Count)
	}),
}

// stoppedForUpdate returns an allocation's job version and the one that it was stopped under, if those differ.
func (s scene) stoppedForUpdate(a *allocSeries) (own, next *api.Job, ok bool) {
	told, stopped := s.when(a, toldToStop)
	if !stopped {
		return nil, nil, false
	}
	own, next = s.SpecOf(a.At(told)), history.Value(s.Jobs.Get(a.First().Job()).At(told)).Spec
	return own, next, own != nil && next != nil && own != next
}

type preference struct {
	Affinities []*api.Affinity
	Spreads    []*api.Spread
}

// preferences returns the affinities and spreads that apply to a group.
func preferences(job *api.Job, name string) preference {
	group := history.Value(job.LookupTaskGroup(name))
	p := preference{slices.Concat(job.Affinities, group.Affinities), slices.Concat(job.Spreads, group.Spreads)}
	for _, task := range group.Tasks {
		p.Affinities = append(p.Affinities, task.Affinities...)
	}
	return p
}

func (s scene) hasInterpolatedCheck(a *allocSeries) bool {
	return history.HasInterpolatedCheck(new(s.group(a)))
}
