package e2eutil

import (
	"context"
	"fmt"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
)

// Cut is a partition in force.
type Cut struct {
	agent *Agent
	cut   *cluster.Cut
}

// CutOption changes a partition.
type CutOption func(*cluster.CutSpec)

// From cuts a host off from these agents, and not from all the servers.
func From(peers ...*Agent) CutOption {
	return func(spec *cluster.CutSpec) {
		for _, peer := range peers {
			spec.Peers = append(spec.Peers, peer.agent)
		}
	}
}

// Outbound drops what the host sends, and not what it receives.
func Outbound() CutOption { return func(spec *cluster.CutSpec) { spec.Direction = cluster.Outbound } }

// BothWays drops what the host sends too.
func BothWays() CutOption { return func(spec *cluster.CutSpec) { spec.Direction = cluster.BothWays } }

// Losing drops only a share of the packets, at random.
func Losing(share float64) CutOption { return func(spec *cluster.CutSpec) { spec.Loss = share } }

// Partition has a host drop the servers' packets, and returns once it has been seen to.
func (c *Cluster) Partition(a *Agent, options ...CutOption) *Cut {
	c.require(c.trial.Needs().Partitions, "Partitions", "cuts a host off")
	var spec cluster.CutSpec
	for _, option := range options {
		option(&spec)
	}
	step := "cut " + a.Name + " off"
	if spec.Loss > 0 {
		step = fmt.Sprintf("drop %.0f%% of the packets of %s", 100*spec.Loss, a.Name)
	}
	cut := &Cut{agent: a}
	c.trial.BeforeSilence(a.agent)
	c.t.do(func() (err error) {
		cut.cut, err = a.agent.Partition(c.trial.Context(), spec)
		return err
	}, "%s", step)
	return cut
}

// Heal ends a partition, and returns once packets have been seen to pass.
// Under fast timers it also helps the client to reconnect at once.
func (c *Cut) Heal() { c.agent.act("heal", c.cut.Heal) }

// Lift is Heal with no help, so that open connections carry on where they were.
func (c *Cut) Lift() { c.agent.act("heal", c.cut.Lift) }

func (a *Agent) act(verb string, action func(context.Context) error) {
	a.c.t.do(func() error { return action(a.c.trial.Context()) }, "%s %s", verb, a.Name)
}

func (a *Agent) fault(verb string, action func(context.Context) error) {
	a.c.require(a.c.trial.Needs().Restarts, "Restarts", "is about to "+verb+" an agent")
	a.act(verb, action)
}

// silence is a fault that the servers are to notice.
func (a *Agent) silence(verb string, action func(context.Context) error) {
	a.c.trial.BeforeSilence(a.agent)
	a.fault(verb, action)
}

// Stop ends the agent gracefully. Its tasks run on.
func (a *Agent) Stop() { a.silence("stop", a.agent.Stop) }

// Kill ends the agent at once. Its tasks run on.
func (a *Agent) Kill() { a.silence("kill", a.agent.Kill) }

// Pause freezes the agent. Its tasks run on.
func (a *Agent) Pause() { a.silence("pause", a.agent.Pause) }

// Resume undoes Pause.
func (a *Agent) Resume() { a.fault("resume", a.agent.Resume) }

// Reboot kills the agent and all its tasks, and starts the agent again.
func (a *Agent) Reboot() { a.fault("reboot", a.agent.Reboot) }

// Join starts one of the [Needs.LateClients], and waits until its node is ready.
func (a *Agent) Join() {
	a.act("start", a.agent.Join)
	a.NodeID = a.agent.NodeID
}

// Start starts an agent that was stopped or killed.
func (a *Agent) Start() {
	a.fault("start", func(ctx context.Context) error { return a.agent.Start(ctx, a.agent.Binary()) })
}

// Upgrade restarts the agent on the release under test, and waits until it has its place in the cluster again.
func (a *Agent) Upgrade() {
	a.fault("upgrade", func(ctx context.Context) error { return a.agent.Upgrade(ctx, a.c.trial.Nomad) })
}
