package invariant

import (
	"slices"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// This file has what the invariants leave out after the servers' state was replaced, or a client's data was lost.

// bornInEpoch returns the objects whose beginning is in the history, and lists the check as skipped for any other.
func bornInEpoch[T any](j *judge, all []*history.Series[T]) []*history.Series[T] {
	return slices.DeleteFunc(slices.Clone(all), func(s *history.Series[T]) bool { return inherited(j, s) })
}

// inherited reports whether an object came with a restored snapshot, and if so lists the check as skipped.
func inherited[T any](j *judge, s *history.Series[T]) bool {
	is := history.Inherited(j.Log, s)
	if is {
		j.unchecked("what a restored snapshot holds has no known past")
	}
	return is
}

// abandoned reports whether a node's host had lost its data by t. Its agent then comes back as another node.
func (ix *queries) abandoned(node *nodeSeries, t history.Time) bool {
	return ix.LastWipe(node.First().Name, t) > ix.FirstSeen(node.First().ID)
}

// dueRegistrations expects a client to register when the servers have no node for it.
func (ix deadlines) dueRegistrations(t history.Time) (due []Pending) {
	for _, h := range ix.Hosts {
		lost := max(ix.ReplacedAt, ix.LastWipe(h.Name, t))
		if h.Server || lost == 0 {
			continue
		}
		started := ix.LastStart(h.Name, t)
		if started == 0 || !ix.hasQuorum(t, t) ||
			slices.ContainsFunc(ix.faults.during(t, t), func(f *history.FaultSpan) bool { return ix.Isolates(f, h.Name) || ix.hangsClients(f) }) {
			continue
		}
		if !slices.ContainsFunc(ix.Nodes.All, func(s *nodeSeries) bool {
			return s.First().Name == h.Name && s.Born() <= t && (!ix.abandoned(s, t) || s.Changed(t) > lost && s.Known(t).Ready())
		}) {
			// Nomad does not promise that a running client notices that the servers have forgotten it.
			by := max(lost, started, ix.lastFault(h.Name, t)) + startGrace + min(ix.Heartbeat, horizon)
			due = append(due, Pending{What: h.Name + " to register", By: by, owed: started > lost, kind: "node-not-ready", subject: ofAgent(h.Name)})
		}
	}
	return due
}

// voteDelay covers the leader's look for new server IDs, once a minute, and autopilot's wait for a server to be stable.
const voteDelay = 90 * time.Second

// dueVotes waits for a wiped server that runs again to get its vote back, which ends its fault.
func (ix deadlines) dueVotes(t history.Time) (due []Pending) {
	faults := ix.faults.during(t, t)
	for _, wipe := range faults {
		stopped := slices.ContainsFunc(faults, func(f *history.FaultSpan) bool { return f.Host == wipe.Host && f.StopsAgent() })
		if wipe.DataGone && ix.IsServer(wipe.Host) && !stopped {
			due = append(due, Pending{What: wipe.Host + " to get its vote back", By: ix.LastStart(wipe.Host, t) + voteDelay, kind: "no-vote"})
		}
	}
	return due
}
