package cluster

import (
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// The history is the only record of which faults are in force. Package fault injects them.

// NewFaultID returns an ID that no fault of the cluster has.
func (c *Cluster) NewFaultID() int { return int(c.lastFaultID.Add(1)) }

// OpenFaults returns the faults that are in force.
func (c *Cluster) OpenFaults() []*history.FaultSpan {
	return history.Ask(c.Journal, (*history.Log).OpenFaults)
}

// Under reports whether a fault with some effect is in force on the agent's own host.
func (a *Agent) Under(effect func(history.Effects) bool) bool {
	return slices.ContainsFunc(a.Cluster.OpenFaults(), func(f *history.FaultSpan) bool { return f.Host == a.Name && effect(f.Effects) })
}

// Isolated reports whether a fault stops a client's agent, or cuts it off from some server.
func (a *Agent) Isolated() bool {
	return history.Ask(a.Cluster.Journal, func(l *history.Log) bool {
		return slices.ContainsFunc(l.OpenFaults(), func(f *history.FaultSpan) bool { return l.Isolates(f, a.Name) })
	})
}

// LeaderMayHaveChanged reports whether any fault so far has affected the servers.
func (c *Cluster) LeaderMayHaveChanged() bool {
	return history.Ask(c.Journal, func(l *history.Log) bool { return slices.ContainsFunc(l.Faults, l.TroublesServers) })
}
