package cause

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var volumeCauses = map[string]explainer{
	"sticky-claim-ignored": onAlloc(func(s search, a *allocSeries) bool {
		return hasVolume(s.group(a), func(r *api.VolumeRequest) bool { return r.Sticky }) && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return b.Born() < a.Born() && !sameNode(a, b) && matchesAt(b, a.Born(), notEnded)
		})
	}),

	"sticky-on-static-volume": func(s search) bool {
		return len(s.inScope()) == 0 && slices.ContainsFunc(s.Jobs.All, func(series *history.Series[history.Job]) bool {
			job := series.At(s.v.At)
			return job != nil && (s.v.Job == "" || s.v.JobKey() == job.JobKey) && slices.ContainsFunc(job.Spec.TaskGroups, func(group *api.TaskGroup) bool {
				return hasVolume(*group, func(r *api.VolumeRequest) bool { return r.Sticky && s.isStatic(r.Source) })
			})
		})
	},

	"per-alloc-use-not-counted": func(s search) bool {
		users := where(s.inScope(), func(a *allocSeries) bool { return s.now(a).Live() && len(s.dynamicVolumes(a)) > 0 })
		return len(users) > 0 && !slices.ContainsFunc(users, func(a *allocSeries) bool {
			return slices.ContainsFunc(s.dynamicVolumes(a), func(r *api.VolumeRequest) bool { return !r.PerAlloc })
		})
	},

	"neighbour-without-group": onSchedulerPanic(func(s search, at history.Time) bool {
		return slices.ContainsFunc(s.Allocs.All, func(a *allocSeries) bool {
			job := s.job(a).At(at)
			return job != nil && job.Spec.LookupTaskGroup(a.First().TaskGroup) == nil && a.Ever(at-logLag, at, notEnded)
		})
	}),

	// The scheduler does not count the writers. The plan applier does, and rejects every other plan for the node.
	"two-writers-on-single-writer-volume": func(s search) bool {
		return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
			var requests []*api.VolumeRequest
			for _, a := range s.holding(n.First().ID) {
				requests = append(requests, s.dynamicVolumes(a)...)
			}
			return slices.ContainsFunc(requests, func(r *api.VolumeRequest) bool {
				writers := where(requests, func(other *api.VolumeRequest) bool { return other.Source == r.Source })
				return r.AccessMode == string(api.HostVolumeAccessModeSingleNodeSingleWriter) && len(writers) > 1
			})
		})
	},
}

func hasVolume(group api.TaskGroup, match func(*api.VolumeRequest) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(group.Volumes)), match)
}

// isStatic reports whether some node has the named volume from its agent's configuration.
func (s search) isStatic(source string) bool {
	return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
		volume, has := history.Value(n.At(s.v.At)).HostVolumes[source]
		return has && volume.ID == ""
	})
}

func (s search) dynamicVolumes(a *allocSeries) []*api.VolumeRequest {
	return where(slices.Collect(maps.Values(s.group(a).Volumes)), func(r *api.VolumeRequest) bool { return r.Type == "host" && !s.isStatic(r.Source) })
}
