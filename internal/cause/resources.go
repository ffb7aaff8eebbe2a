package cause

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var resourceCauses = map[string]explainer{
	// A client waits for an allocation's own predecessor, so an overlap with that one is another bug.
	"freed-when-told-to-stop": onOverlap(func(s search, starter, holder *allocSeries) bool {
		told, stopped := s.when(holder, toldToStop)
		return stopped && told <= starter.Born() && s.previous(starter) != holder
	}),

	"renamed-group-has-no-predecessor": onOverlap(func(s search, starter, holder *allocSeries) bool {
		spec := s.SpecOf(starter.First())
		return s.displaces(starter, holder) && spec != nil && spec.LookupTaskGroup(holder.First().TaskGroup) == nil
	}),

	"queued-sibling-has-no-predecessor": onOverlap(func(s search, starter, holder *allocSeries) bool {
		a, b := starter.First(), holder.First()
		return s.displaces(starter, holder) && a.TaskGroup == b.TaskGroup && a.Name != b.Name && !a.DeploymentStatus.Canary && s.placementFailed(starter, 0)
	}),

	"canary-has-no-predecessor": onOverlap(func(s search, starter, holder *allocSeries) bool {
		return s.displaces(starter, holder) && starter.First().DeploymentStatus.Canary && holder.At(starter.Born()).DeploymentStatus.Canary
	}),

	"moving-sibling-has-another-predecessor": onOverlap(func(s search, starter, holder *allocSeries) bool {
		previous := s.previous(starter)
		return s.displaces(starter, holder) && previous != nil && !sameName(starter, holder) && sameName(starter, previous)
	}),

	// An allocation is failed as soon as one of its tasks is, and the scheduler takes that for its end.
	"freed-when-one-task-fails": onOverlap(func(s search, starter, holder *allocSeries) bool {
		failed, was := s.when(holder, (*history.Alloc).Failed)
		return was && failed <= starter.Born() && len(s.group(holder).Tasks) > 1
	}),

	"freed-when-purged": onOverlap(func(s search, starter, holder *allocSeries) bool {
		purged, was := s.purgedAt(holder)
		return was && purged <= starter.Born()
	}),

	"cores-chosen-afresh": func(s search) bool {
		if s.v.Check == "resources-stable" {
			return onAlloc(search.gotOtherCores)(s)
		} else if !s.own() {
			return onOverlap(search.tookOldCore)(s)
		}
		return onAlloc(func(s search, a *allocSeries) bool {
			return s.gotOtherCores(a) || slices.ContainsFunc(s.placedOn(a.First().NodeID), func(b *allocSeries) bool { return s.tookOldCore(a, b) })
		})(s)
	},

	"system-update-collides-with-itself": onAlloc(func(s search, a *allocSeries) bool {
		collided := slices.ContainsFunc(s.evals(a), func(e *evalSeries) bool {
			return slices.ContainsFunc(s.exhausted(e), func(dimension string) bool { return strings.Contains(dimension, "port collision") })
		})
		return collided && slices.ContainsFunc(s.holding(a.First().NodeID), func(next *allocSeries) bool {
			old := s.previous(next)
			return s.jobType(next) == api.JobTypeSystem && old != nil && !s.now(old).Ended() && len(next.First().AllocatedResources.Shared.Ports) > 0
		})
	}),

	// A plan gives the port of an allocation that it stops to a new one. Until the first has ended, the scheduler
	// finds a collision on the node, and takes it that nothing there can be updated in place.
	"shared-port-fails-update-in-place": onAlloc(func(s search, a *allocSeries) bool {
		holders := map[api.PortMapping]int{}
		for _, b := range s.placedOn(a.First().NodeID) {
			// The scheduler's view of the node is a little older than its plan.
			if b == a || s.now(b).Ended() && !matchesAt(b, s.v.At-time.Second, notEnded) {
				continue
			}
			for _, port := range b.First().AllocatedResources.Shared.Ports {
				holders[api.PortMapping{HostIP: port.HostIP, Value: port.Value}]++
			}
		}
		return slices.ContainsFunc(slices.Collect(maps.Values(holders)), func(n int) bool { return n > 1 })
	}),

	// With preemption on, as it is for system jobs, the scheduler skips the node without counting it as exhausted.
	"port-collision-not-counted": func(s search) bool {
		held := slices.ContainsFunc(s.Allocs.All, func(a *allocSeries) bool {
			return s.now(a).Live() && slices.ContainsFunc(s.group(a).Networks, func(n *api.NetworkResource) bool { return len(n.ReservedPorts) > 0 })
		})
		return held && !slices.ContainsFunc(s.Evals.All, func(e *evalSeries) bool { return len(s.exhausted(e)) > 0 }) &&
			(s.v.Job == "" || len(s.inScope()) == 0)
	},

	"dynamic-range-of-one-port": onSchedulerPanic(func(s search, at history.Time) bool {
		return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
			has := history.Value(n.At(at)).NodeResources
			return has.MinDynamicPort > 0 && has.MinDynamicPort == has.MaxDynamicPort
		})
	}),
}

