package cause

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// disconnectCauses are the defects that affect a client or its node while it is disconnected, and when it reconnects.
var disconnectCauses = map[string]explainer{
	// The servers respond with the highest index of the remaining allocations. A deletion does not raise that, so the
	// client ignores the response.
	"purge-missed-by-client": onAlloc(func(s search, a *allocSeries) bool {
		t, purged := s.purgedAt(a)
		onNode := s.placedOn(a.First().NodeID)
		// The client's query must not have been waiting at the purge: it was cut off, or busy with the last answer.
		away := len(s.faultsOn(a.First().NodeName, t)) > 0 || slices.ContainsFunc(onNode, func(b *allocSeries) bool {
			return history.Value(b.Known(t)).AllocModifyIndex != history.Value(b.Known(t-time.Second)).AllocModifyIndex
		})
		return purged && away && slices.ContainsFunc(onNode, func(b *allocSeries) bool { return !s.purged(b) && b.Born() < t })
	}),

	// The same, where a collection deletes a node's allocations in several writes, and the client is busy with the first.
	"collection-missed-by-client": onAlloc(func(s search, a *allocSeries) bool {
		deleted, onNode := a.Changed(s.v.At), s.placedOn(a.First().NodeID)
		return a.At(s.v.At) == nil && slices.ContainsFunc(onNode, func(b *allocSeries) bool { return b.At(s.v.At) != nil }) &&
			slices.ContainsFunc(onNode, func(b *allocSeries) bool {
				remains := s.Remains.Get(b.First().ID).At(s.v.At)
				return b.At(s.v.At) == nil && (b.Changed(s.v.At)-deleted).Abs() < logLag && remains != nil && !remains.Folder
			})
	}),

	// A disconnected node's heartbeat timer keeps running out, and is reset only after the node has been made initializing.
	// If it runs out between the two, the leader takes the node for a new one, which cannot be disconnected.
	"heartbeat-expires-at-return": onAlloc(func(s search, a *allocSeries) bool {
		lost, was := s.when(a, (*history.Alloc).Lost)
		if !was || !matchesAt(a, lost-1, (*history.Alloc).Unknown) {
			return false
		}
		states := s.node(a).Between(a.Born(), lost)
		for i := 2; i < len(states); i++ {
			status := func(back int) string { return history.Value(states[i-back].Value).Status }
			if status(2) == api.NodeStatusDisconnected && status(1) == api.NodeStatusInit && status(0) == api.NodeStatusDown && states[i].At-states[i-1].At < time.Second {
				return true
			}
		}
		return false
	}),

	"stop-after-with-several-allocs": onAlloc(func(s search, a *allocSeries) bool {
		return s.disconnect(a).StopAfter > 0 && slices.ContainsFunc(s.placedOn(a.First().NodeID), func(b *allocSeries) bool {
			return b != a && s.disconnect(b).StopAfter > 0
		})
	}),

	"stop-after-waits-for-deregistration": onAlloc(func(s search, a *allocSeries) bool {
		return s.disconnect(a).StopAfter > 0 && len(s.ServicesOf(a.First().ID)) > 0
	}),

	"service-fails-at-restart-while-cut-off": func(s search) bool {
		named := s.named()
		return len(named) == 1 && len(s.ServicesOf(named[0].First().ID)) > 0 && slices.ContainsFunc(s.agentRestarts(named[0]), func(t history.Time) bool {
			return slices.ContainsFunc(s.faultsOn(named[0].First().NodeName, t), isPartition)
		})
	},

	// A failure gets no evaluation while the allocation has a follow-up, and only running clears the one of a disconnect in time.
	"failed-before-running-again": onEnoughAllocs(func(s search, a *allocSeries) bool {
		back, reconnected := s.reconnectedAt(a)
		failed, _ := s.when(a, (*history.Alloc).Failed)
		return reconnected && s.failedUnreplaced(a) && s.now(a).FollowupEvalID == "" &&
			a.Always(back, failed-1, func(a *history.Alloc) bool { return a.Pending() && a.FollowupEvalID != "" })
	}),

	"stop-taken-for-reconnect": onAlloc(func(s search, a *allocSeries) bool {
		told, stopped := s.when(a, toldToStop)
		return stopped && a.At(told).Unknown() && s.now(a).Running() && !s.hasEvent(a, api.TaskKilling)
	}),

	// The client saves the job again when the servers next change the allocation, so only a restart before that counts.
	"reconnect-saved-without-job": func(s search) bool {
		savedWithoutJob := func(s search, a *allocSeries) bool {
			back, reconnected := s.reconnectedAt(a)
			return reconnected && slices.ContainsFunc(s.agentRestarts(a), func(t history.Time) bool {
				return t > back && a.Known(t).AllocModifyIndex == a.At(back).AllocModifyIndex
			})
		}
		if s.v.Check != "no-panic" {
			return onAlloc(savedWithoutJob)(s)
		}
		return onNode(func(s search, n *nodeSeries) bool {
			return slices.ContainsFunc(s.placedOn(n.First().ID), func(a *allocSeries) bool { return savedWithoutJob(s, a) })
		})(s)
	},

	"services-deleted-with-down-node": onAlloc(func(s search, a *allocSeries) bool {
		back, reconnected := s.reconnectedAt(a)
		return reconnected && slices.ContainsFunc(s.ServicesOf(a.First().ID), func(service *history.Series[history.Service]) bool {
			gone := service.Changed(s.v.At)
			return service.At(s.v.At) == nil && gone < back && s.nodeStatus(a, gone) == api.NodeStatusDown
		})
	}),

	"sysbatch-never-unknown": onInitializingNode(func(s search, a *allocSeries) bool {
		return s.jobType(a) == api.JobTypeSysbatch && s.now(a).Live() && s.disconnect(a).LostAfter > 0
	}),

	"finished-alloc-keeps-node-disconnected": onInitializingNode(func(s search, a *allocSeries) bool {
		return s.now(a).Ended() && s.disconnect(a).LostAfter > 0 && slices.ContainsFunc(s.holding(a.First().NodeID), func(b *allocSeries) bool {
			return s.jobType(b) == api.JobTypeSystem && s.disconnect(b).LostAfter == 0
		})
	}),

	// For a disconnected node the leader takes only a plan that marks allocations unknown. This one also has a note on the
	// failed allocation's reschedule, so it is rejected whole.
	"failed-sibling-in-disconnect-plan": onInitializingNode(func(s search, a *allocSeries) bool {
		return s.failedUnreplaced(a) && s.disconnect(a).LostAfter > 0 && slices.ContainsFunc(s.evals(a), func(e *evalSeries) bool {
			t, failed := e.When(func(e *history.Eval) bool { return e.Status == api.EvalStatusFailed })
			return failed && s.nodeStatus(a, t) == api.NodeStatusDisconnected && a.Ever(t, t, (*history.Alloc).Failed)
		})
	}),

	"predecessor-stopping-on-disconnected-node": onAlloc(func(s search, a *allocSeries) bool {
		old := s.previous(a)
		return old != nil && !s.hasEvent(a, api.TaskStarted) && !s.now(old).Wanted() && (s.now(old).Running() || s.now(old).Pending()) &&
			s.nodeStatus(old, s.v.At) == api.NodeStatusDisconnected
	}),

	"disk-copy-from-silent-node": onAlloc(func(s search, a *allocSeries) bool {
		old := s.previous(a)
		return old != nil && !s.hasEvent(a, api.TaskStarted) && history.Value(history.Value(s.group(a).EphemeralDisk).Migrate) &&
			len(s.faultsOn(old.First().NodeName, s.v.At)) > 0
	}),

	"finished-alloc-marked-lost": onAlloc(func(s search, a *allocSeries) bool {
		lost, was := s.when(s.previous(a), (*history.Alloc).Lost)
		return was && s.previous(a).Ever(lost-1, lost-1, (*history.Alloc).Succeeded) && s.nodeStatus(s.previous(a), lost) == api.NodeStatusDisconnected
	}),

	"killed-lost-alloc-counts-as-done": onAlloc(func(s search, a *allocSeries) bool {
		return s.jobType(a) == api.JobTypeBatch && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return sameName(a, b) && s.was(b, (*history.Alloc).Lost) && s.now(b).ClientStatus == api.AllocClientStatusComplete
		})
	}),
}

func (s search) agentRestarts(a *allocSeries) (starts []history.Time) {
	for _, state := range s.Agents {
		if e := state.Value; e.Kind == history.AgentStarted && e.Host == a.First().NodeName && a.Born() < state.At && state.At <= s.v.At {
			starts = append(starts, state.At)
		}
	}
	return starts
}

// onInitializingNode requires a match on a node that is stuck initializing. After a disconnect, the servers wait for
// the client to report its allocations, but the client only does so if some of them are unknown.
func onInitializingNode(match func(search, *allocSeries) bool) explainer {
	return onNode(func(s search, n *nodeSeries) bool {
		allocs := s.placedOn(n.First().ID)
		return n.Known(s.v.At).Status == api.NodeStatusInit && !slices.ContainsFunc(allocs, func(a *allocSeries) bool { return s.now(a).Unknown() }) &&
			slices.ContainsFunc(allocs, func(a *allocSeries) bool { return match(s, a) })
	})
}
