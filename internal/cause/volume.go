package cause

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var volumeCauses = map[string]explainer{
	"sticky-claim-ignored": ofAlloc(func(s scene, a *allocSeries) bool {
		return wants(s.group(a), func(r *api.VolumeRequest) bool { return r.Sticky }) && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return b.Born() < a.Born() && b.First().NodeID != a.First().NodeID && b.Ever(a.Born(), a.Born(), func(b *history.Alloc) bool { return !b.Ended() })
		})
	}),

	"sticky-on-static-volume": func(s scene) bool {
		return len(s.inScope()) == 0 && slices.ContainsFunc(s.Jobs.All, func(series *history.Series[history.Job]) bool {
			job := series.At(s.v.At)
			return job != nil && (s.v.Job == "" || s.v.JobKey() == job.JobKey) && slices.ContainsFunc(job.Spec.TaskGroups, func(group *api.TaskGroup) bool {
				return wants(*group, func(r *api.VolumeRequest) bool { return r.Sticky && s.isStatic(r.Source) })
			})
		})
	},

	"per-alloc-use-not-counted": func(s scene) bool {
		users := where(s.inScope(), func(a *allocSeries) bool { return s.now(a).Live() && len(s.dynamicVolumes(a)) > 0 })
		return len(users) > 0 && !slices.ContainsFunc(users, func(a *allocSeries) bool {
			return slices.ContainsFunc(s.dynamicVolumes(a), func(r *api.VolumeRequest) bool { return !r.PerAlloc })
		})
	},

	"neighbour-without-group": ofSchedulerPanic(func(s scene, _ history.JobKey, at history.Time) bool {
		return slices.ContainsFunc(s.Allocs.All, func(a *allocSeries) bool {
			job := s.Jobs.Get(a.First().Job()).At(at)
			return job != nil && job.Spec.LookupTaskGroup(a.First().TaskGroup) == nil && a.Ever(at-logLag, at, func(a *history.Alloc) bool { return !a.Ended() })
		})
	}),

	// The plan applier counts the writers, as the scheduler did not, and rejects whatever else is planned for the node.
	"two-writers-on-single-writer-volume": func(s scene) bool {
		return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
			writers, exclusive := map[string]int{}, map[string]bool{}
			for _, a := range s.holding(n.First().ID, s.v.At) {
				for _, r := range s.dynamicVolumes(a) {
					writers[r.Source]++
					exclusive[r.Source] = exclusive[r.Source] || r.AccessMode == string(api.HostVolumeAccessModeSingleNodeSingleWriter)
				}
			}
			return slices.ContainsFunc(slices.Collect(maps.Keys(writers)), func(source string) bool { return exclusive[source] && writers[source] > 1 })
		})
	},
}

func wants(group api.TaskGroup, match func(*api.VolumeRequest) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(group.Volumes)), match)
}

// isStatic reports whether some node has a volume of a name from its agent's configuration.
func (s scene) isStatic(source string) bool {
	return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
		volume, has := history.Value(n.At(s.v.At)).HostVolumes[source]
		return has && volume.ID == ""
	})
}

// dynamicVolumes returns an allocation's requests for host volumes that are not static.
func (s scene) dynamicVolumes(a *allocSeries) []*api.VolumeRequest {
	return where(slices.Collect(maps.Values(s.group(a).Volumes)), func(r *api.VolumeRequest) bool { return r.Type == "host" && !s.isStatic(r.Source) })
}
