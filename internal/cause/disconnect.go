package cause

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// disconnectCauses are what goes wrong on a client, or with its node, while it is away and when it returns.
var disconnectCauses = map[string]explainer{
	// The servers' answer carries the highest index among the allocations that are left, which a deletion does not raise.
	"purge-missed-by-client": ofAlloc(func(s scene, a *allocSeries) bool {
		t, purged := s.purgedAt(a)
		return purged && len(s.faultsOn(a.First().NodeName, t)) > 0 && slices.ContainsFunc(s.onNode(a.First().NodeID), func(b *allocSeries) bool {
			_, alsoPurged := s.purgedAt(b)
			return !alsoPurged && b.Born() < t
		})
	}),

	"stop-after-with-several-allocs": ofAlloc(func(s scene, a *allocSeries) bool {
		return s.disconnect(a).StopAfter > 0 && slices.ContainsFunc(s.onNode(a.First().NodeID), func(b *allocSeries) bool {
			return b != a && s.disconnect(b).StopAfter > 0
		})
	}),

	"stop-after-waits-for-deregistration": ofAlloc(func(s scene, a *allocSeries) bool {
		return s.disconnect(a).StopAfter > 0 && len(s.ServicesOf(a.First().ID)) > 0
	}),

	"service-fails-at-restart-while-cut-off": func(s scene) bool {
		named := s.named()
		return len(named) == 1 && len(s.ServicesOf(named[0].First().ID)) > 0 && slices.ContainsFunc(s.startsOf(named[0]), func(t history.Time) bool {
			return slices.ContainsFunc(s.faultsOn(named[0].First().NodeName, t), isPartition)
		})
	},

	"stop-taken-for-reconnect": ofAlloc(func(s scene, a *allocSeries) bool {
		told, stopped := s.when(a, toldToStop)
		return stopped && a.At(told).Unknown() && s.now(a).Running() && !s.hasEvent(a, api.TaskKilling)
	}),

	// The servers' next change to the allocation has the client save it whole again.
	"reconnect-saved-without-job": func(s scene) bool {
		unmended := func(s scene, a *allocSeries) bool {
			back, reconnected := s.reconnectedAt(a)
			return reconnected && slices.ContainsFunc(s.startsOf(a), func(t history.Time) bool {
				return t > back && a.Known(t).AllocModifyIndex == a.At(back).AllocModifyIndex
			})
		}
		if s.v.Check != "no-panic" {
			return ofAlloc(unmended)(s)
		}
		return ofNode(func(s scene, n *nodeSeries) bool {
			return slices.ContainsFunc(s.onNode(n.First().ID), func(a *allocSeries) bool { return unmended(s, a) })
		})(s)
	},

	"services-deleted-with-down-node": ofAlloc(func(s scene, a *allocSeries) bool {
		back, reconnected := s.reconnectedAt(a)
		return reconnected && slices.ContainsFunc(s.ServicesOf(a.First().ID), func(service *history.Series[history.Service]) bool {
			gone := service.Changed(s.v.At)
			return service.At(s.v.At) == nil && gone < back && s.nodeStatus(a, gone) == api.NodeStatusDown
		})
	}),

	"sysbatch-never-unknown": ofNothingToReport(func(s scene, a *allocSeries) bool {
		return s.jobType(a) == api.JobTypeSysbatch && s.now(a).Live() && s.disconnect(a).LostAfter > 0
	}),

	"finished-alloc-keeps-node-disconnected": ofNothingToReport(func(s scene, a *allocSeries) bool {
		return s.now(a).Ended() && s.disconnect(a).LostAfter > 0 && slices.ContainsFunc(s.holding(a.First().NodeID, s.v.At), func(b *allocSeries) bool {
			return s.jobType(b) == api.JobTypeSystem && s.disconnect(b).LostAfter == 0
		})
	}),

	"predecessor-stopping-on-disconnected-node": ofAlloc(func(s scene, a *allocSeries) bool {
		old := s.previous(a)
		return old != nil && !s.hasEvent(a, api.TaskStarted) && !s.now(old).Wanted() && (s.now(old).Running() || s.now(old).Pending()) &&
			s.nodeStatus(old, s.v.At) == api.NodeStatusDisconnected
	}),

	"disk-copy-from-silent-node": ofAlloc(func(s scene, a *allocSeries) bool {
		old := s.previous(a)
		return old != nil && !s.hasEvent(a, api.TaskStarted) && history.Value(history.Value(s.group(a).EphemeralDisk).Migrate) &&
			len(s.faultsOn(old.First().NodeName, s.v.At)) > 0
	}),

	"finished-alloc-marked-lost": ofAlloc(func(s scene, a *allocSeries) bool {
		lost, was := s.when(s.previous(a), (*history.Alloc).Lost)
		return was && s.previous(a).Ever(lost-1, lost-1, (*history.Alloc).Succeeded) && s.nodeStatus(s.previous(a), lost) == api.NodeStatusDisconnected
	}),

	"killed-lost-alloc-counts-as-done": ofAlloc(func(s scene, a *allocSeries) bool {
		return s.jobType(a) == api.JobTypeBatch && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return b.First().Name == a.First().Name && s.was(b, (*history.Alloc).Lost) && s.now(b).ClientStatus == api.AllocClientStatusComplete
		})
	}),
}

// startsOf returns when an allocation's agent was started again, from the allocation's placement to the violation.
func (s scene) startsOf(a *allocSeries) (starts []history.Time) {
	for _, state := range s.Agents {
		if e := state.Value; e.Kind == history.AgentStarted && e.Host == a.First().NodeName && a.Born() < state.At && state.At <= s.v.At {
			starts = append(starts, state.At)
		}
	}
	return starts
}

// ofNothingToReport makes a cause of a mark on an allocation of a node that stays initializing. The servers wait
// for a report on the allocations of a node that was disconnected, and its client sends one only if some are unknown.
func ofNothingToReport(marked func(scene, *allocSeries) bool) explainer {
	return ofNode(func(s scene, n *nodeSeries) bool {
		allocs := s.onNode(n.First().ID)
		return n.Known(s.v.At).Status == api.NodeStatusInit && !slices.ContainsFunc(allocs, func(a *allocSeries) bool { return s.now(a).Unknown() }) &&
			slices.ContainsFunc(allocs, func(a *allocSeries) bool { return marked(s, a) })
	})
}
