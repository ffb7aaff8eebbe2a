package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/inventory"
)

// mostSkew is how far clocks may differ and still be taken to agree.
const mostSkew = 2 * time.Second

// Provisioned takes charge of an inventory's cluster, until Close.
func Provisioned(ctx context.Context, inv *inventory.Inventory, options Options) (*Cluster, error) {
	options.Disrupt = true
	c := &Cluster{options: options, settings: fields, namespace: api.DefaultNamespace}
	for _, spec := range inv.Hosts {
		c.hosts = append(c.hosts, &member{spec: spec, Member: cluster.Member{Server: spec.Role == inventory.Server, ConfigDir: spec.Agent.ConfigDir}})
	}
	if err := c.takeCharge(ctx, inv.API); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) takeCharge(ctx context.Context, access inventory.API) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	config := api.Config{Address: access.Address, SecretID: access.Token, TLSConfig: &api.TLSConfig{
		CACert: access.CACert, ClientCert: access.ClientCert, ClientKey: access.ClientKey, TLSServerName: access.TLSServerName,
	}}
	tickets, err := c.staleTickets()
	if err != nil {
		return err
	}
	reach := func(ctx context.Context) error {
		servers, err := c.reach(ctx, config, c.hosts[0].host().Approach)
		if err != nil {
			return err
		}
		return c.meet(ctx, config, servers)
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
		}
	}
	return c.survey(ctx, clients)
}

// connect logs in to the hosts that we do not have, at first or any more.
func (c *Cluster) connect(ctx context.Context) error {
	c.connecting.Lock()
	defer c.connecting.Unlock()
	lacking := slices.DeleteFunc(slices.Clone(c.hosts), func(m *member) bool { return m.host() != nil && m.host().Err() == nil })
	err := cluster.Each(lacking, func(m *member) error {
		h, err := host.Connect(ctx, m.spec)
		if err != nil {
			return err
		}
		if lost := m.conn.Swap(h); lost != nil {
			return lost.Close()
		}
		return nil
	})
	if err != nil {
		return err
	}
	// All are gone through, since an earlier call may have logged in to some and then failed.
	first := c.hosts[0]
	for _, m := range c.hosts {
		if hash := cmp.Or(c.Nomad.SHA256, first.host().SHA256); m.host().SHA256 != hash {
			return fmt.Errorf("the hosts %s and %s run different binaries (sha256 %.12s and %.12s), and a verdict is about one", first.spec.Name, m.spec.Name, hash, m.host().SHA256)
		}
		for _, other := range c.hosts {
			m.host().Spare(other.host())
		}
	}
	return nil
}

// agentSelf is what an agent says of itself.
type agentSelf struct {
	Config struct {
		DataDir string
		Server  struct {
			Enabled                         bool
			MinHeartbeatTTL, HeartbeatGrace time.Duration
		}
	}
	Member struct{ Name, Addr string }
	Stats  struct {
		Client struct {
			NodeID string `json:"node_id"`
		}
	}
}

// meet gives each host's agent a client of its own, and checks that the inventory is true.
func (c *Cluster) meet(ctx context.Context, config api.Config, servers []serfMember) error {
	c.servers = nil
	var earliest, latest time.Duration
	for i, m := range c.hosts {
		self, err := c.introduce(ctx, m, config, servers[0].Tags.Region)
		if err != nil {
			return fmt.Errorf("the host %s: %w", m.spec.Name, err)
		}
		if m.Server {
			if !slices.ContainsFunc(servers, func(s serfMember) bool { return s.Name == self.Member.Name && s.Addr == m.spec.Address }) {
				return fmt.Errorf("the host %s: the cluster at api.address has no live server %s with the address %s", m.spec.Name, self.Member.Name, m.spec.Address)
			}
			c.servers = append(c.servers, m)
			c.heartbeats.TTL = max(c.heartbeats.TTL, cmp.Or(self.Config.Server.MinHeartbeatTTL, cluster.StockTimer))
			c.heartbeats.Grace = max(c.heartbeats.Grace, cmp.Or(self.Config.Server.HeartbeatGrace, cluster.StockTimer))
		}
		skew, err := m.host().Skew()
		if err != nil {
			return err
		}
		if i == 0 {
			earliest, latest = skew, skew
		}
		earliest, latest = min(earliest, skew), max(latest, skew)
	}
	if len(c.servers) < len(servers) {
		return fmt.Errorf("the cluster has %d servers and the inventory %d: a partition would leave the others in reach", len(servers), len(c.servers))
	}
	first := c.servers[0]
	c.api, c.skew, c.Nomad.Path, c.Nomad.SHA256 = first.API, latest-earliest, first.host().Program, first.host().SHA256
	return nil
}

func (c *Cluster) introduce(ctx context.Context, m *member, config api.Config, region string) (self agentSelf, err error) {
	where, _ := url.Parse(config.Address) // the inventory has checked it
	config.Address = where.Scheme + "://" + net.JoinHostPort(m.spec.Address, strconv.Itoa(host.HTTPPort))
	config.TLSConfig = config.TLSConfig.Copy()
	config.TLSConfig.TLSServerName = m.spec.Role + "." + region + ".nomad"
	// Through SSH, an agent is in reach whatever lies between us, and whatever we cut.
	m.API, err = cluster.Dial(config, func(ctx context.Context, network, address string) (net.Conn, error) {
		return m.host().Dial(ctx, network, address)
	})
	if err != nil {
		return self, err
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	if err := get(ctx, m.API, "/v1/agent/self", &self); err != nil {
		return self, fmt.Errorf("asking its agent, as a %s: %w", m.spec.Role, c.denied(err, "the rights of a management token"))
	}
	if m.Server != self.Config.Server.Enabled {
		return self, fmt.Errorf("its agent is not a %s", m.spec.Role)
	}
	m.Name, m.DataDir = m.spec.Name, self.Config.DataDir
	if !m.Server {
		m.NodeID = self.Stats.Client.NodeID
	}
	return self, nil
}
