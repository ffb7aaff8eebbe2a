package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// provisionedSlot is a lease with SSH access to the hosts.
type provisionedSlot struct {
	*lease
	target *provisioned
}

// Prepare also configures the agents for the scenario.
func (l provisionedSlot) Prepare(ctx context.Context, header *history.Header) (err error) {
	c := l.target
	for _, prepare := range []func(context.Context) error{c.connect, func(ctx context.Context) error { return l.lease.Prepare(ctx, header) }, l.saveTicket} {
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	for i, m := range slices.Concat(c.servers, l.nodes) {
		l.loan.Members[i].Host = m.host()
	}
	if l.loan.Heartbeats, err = l.configure(ctx); err != nil {
		return err
	}
	header.Witnessed, header.Heartbeat = true, l.loan.Heartbeats.Longest()
	return cluster.Each(l.nodes[len(l.nodes)-l.needs.LateClients:], func(m *member) error {
		if err := m.host().StopAgent(); err != nil {
			return err
		}
		_, _, err := c.api.Nodes().Purge(m.NodeID, reading(ctx))
		return err
	})
}

// saveTicket stores what the scenario may change on the first host, so that the next run can undo it after a kill.
func (l provisionedSlot) saveTicket(ctx context.Context) (err error) {
	c, t := l.target, l.ticket
	if l.needs.Disruptive() {
		scheduler, _, err := c.api.Operator().SchedulerGetConfiguration(reading(ctx))
		if err != nil {
			return err
		}
		t.Eligible, t.Preemption = nodeIDs(l.held), &scheduler.SchedulerConfig.PreemptionConfig
	}
	if len(l.needs.Config) > 0 && c.Nomad.Version.Has(release.NodePools) {
		if t.Pools, err = c.pools(ctx); err != nil {
			return err
		}
	}
	text, _ := json.Marshal(t) // of plain values, so it cannot fail
	_, err = c.hosts[0].host().Run(ctx, `printf %s "$TEXT" >"$FILE"`, "TEXT="+string(text), "FILE="+t.path())
	return err
}

// configure restarts the agents that need other settings, and returns the heartbeats that then apply.
func (l provisionedSlot) configure(ctx context.Context) (cluster.Heartbeats, error) {
	c := l.target
	heartbeats, grace := c.heartbeats, ""
	if long := heartbeats.Longest() >= history.LongHeartbeat; l.needs.PatientServers && !long {
		heartbeats.Grace = history.LongHeartbeat
	} else if !l.needs.PatientServers && l.needs.Faults() && long {
		heartbeats = cluster.Heartbeats{TTL: cluster.StockTimer, Grace: cluster.StockTimer}
	}
	if heartbeats != c.heartbeats {
		grace = fmt.Sprintf("server {\n  min_heartbeat_ttl = %q\n  heartbeat_grace = %q\n}\n", heartbeats.TTL, heartbeats.Grace)
	}

	settings := map[*member][]string{}
	add := func(m *member, hcl string) {
		if hcl != "" {
			settings[m] = append(settings[m], hcl)
		}
	}
	for i, m := range c.servers {
		add(m, grace)
		add(m, l.needs.Config[fmt.Sprint("s", i+1)])
	}
	for i, m := range l.nodes {
		add(m, l.needs.Config[fmt.Sprint("c", i+1)])
	}
	if len(settings) == 0 {
		return heartbeats, nil
	}
	if err := cluster.Each(slices.Collect(maps.Keys(settings)), func(m *member) error { return m.host().Configure(settings[m]) }); err != nil {
		return heartbeats, err
	}
	return heartbeats, c.awaitSteady(ctx, c.clients)
}

func (l provisionedSlot) Release(awaitSteps func()) error {
	return l.release(awaitSteps, func(ctx context.Context) error {
		if l.broken = l.restoreHosts(ctx); l.broken != nil {
			return fmt.Errorf("%w; the next run on this inventory clears up", l.broken)
		} else if err := l.undo(ctx); err != nil {
			return err
		}
		return l.target.removeTicket(ctx, l.ticket)
	})
}

func (l provisionedSlot) restoreHosts(ctx context.Context) error {
	c := l.target
	// A host that has not noticed a lost connection refuses a new one until the lease expires.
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
