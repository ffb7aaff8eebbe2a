package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// cut turns the record of a partition into firewall rules.
type cut struct {
	cluster *cluster.Cluster
	history.Fault
}

func (c cut) host() host.Host { return c.cluster.Agent(c.Host).Host }

func (c cut) drops(peers ...string) (drops []host.Drop) {
	for _, peer := range peers {
		drop := host.Drop{Tag: fmt.Sprint("cut", c.ID), Peer: c.cluster.Agent(peer).Host.IP(), Port: ports[c.Port], Share: c.Loss}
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
	for _, drop := range c.drops(c.Peers...) {
		if err := c.host().Firewall().Add(drop); err != nil {
			return err
		}
	}
	for _, peer := range c.Peers {
		// A probe that is dropped on its way out cannot test the way in, so the outbound rule, which is last, stands for both.
		drops := c.drops(peer)
		if err := cluster.Poll(ctx, "the cut to take effect", func(context.Context) error { return c.confirm(peer, drops[len(drops)-1]) }); err != nil {
			return err
		}
	}
	return nil
}

// confirm goes by the rule's counter too, since a busy machine also makes a probe time out.
// Behind another partition the probe may never get as far as the rule.
func (c cut) confirm(peer string, drop host.Drop) error {
	if c.reaches(drop) && drop.Share == 0 {
		return fmt.Errorf("%s still reaches %s", c.Host, drop.Peer)
	}
	dropped, err := c.host().Firewall().HasDropped(drop)
	if err == nil && !dropped && !c.otherCut(peer) {
		return fmt.Errorf("the rule on %s for %s has dropped nothing", c.Host, drop.Peer)
	}
	return err
}

// probed is the port to knock on: the one that is cut, or else one that the hosts' own firewalls leave open.
func (c cut) probed() history.PortName { return cmp.Or(c.Port, history.HTTP) }

// reaches reports whether a peer answers a knock. A refusal is an answer, so the agent need not be up.
func (c cut) reaches(drop host.Drop) bool {
	err := c.host().Knock(drop.Peer, ports[c.probed()], probeTimeout)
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
	return slices.ContainsFunc(c.cluster.OpenFaults(), func(f *history.FaultSpan) bool { return f.ID != c.ID && f.Disturbs(c.Host, peer, c.probed()) })
}