// onOverlap matches the allocation that started too early against those that still held its resources.
func onOverlap(match func(s search, starter, holder *allocSeries) bool) explainer {
	return func(s search) bool {
		named := s.named()
		if len(named) < 2 {
			return false
		}
		starter := named[0]
		unexplained := where(named[1:], func(holder *allocSeries) bool {
			// What started last may be a further task, such as a poststop task, of the allocation that was there first.
			reversed := matchesAt(starter, holder.Born(), (*history.Alloc).HasStartedATask) && match(s, holder, starter)
			return holder != starter && !match(s, starter, holder) && !reversed
		})
		switch {
		case s.own():
			return len(unexplained) < len(named)-1
		case s.v.Kind == "overcommitted":
			return !s.overcommitted(starter.First().NodeID, append(unexplained, starter))
		}
		return len(unexplained) == 0
	}
}

func (s search) overcommitted(nodeID string, allocs []*allocSeries) bool {
	node := history.Value(s.Nodes.Get(nodeID).Known(s.v.At))
	cpu := node.NodeResources.CPU.Shares - node.ReservedResources.CPU.Shares
	memory := node.NodeResources.Memory.MemoryMB - node.ReservedResources.Memory.MemoryMB
	for i, a := range allocs {
		if slices.Contains(allocs[:i], a) {
			continue
		}
		for _, task := range a.First().AllocatedResources.Tasks {
			cpu, memory = cpu-task.CPU.Shares, memory-task.Memory.MemoryMB
		}
	}
	return cpu < 0 || memory < 0
}

// displaces reports whether one plan stopped an allocation, and placed another of its job that does not replace it.
func (s search) displaces(starter, holder *allocSeries) bool {
	told, stopped := s.when(holder, toldToStop)
	return stopped && told == starter.Born() && starter.First().Job() == holder.First().Job() && s.previous(starter) != holder
}

// gotOtherCores reports whether an allocation's cores changed with its job version.
func (s search) gotOtherCores(a *allocSeries) bool {
	t, changed := s.when(a, func(b *history.Alloc) bool {
		return !slices.Equal(b.AllocatedResources.Cores(), a.First().AllocatedResources.Cores())
	})
	return changed && a.At(t).EvalID != a.At(t-1).EvalID
}

func (s search) tookOldCore(starter, holder *allocSeries) bool {
	then := holder.At(starter.Born())
	return then != nil && s.gotOtherCores(holder) && slices.ContainsFunc(starter.First().AllocatedResources.Cores(), func(core uint16) bool {
		return slices.Contains(holder.First().AllocatedResources.Cores(), core) && !slices.Contains(then.AllocatedResources.Cores(), core)
	})
}

func (s search) exhausted(e *evalSeries) (dimensions []string) {
	for _, metrics := range history.Value(e.Known(s.v.At)).FailedTGAllocs {
		dimensions = slices.AppendSeq(dimensions, maps.Keys(history.Value(metrics).DimensionExhausted))
	}
	return dimensions
}
