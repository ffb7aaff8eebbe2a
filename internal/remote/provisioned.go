package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// maxSkew is how far clocks may differ and still be taken to agree.
const maxSkew = 2 * time.Second

// provisioned is an inventory's cluster, whose hosts we reach by SSH.
type provisioned struct {
	*Cluster
	access     inventory.API
	hosts      []*member
	heartbeats cluster.Heartbeats
	skew       time.Duration
	connecting sync.Mutex
}

// Provisioned returns the target that an inventory file describes.
func Provisioned(file string, o target.Options) (target.Target, error) {
	inv, err := inventory.Load(file)
	if err != nil {
		return nil, err
	}
	o.Disrupt = true
	c := &provisioned{Cluster: &Cluster{options: o, settings: fields, namespace: api.DefaultNamespace}, access: inv.API}
	c.killTasks = c.killOnHosts
	for _, spec := range inv.Hosts {
		c.hosts = append(c.hosts, &member{spec: spec, Member: cluster.Member{Server: spec.Role == inventory.Server, ConfigDir: spec.Agent.ConfigDir, ForeignConfig: true}})
	}
	return c, nil
}

func (*provisioned) Kind() verdict.Target { return verdict.Provisioned }
func (*provisioned) Plain(cluster.Needs) (cluster.Needs, bool) {
	return cluster.Needs{Disturbs: true}, true
}

func (c *provisioned) Open(ctx context.Context) ([]release.Binary, string, error) {
	if err := c.setUp(ctx); err != nil {
		return nil, "", err
	}
	notes := []string{fmt.Sprintf("Its servers miss a silent client within %s.", c.heartbeats.Longest())}
	if c.skew > maxSkew {
		notes = append(notes, fmt.Sprintf("Its hosts' clocks differ by %s.", c.skew.Round(time.Second)))
	}
	binaries, err := c.confirmRelease()
	return binaries, c.summary(notes...), err
}

func (c *provisioned) Lacks(_ release.Binary, needs cluster.Needs) string {
	switch reason := needsNewCluster(needs); {
	case reason != "":
		return reason
	case needs.FullDisks:
		return host.ErrSharedDisk.Error()
	case needs.Clocks && c.skew > maxSkew:
		return fmt.Sprintf("the hosts' clocks differ by %s", c.skew.Round(time.Second))
	}
	return c.lacks(needs)
}

func (c *provisioned) Admit(ctx context.Context, _ release.Binary, needs cluster.Needs, _ time.Duration) (target.Slot, error) {
	l, err := c.lease(ctx, needs)
	return provisionedSlot{l, c}, err
}

func (c *provisioned) Close() (string, error) {
	note, err := c.Cluster.Close()
	for _, m := range c.hosts {
		if h := m.host(); h != nil {
			err = errors.Join(err, h.Close())
		}
	}
	return note, err
}

// setUp connects to the hosts and the API, cleans up after any run that was killed, and surveys the clients.
func (c *provisioned) setUp(ctx context.Context) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	config := api.Config{Address: c.access.Address, SecretID: c.access.Token, TLSConfig: &api.TLSConfig{
		CACert: c.access.CACert, ClientCert: c.access.ClientCert, ClientKey: c.access.ClientKey,
		TLSServerName: c.access.TLSServerName,
	}}
	tickets, err := c.staleTickets()
	if err != nil {
		return err
	}
	reach := func(ctx context.Context) error {
		servers, err := c.reach(ctx, config, c.hosts[0].host().DialViaBastion)
		if err != nil {
			return err
		}
		return c.checkHosts(ctx, config, servers)
	}
	if len(tickets) == 0 {
		err = reach(ctx)
	} else {
		// The servers may have just been restarted, and know neither a leader nor the token yet.
		err = cluster.PollFor(ctx, 30*time.Second, "the cluster to recover from a run that was killed", reach)
	}
	if err != nil {
		return err
	}
	clients := slices.DeleteFunc(slices.Clone(c.hosts), func(m *member) bool { return m.Server })
	for _, stale := range tickets {
		if err := errors.Join(c.awaitSteady(ctx, clients), c.undo(ctx, stale, false)); err != nil {
			return fmt.Errorf("clearing up after an earlier run: %w", err)
		} else if err := c.removeTicket(ctx, stale); err != nil {
			return err
		}
	}
	return c.survey(ctx, clients)
}

func (t *ticket) path() string { return host.StateDir + "/ticket-" + t.Prefix }

func (c *provisioned) staleTickets() (tickets []*ticket, err error) {
	files, err := c.hosts[0].host().ReadFiles(host.StateDir, "ticket-*")
	for _, text := range files {
		// One that is not whole was never acted on.
		if t := new(ticket); json.Unmarshal(text, t) == nil && t.Prefix != "" {
			tickets = append(tickets, t)
		}
	}
	return tickets, err
}

func (c *provisioned) removeTicket(ctx context.Context, t *ticket) error {
	_, err := c.hosts[0].host().Run(ctx, `rm -f "$FILE"`, "FILE="+t.path())
	return err
}
