package invariant

import (
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// This file has the queries about faults. They use a fault's effects, never its name or which end of a cut it is on.

// hasQuorum reports whether the servers could have a leader from from to to.
func (ix *queries) hasQuorum(from, to history.Time) bool {
	return ix.HasQuorum(ix.faults.during(from, to))
}

// cannotSchedule returns why evaluations cannot be processed at t, or nothing.
func (ix *queries) cannotSchedule(t history.Time) string {
	switch {
	case !ix.hasQuorum(t, t):
		return "the servers had no quorum"
	case history.Value(ix.Scheduler.At(t)).PauseEvalBroker:
		return "the evaluation broker was paused"
	}
	return ""
}

// connected reports whether a node was ready, with no fault in its way, from from to to.
func (ix *queries) connected(nodeID string, from, to history.Time) bool {
	now := &ix.connectedNow
	if now.from != from || now.to != to {
		now.from, now.to = from, to
		clear(now.value)
	}
	connected, cached := now.value[nodeID]
	if !cached {
		connected = ix.findConnected(nodeID, from, to)
		now.value[nodeID] = connected
	}
	return connected
}

func (ix *queries) findConnected(nodeID string, from, to history.Time) bool {
	node := ix.Nodes.Get(nodeID)
	return node.Always(from, to, (*history.Node).Ready) && ix.hasQuorum(from, to) && !ix.abandoned(node, to) &&
		!slices.ContainsFunc(ix.faults.during(from, to), func(f *history.FaultSpan) bool {
			return ix.Isolates(f, node.First().Name) || ix.hangsClients(f)
		})
}

// hangsClients reports whether a fault leaves a server that cannot answer its clients, and yet keeps
// their connections open. One that is down closes them, and its clients move on at once.
func (ix *queries) hangsClients(f *history.FaultSpan) bool {
	return ix.TroublesServers(f) && !f.AgentDown
}

// lastFault returns when a fault that affects a client (or, for "", the servers) last began or ended, up to t.
func (ix *queries) lastFault(client string, t history.Time) (last history.Time) {
	for _, f := range ix.faults.during(t-2*horizon, t) {
		if ix.Affects(f, client) {
			if last = max(last, f.From); f.To <= t {
				last = max(last, f.To)
			}
		}
	}
	return last
}

// cutOffSince returns since when a client has been cut off from every server, if it is at t.
func (ix *queries) cutOffSince(client string, t history.Time) (since history.Time, cut bool) {
	faults := ix.faults.during(t, t)
	for _, server := range ix.Servers() {
		i := slices.IndexFunc(faults, func(f *history.FaultSpan) bool { return f.Cuts(client, server) })
		if i < 0 {
			return 0, false
		}
		since = max(since, faults[i].From)
	}
	return since, true
}

// silentSince returns since when none of a client's heartbeats can have reached a server, if that is so at t.
func (ix *queries) silentSince(client string, t history.Time) (history.Time, bool) {
	for _, f := range ix.faults.during(t, t) {
		if f.Host == client && f.StopsAgent() {
			return f.From, true
		}
	}
	return ix.cutOffSince(client, t)
}

// canSchedule reports whether evaluations can be processed at a settled moment, and lists the check as skipped if not.
func (j *judge) canSchedule(t history.Time) bool {
	reason := j.cannotSchedule(t)
	if reason != "" {
		j.skip(reason)
	}
	return reason == ""
}

// connectedOrSkip reports whether an allocation's client and the servers can agree on it at a settled moment,
// and lists the check as skipped if not.
func (j *judge) connectedOrSkip(a *history.Alloc, t history.Time) bool {
	switch {
	case j.Rewound(a.ID):
		j.skip("a restored snapshot had taken back what the servers knew of the job " + a.JobID)
	case !j.connected(a.NodeID, t, t):
		j.skip(a.NodeName + " was out of touch with the servers, or a fault may have kept it so")
	default:
		return true
	}
	return false
}
