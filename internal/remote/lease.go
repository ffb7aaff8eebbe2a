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
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
)

// lease is a scenario's lock on some nodes. Each target embeds it in its [target.Slot].
type lease struct {
	cluster     *Cluster
	needs       cluster.Needs
	nodes, held []*member
	// broken is set if the clean-up failed, so that no more scenarios can run.
	broken error

	// These are complete once Prepare has returned. found is what was on each node at the start.
	fit    *Fit
	ticket *ticket
	loan   cluster.Loan
	found  []others
}

// lease waits for the nodes that a scenario needs. The caller must have checked Lacks.
func (c *Cluster) lease(ctx context.Context, needs cluster.Needs) (*lease, error) {
	nodes, held, err := c.locks.take(ctx, needs, c.clients)
	return &lease{fit: c.newFit(nodes), cluster: c, needs: needs, nodes: nodes, held: held}, err
}

func (l *lease) Fit() target.Fit { return l.fit }

func (l *lease) Cluster(journal *history.Journal, abort func(error)) (*cluster.Cluster, error) {
	return cluster.Borrow(l.loan, journal, abort), nil
}

func (l *lease) Prepare(ctx context.Context, header *history.Header) error {
	c := l.cluster
	if err := c.checkRelease(ctx); err != nil {
		return err
	}
	if err := l.measure(ctx); err != nil {
		return err
	}
	l.ticket = &ticket{Prefix: l.fit.prefix, Volumes: l.needs.Disruptive() && c.Nomad.Version.Has(release.DynamicHostVolumes)}
	l.loan = cluster.Loan{
		Nomad: c.Nomad, LateClients: l.needs.LateClients, HelpHeals: c.options.FastTimers,
		Scope: recorder.Scope{Namespace: c.namespace, JobPrefix: l.fit.prefix, NodeIDs: nodeIDs(l.nodes)},
	}
	header.StartLag, header.Heartbeat = c.startLag, l.loan.Heartbeats.Longest()
	for _, m := range c.servers {
		l.loan.Members, header.Hosts = append(l.loan.Members, m.Member), append(header.Hosts, history.Host{Name: m.Name, Server: true})
	}
	for i, m := range l.nodes {
		l.loan.Members, header.Hosts = append(l.loan.Members, m.Member), append(header.Hosts, history.Host{Name: m.Name, Shared: len(l.found[i].live) > 0})
	}
	return nil
}

// measure fits the scenario to the nodes as they are now.
func (l *lease) measure(ctx context.Context) error {
	fit := l.fit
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
			if slices.ContainsFunc(l.found, func(other others) bool { return !similarFreeMemory(other, now) }) || now.freeMemory < minFree {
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

// releaseTimeout bounds a clean-up, which goes on after Ctrl-C.
const releaseTimeout = 5 * time.Minute

// release gives the nodes back, after cleaning up if the scenario can have changed anything.
func (l *lease) release(awaitSteps func(), cleanUp func(context.Context) error) error {
	defer func() { l.cluster.locks.give(l.held, l.broken) }()
	if awaitSteps(); l.ticket == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	return cleanUp(ctx)
}

func (l *lease) undo(ctx context.Context) error {
	err := l.cluster.undo(ctx, l.ticket, l.cluster.options.Keep)
	if err == nil {
		return nil
	} else if l.needs.Disruptive() {
		l.broken = err
	}
	return errors.Join(err, fmt.Errorf("jobs whose names begin with %s may be left", l.ticket.Prefix))
}
