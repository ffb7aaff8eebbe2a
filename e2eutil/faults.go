package e2eutil

import (
	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

type faultSteps = fault.Steps

func (a *Agent) inject(verb *fault.Verb, o fault.Options) {
	a.c.steps.Must(a.c.steps.Do(a.c.steps.Fault(verb, a.agent, o)))
	a.NodeID = history.Value(a.agent.Node()).ID
}

// Cut is a partition in force.
type Cut struct {
	agent *Agent
	id    int
}

// CutOption changes a partition.
type CutOption func(*fault.Options)

// From cuts a host off from these agents, and not from all the servers.
func From(peers ...*Agent) CutOption {
	return func(o *fault.Options) { o.Peers = append(o.Peers, names(peers)...) }
}

// Outbound drops what the host sends, and not what it receives.
func Outbound() CutOption { return func(o *fault.Options) { o.Outbound, o.BothWays = true, false } }

// BothWays drops what the host sends too.
func BothWays() CutOption { return func(o *fault.Options) { o.BothWays = true } }

// OnPort drops only the packets of one of the agents' ports: "rpc", "serf" or "http".
func OnPort(name string) CutOption { return func(o *fault.Options) { o.Port = history.PortName(name) } }

// Losing drops only a share of the packets, at random.
func Losing(share float64) CutOption { return func(o *fault.Options) { o.Loss = share } }

// Partition has a host drop the servers' packets, and returns once a packet has been dropped.
func (c *Cluster) Partition(a *Agent, options ...CutOption) *Cut {
	o := fault.Options{ID: c.steps.Cluster.NewFaultID()}
	for _, option := range options {
		option(&o)
	}
	a.inject(fault.Partition, o)
	return &Cut{a, o.ID}
}

// Heal ends a partition, and returns once packets have been seen to pass.
// Under fast timers it also helps the client to reconnect at once.
func (c *Cut) Heal() { c.agent.inject(fault.Heal, fault.Options{ID: c.id}) }

// Lift is Heal without the forced reconnect, so that open connections carry on where they were.
func (c *Cut) Lift() { c.agent.inject(fault.Lift, fault.Options{ID: c.id}) }

// Upgrade restarts the agent on the release under test, and waits until it has its place in the cluster again.
func (a *Agent) Upgrade() { a.inject(fault.Upgrade, fault.Options{Binary: a.c.steps.Nomad}) }

// Join starts one of the [Needs.LateClients], and waits until its node is ready.
func (a *Agent) Join() {
	a.c.t.do(func() error { return a.agent.Join(a.c.steps.Context()) }, "start %s", a.Name)
	a.NodeID = a.agent.Node().ID
}
