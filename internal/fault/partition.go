package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// Partition has a host drop the packets of some others.
var Partition = register(Verb{
	Name: "partition", Story: "a client is cut off from the servers, and comes back", Need: cluster.Partitions, Weight: 9,
	Effects: history.Effects{DropsInbound: true}, Undo: Heal, do: partition,
	Syntax: "[from HOST...]",
	Parse: func(words []string) (Options, bool) {
		return Options{Peers: words[1:]}, words[0] == "from" && len(words) > 1
	},
})

// Heal ends each partition that names a host, and helps the clients to reconnect.
var Heal = register(Verb{Name: "heal", Need: cluster.Partitions, do: func(ctx context.Context, c call) error { return heal(ctx, c, true) }})

// Lift is Heal with no help, so that open connections carry on where they were.
var Lift = &Verb{Name: "heal", Need: cluster.Partitions, do: func(ctx context.Context, c call) error { return heal(ctx, c, false) }}

// ErrFirewall means that a partition is not as the history has it, so that nothing in it can be held against Nomad.
var ErrFirewall = errors.New("the firewall failed")

const probeTimeout = 50 * time.Millisecond

func partition(ctx context.Context, c call) error {
	f, o := c.fault(), c.options
	f.DropsInbound, f.DropsOutbound, f.Loss = !o.Outbound || o.BothWays, o.Outbound || o.BothWays, o.Loss
	if f.Loss > 0 {
		f.Kind = "packet loss"
	}
	f.Peers, f.DefaultPeers = c.peers(), len(o.Peers) == 0
	if len(f.Peers) == 0 {
		return fmt.Errorf("%s cannot be cut off from itself", c.Name)
	}
	for _, name := range append([]string{c.Name}, f.Peers...) {
		c.Cluster.Agent(name).AwaitHeartbeat(ctx)
	}
	c.record(f)
	if err := (cut{c.Cluster, f}).inject(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrFirewall, err)
	}
	return nil
}

// peers returns those that the step names, or else the other servers, or else, for the only server, the clients.
func (c call) peers() (names []string) {
	candidates := c.Cluster.Servers
	if len(c.options.Peers) > 0 || c.Server && len(candidates) == 1 {
		candidates = c.Cluster.Agents()
	}
	for _, a := range candidates {
		if a != c.Agent && (len(c.options.Peers) == 0 || slices.Contains(c.options.Peers, a.Name)) {
			names = append(names, a.Name)
		}
	}
	return names
}

func heal(ctx context.Context, c call, help bool) error {
	faults := slices.DeleteFunc(c.Cluster.OpenFaults(), func(f *history.FaultSpan) bool {
		named := f.Host == c.Name || !f.DefaultPeers && slices.Contains(f.Peers, c.Name)
		return !f.DropsPackets() || !named || c.options.ID != 0 && c.options.ID != f.ID
	})
	if len(faults) == 0 {
		return fmt.Errorf("%s is not cut off", c.Name)
	}
	for _, f := range faults {
		cut := cut{c.Cluster, f.Fault}
		err := cut.host().Firewall().Remove(cut.drops(f.Peers...))
		if err == nil {
			c.end(f.Fault)
			err = cut.awaitGone(ctx)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrFirewall, err)
		}
		for _, name := range append([]string{f.Host}, f.Peers...) {
			if a := c.Cluster.Agent(name); help && (name == f.Host || !a.Server) {
				a.HelpReconnect(ctx)
			}
		}
	}
	return nil
}

// cut turns the record of a partition into firewall rules.
type cut struct {
	cluster *cluster.Cluster
	history.Fault
}

func (c cut) host() host.Host { return c.cluster.Agent(c.Host).Host }

func (c cut) drops(peers ...string) (drops []host.Drop) {
	for _, peer := range peers {
		drop := host.Drop{Tag: fmt.Sprint("cut", c.ID), Peer: c.cluster.Agent(peer).Host.IP(), Share: c.Loss}
		if c.DropsInbound {
			drops = append(drops, drop)
		}
		if drop.Outbound = true; c.DropsOutbound {
			drops = append(drops, drop)
		}
	}
	return drops
}

func (c cut) inject(ctx context.Context) error {
	drops := c.drops(c.Peers...)
	for _, drop := range drops {
		if err := c.host().Firewall().Add(drop); err != nil {
			return err
		}
	}
	for _, drop := range drops {
		// Our probe is dropped on its way out, so it cannot test the way in.
		if c.DropsOutbound && !drop.Outbound {
			continue
		}
		if err := cluster.Poll(ctx, "the cut to take effect", func(context.Context) error { return c.confirm(drop) }); err != nil {
			return err
		}
	}
	return nil
}

// confirm goes by the rule's counter too, since a busy machine also makes a probe time out.
func (c cut) confirm(drop host.Drop) error {
	if c.reaches(drop) && drop.Share == 0 {
		return fmt.Errorf("%s still reaches %s", c.Host, drop.Peer)
	}
	dropped, err := c.host().Firewall().HasDropped(drop)
	if err == nil && !dropped {
		return fmt.Errorf("the rule on %s for %s has dropped nothing", c.Host, drop.Peer)
	}
	return err
}

// reaches knocks on a port that the hosts' own firewalls leave open. It does not matter whether the agent is up.
func (c cut) reaches(drop host.Drop) bool {
	err := c.host().Knock(drop.Peer, host.HTTPPort, probeTimeout)
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}

// awaitGone waits until packets pass to each peer that no other partition still keeps away.
func (c cut) awaitGone(ctx context.Context) error {
	for _, peer := range c.Peers {
		if c.otherCut(peer) {
			continue
		}
		err := cluster.Poll(ctx, "the cut to be gone", func(context.Context) error {
			if !c.reaches(c.drops(peer)[0]) {
				return fmt.Errorf("%s does not reach %s", c.Host, peer)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// otherCut reports whether another partition drops the packets that we probe a peer with.
func (c cut) otherCut(peer string) bool {
	return slices.ContainsFunc(c.cluster.OpenFaults(), func(f *history.FaultSpan) bool { return f.ID != c.ID && f.Disturbs(c.Host, peer) })
}
