package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
)

// Lease is a scenario's hold on some nodes.
type Lease struct {
	// Fit is complete once Prepare has returned.
	Fit *Fit

	cluster     *Cluster
	needs       cluster.Needs
	nodes, held []*member
	ticket      *ticket
	// found is what was on each node at the start.
	found []others
}

// Lease waits for the nodes that a scenario needs, which the cluster must not lack. Return is then due.
func (c *Cluster) Lease(ctx context.Context, needs cluster.Needs) (*Lease, error) {
	nodes, held, err := c.turns.take(ctx, needs, c.clients)
	if err != nil {
		return nil, err
	}
	return &Lease{Fit: c.newFit(nodes), cluster: c, needs: needs, nodes: nodes, held: held}, nil
}

// Prepare sets the agents up as the scenario wants them.
func (l *Lease) Prepare(ctx context.Context) (loan cluster.Loan, err error) {
	c := l.cluster
	if l.needs.LateClients < 0 || l.needs.LateClients > len(l.nodes) {
		return loan, fmt.Errorf("%d of %d clients cannot be late", l.needs.LateClients, len(l.nodes))
	}
	if c.provisioned() {
		if err := c.connect(ctx); err != nil {
			return loan, err
		}
	}
	if err := c.checkRelease(ctx); err != nil {
		return loan, err
	}
	if err := l.measure(ctx); err != nil {
		return loan, err
	}
	if l.ticket, err = c.issueTicket(ctx, l); err != nil {
		return loan, err
	}
	loan = cluster.Loan{
		Nomad: c.Nomad, LateClients: l.needs.LateClients, HelpHeals: c.options.HelpHeals,
		Scope: recorder.Scope{Namespace: c.namespace, JobPrefix: l.Fit.prefix, NodeIDs: nodeIDs(l.nodes)},
	}
	for _, m := range slices.Concat(c.servers, l.nodes) {
		lent := m.Member
		if c.provisioned() {
			lent.Host = m.host()
		}
		loan.Members = append(loan.Members, lent)
	}
	if loan.Heartbeats, err = l.configure(ctx); err != nil {
		return loan, err
	}
	return loan, cluster.Each(l.nodes[len(l.nodes)-l.needs.LateClients:], func(m *member) error {
		if err := m.host().StopAgent(); err != nil {
			return err
		}
		_, _, err := c.api.Nodes().Purge(m.NodeID, reading(ctx))
		return err
	})
}

// measure fits the scenario to the nodes as they are now.
func (l *Lease) measure(ctx context.Context) error {
	fit := l.Fit
	for i, m := range l.nodes {
		var node history.Node
		if err := l.cluster.get(ctx, "/v1/node/"+m.NodeID, &node); err != nil {
			return fmt.Errorf("reading the node %s: %w", m.Name, err)
		} else if !node.Eligible() {
			return fmt.Errorf("since the run began, %s has become %s and %s", m.Name, node.Status, node.SchedulingEligibility)
		}
		now, err := l.cluster.othersOn(ctx, m, fit.prefix)
		if err != nil {
			return err
		}
		if l.needs.Fills {
			if slices.ContainsFunc(l.found, func(other others) bool { return !alike(other, now) }) || now.freeMemory < leastFree {
				return fmt.Errorf("since the run began, other work has changed how much room %s has", m.Name)
			}
			if i == 0 {
				fit.cpu, fit.memory = now.freeCPU, now.freeMemory
			}
			fit.cpu, fit.memory = min(fit.cpu, now.freeCPU), min(fit.memory, now.freeMemory)
		}
		l.found = append(l.found, now)
		maps.Copy(fit.taken, now.ports)
		datacenter := l.needs.ClientDatacenters()[i]
		fit.datacenters[datacenter] = append(fit.datacenters[datacenter], m.Datacenter)
	}
	return nil
}

// configure restarts the agents that need other settings, and returns the heartbeats that then apply.
func (l *Lease) configure(ctx context.Context) (cluster.Heartbeats, error) {
	c := l.cluster
	heartbeats, grace := c.heartbeats, ""
	if patient := heartbeats.Longest() >= history.Patient; l.needs.PatientServers && !patient {
		heartbeats.Grace = history.Patient
	} else if !l.needs.PatientServers && l.needs.Faults() && patient {
		heartbeats = cluster.Heartbeats{TTL: cluster.StockTimer, Grace: cluster.StockTimer}
	}
	if heartbeats != c.heartbeats {
		grace = fmt.Sprintf("server {\n  min_heartbeat_ttl = %q\n  heartbeat_grace = %q\n}\n", heartbeats.TTL, heartbeats.Grace)
	}

	settings := map[*member][]string{}
	for i, m := range c.servers {
		settings[m] = []string{grace, l.needs.Config[fmt.Sprint("s", i+1)]}
	}
	for i, m := range l.nodes {
		settings[m] = []string{l.needs.Config[fmt.Sprint("c", i+1)]}
	}
	for m, files := range settings {
		if settings[m] = slices.DeleteFunc(files, func(hcl string) bool { return hcl == "" }); len(settings[m]) == 0 {
			delete(settings, m)
		}
	}
	if len(settings) == 0 {
		return heartbeats, nil
	}
	if err := cluster.Each(slices.Collect(maps.Keys(settings)), func(m *member) error { return m.host().Configure(settings[m]) }); err != nil {
		return heartbeats, err
	}
	return heartbeats, c.awaitSteady(ctx, c.clients)
}

// Describe tells a history of the lease's agents.
func (l *Lease) Describe(header *history.Header) {
	header.Witnessed, header.StartLag = l.cluster.provisioned(), l.cluster.startLag
	for _, m := range l.cluster.servers {
		header.Hosts = append(header.Hosts, history.Host{Name: m.Name, Server: true})
	}
	for i, m := range l.nodes {
		header.Hosts = append(header.Hosts, history.Host{Name: m.Name, Shared: len(l.found[i].live) > 0})
	}
}

// returnTimeout bounds a clean-up, which goes on after Ctrl-C.
const returnTimeout = 5 * time.Minute

// Return leaves the cluster as the lease found it.
func (l *Lease) Return() (err error) {
	c := l.cluster
	var broken error
	defer func() { c.turns.give(l.held, broken) }()
	if l.ticket == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), returnTimeout)
	defer cancel()
	if c.provisioned() {
		broken = l.restoreHosts(ctx)
	}
	if broken != nil {
		return fmt.Errorf("%w; the next run on this inventory clears up", broken)
	}
	if !c.provisioned() {
		l.ticket.Eligible = l.Fit.disturbedNodes()
	}
	if err := c.undo(ctx, l.ticket, c.options.Keep); err != nil {
		if l.needs.Disruptive() {
			broken = err
		}
		return errors.Join(err, fmt.Errorf("jobs whose names begin with %s may be left", l.ticket.Prefix))
	}
	return nil
}

func (l *Lease) restoreHosts(ctx context.Context) error {
	c := l.cluster
	// A host that has not noticed the loss of a connection holds on to it until the lease is up.
	if err := cluster.PollFor(ctx, host.Lease+time.Minute, "the hosts", c.connect); err != nil {
		return err
	}
	// An agent that ended by itself has to be started too.
	err := cluster.Each(slices.Concat(c.servers, l.nodes), func(m *member) error {
		if err := m.host().Restore(); err != nil {
			return err
		}
		if !m.Server && l.needs.Partitions {
			cluster.Redial(ctx, m.host())
		}
		_, err := m.host().StartAgent(ctx, "", nil)
		return err
	})
	if err != nil {
		return err
	}
	return c.awaitSteady(ctx, l.held)
}
