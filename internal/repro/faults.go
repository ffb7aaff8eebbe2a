package repro

import (
	"context"
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// cut is a partition in force, with the hosts that its line names.
type cut struct {
	*cluster.Cut
	named []*cluster.Agent
}

func (a Partition) perform(p *performance) error {
	var named []*cluster.Agent
	for _, word := range append([]Word{a.Host}, a.From...) {
		agent, err := p.agent(word)
		if err != nil {
			return err
		}
		if !slices.Contains(named, agent) {
			named = append(named, agent)
		}
	}
	host, peers := named[0], named[1:]
	switch {
	case len(peers) > 0:
	case len(a.From) > 0:
		return fmt.Errorf("%s cannot be cut off from itself", host.Name)
	default:
		peers = host.DefaultPeers()
	}

	inject := func(on *cluster.Agent, spec cluster.CutSpec) error {
		p.BeforeSilence(on)
		made, err := on.Partition(p.Context(), spec)
		p.cuts = append(p.cuts, cut{made, named})
		return err
	}
	leadsOn, err := p.leadsWithout(host, peers)
	if err != nil {
		return err
	}
	var rest []*cluster.Agent
	for _, peer := range peers {
		if !host.Server || peer.Server && !leadsOn {
			rest = append(rest, peer)
			continue
		}
		// A server with a fault counts as out of the quorum, which this one is not, so the peer drops the same packets on their way out.
		if err := inject(peer, cluster.CutSpec{Peers: []*cluster.Agent{host}, Direction: cluster.Outbound}); err != nil {
			return err
		}
	}
	if len(rest) == 0 {
		return nil
	}
	return inject(host, cluster.CutSpec{Peers: rest})
}

// leadsWithout says whether a host is the leader, and keeps a majority without some peers.
func (p *performance) leadsWithout(host *cluster.Agent, peers []*cluster.Agent) (bool, error) {
	lost := slices.DeleteFunc(slices.Clone(peers), func(a *cluster.Agent) bool { return !a.Server })
	if !host.Server || 2*len(lost) >= len(p.Cluster.Servers) {
		return false, nil
	}
	leader, err := p.server()
	return leader == host, err
}

func (p *performance) heal(ctx context.Context, agent *cluster.Agent) error {
	var others []cut
	for _, c := range p.cuts {
		if !slices.Contains(c.named, agent) {
			others = append(others, c)
		} else if err := c.Heal(ctx); err != nil {
			return err
		}
	}
	if len(others) == len(p.cuts) {
		return fmt.Errorf("%s is not cut off", agent.Name)
	}
	p.cuts = others
	return nil
}

func (a Do) perform(p *performance) error {
	agent, err := p.agent(a.Host)
	if err != nil {
		return err
	}
	if a.Verb == Stop || a.Verb == Kill || a.Verb == Pause {
		p.BeforeSilence(agent)
	}
	return map[Verb]func(context.Context) error{
		Heal: func(ctx context.Context) error { return p.heal(ctx, agent) },
		Stop: agent.Stop, Kill: agent.Kill, Pause: agent.Pause, Resume: agent.Resume, Reboot: agent.Reboot,
	}[a.Verb](p.Context())
}

func (a Start) perform(p *performance) error {
	agent, err := p.agent(a.Host)
	if err != nil {
		return err
	}
	before, binary := agent.Binary(), p.Nomad
	if a.Release != "" {
		if binary, err = p.Resolve(a.Release.text()); err != nil {
			return err
		}
	}
	if err := agent.Start(p.Context(), binary); err != nil {
		return err
	}
	if agent.Server || binary.Version == before.Version || agent.Faulty() || slices.ContainsFunc(p.Cluster.Servers, (*cluster.Agent).Faulty) {
		return nil
	}
	// Until it registers again, the servers take the node for one of the release that it had.
	return p.await(func() (bool, string) {
		node := history.Value(p.node(agent.Name))
		version := release.Version(node.Attributes["nomad.version"])
		return node.Ready() && version.Compare(binary.Version) == 0, fmt.Sprintf("the node is %s, on %s", node.Status, version)
	})
}
