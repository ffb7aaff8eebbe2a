package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

const probeTimeout = 50 * time.Millisecond

// Direction is which packets a cut drops.
type Direction int

// The directions of a cut, as the cut-off host sees them.
const (
	Inbound Direction = iota
	Outbound
	BothWays
)

// CutSpec describes a partition.
type CutSpec struct {
	// Peers are the agents to cut off from. None means all the other servers.
	Peers     []*Agent
	Direction Direction
	// Loss is the share of packets to drop. Zero means all.
	Loss float64
}

// Cut is a partition in force.
type Cut struct {
	agent *Agent
	drops []host.Drop
	fault *history.Fault
}

// DefaultPeers are those that a cut is from unless it says otherwise: the other servers.
func (a *Agent) DefaultPeers() []*Agent {
	if a.Server && len(a.cluster.Servers) == 1 {
		return a.cluster.Clients // it has nobody else to lose
	}
	return slices.DeleteFunc(slices.Clone(a.cluster.Servers), func(s *Agent) bool { return s == a })
}

// Partition has the agent's host drop packets, and returns once it has been seen to.
func (a *Agent) Partition(ctx context.Context, spec CutSpec) (*Cut, error) {
	if len(spec.Peers) == 0 {
		spec.Peers = a.DefaultPeers()
	}
	fault := history.Fault{Kind: history.Partition, Host: a.Name}
	if spec.Loss > 0 {
		fault.Kind = history.PacketLoss
	}
	for _, peer := range spec.Peers {
		if peer == a {
			return nil, fmt.Errorf("%s cannot be cut off from itself", a.Name)
		}
		fault.Peers = append(fault.Peers, peer.Name)
	}

	cut, err := a.inject(ctx, spec, fault)
	return cut, blameFirewall(err)
}

// ErrFirewall says that a partition is not as the history has it, so that nothing in it can be held against Nomad.
var ErrFirewall = errors.New("the firewall failed")

func blameFirewall(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrFirewall, err)
}

func (a *Agent) inject(ctx context.Context, spec CutSpec, fault history.Fault) (*Cut, error) {
	cut := &Cut{agent: a, fault: a.cluster.beginFault(fault)}
	for _, peer := range spec.Peers {
		drop := host.Drop{Tag: fmt.Sprint("cut", cut.fault.ID), Peer: peer.Host.IP(), Share: spec.Loss}
		if spec.Direction != Outbound {
			cut.drops = append(cut.drops, drop)
		}
		if drop.Outbound = true; spec.Direction != Inbound {
			cut.drops = append(cut.drops, drop)
		}
	}
	for _, drop := range cut.drops {
		if err := a.Host.Firewall().Add(drop); err != nil {
			return nil, err
		}
	}
	for _, drop := range cut.drops {
		// Our probe is dropped on its way out, so it cannot test the way in.
		if spec.Direction == BothWays && !drop.Outbound {
			continue
		}
		if err := Poll(ctx, "the cut to take effect", func(context.Context) error { return cut.confirm(drop) }); err != nil {
			return nil, err
		}
	}
	return cut, nil
}

// confirm goes by the rule's counter too, since a busy machine also makes a probe time out.
func (c *Cut) confirm(drop host.Drop) error {
	if c.reaches(drop) && drop.Share == 0 {
		return fmt.Errorf("%s still reaches %s", c.agent.Name, drop.Peer)
	}
	dropped, err := c.agent.Host.Firewall().HasDropped(drop)
	if err == nil && !dropped {
		return fmt.Errorf("the rule on %s for %s has dropped nothing", c.agent.Name, drop.Peer)
	}
	return err
}

// reaches knocks on a port that the hosts' own firewalls leave open. It does not matter whether the agent is up.
func (c *Cut) reaches(drop host.Drop) bool {
	err := c.agent.Host.Knock(drop.Peer, host.HTTPPort, probeTimeout)
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}

// Heal removes the rules, and returns once packets have been seen to pass.
func (c *Cut) Heal(ctx context.Context) error {
	if err := c.Lift(ctx); err != nil {
		return err
	}
	for _, name := range append([]string{c.agent.Name}, c.fault.Peers...) {
		if a := c.agent.cluster.Agent(name); a == c.agent || !a.Server {
			c.agent.cluster.help(ctx, a)
		}
	}
	return nil
}

// Lift is Heal with no help: open connections carry on where they were.
func (c *Cut) Lift(ctx context.Context) error { return blameFirewall(c.lift(ctx)) }

func (c *Cut) lift(ctx context.Context) error {
	if err := c.agent.Host.Firewall().Remove(c.drops); err != nil {
		return err
	}
	c.agent.cluster.endFault(c.fault)
	for i, drop := range c.drops {
		if c.stillCut(c.fault.Peers[i*len(c.fault.Peers)/len(c.drops)]) {
			continue
		}
		err := Poll(ctx, "the cut to be gone", func(context.Context) error {
			if !c.reaches(drop) {
				return fmt.Errorf("%s does not reach %s", c.agent.Name, drop.Peer)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stillCut says whether another partition stands between the agent and a peer.
func (c *Cut) stillCut(peer string) bool {
	return history.Ask(c.agent.cluster.Journal, func(l *history.Log) bool {
		return slices.ContainsFunc(l.Faults, func(o *history.Outage) bool {
			return o.To == history.Forever && (o.Host == c.agent.Name && slices.Contains(o.Peers, peer) ||
				o.Host == peer && slices.Contains(o.Peers, c.agent.Name))
		})
	})
}
