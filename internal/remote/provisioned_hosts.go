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
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// connect logs in to the hosts that have no live connection.
func (c *provisioned) connect(ctx context.Context) error {
	c.connecting.Lock()
	defer c.connecting.Unlock()
	disconnected := slices.DeleteFunc(slices.Clone(c.hosts), func(m *member) bool { return m.host() != nil && m.host().Err() == nil })
	err := cluster.Each(disconnected, func(m *member) error {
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
	// Check all hosts, since an earlier call may have logged in to some and then failed.
	first := c.hosts[0]
	for _, m := range c.hosts {
		if hash := cmp.Or(c.Nomad.SHA256, first.host().SHA256); m.host().SHA256 != hash {
			return fmt.Errorf("the hosts %s and %s run different binaries (sha256 %.12s and %.12s), and a verdict is about one", first.spec.Name, m.spec.Name, hash, m.host().SHA256)
		}
		for _, other := range c.hosts {
			m.host().ExemptSSH(other.host())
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

// checkHosts makes an API client for each host's agent, and checks the inventory against the cluster.
func (c *provisioned) checkHosts(ctx context.Context, config api.Config, servers []serfMember) error {
	c.servers = nil
	var skews []time.Duration
	for _, m := range c.hosts {
		self, err := c.dialAgent(ctx, m, config, servers[0].Tags.Region)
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
		skews = append(skews, skew)
	}
	if len(c.servers) < len(servers) {
		return fmt.Errorf("the cluster has %d servers and the inventory %d: a partition would leave the others in reach", len(servers), len(c.servers))
	}
	first := c.servers[0]
	c.api, c.Nomad.Path, c.Nomad.SHA256 = first.API, first.host().Program, first.host().SHA256
	c.skew = slices.Max(skews) - slices.Min(skews)
	return nil
}

func (c *provisioned) dialAgent(ctx context.Context, m *member, config api.Config, region string) (self agentSelf, err error) {
	where, _ := url.Parse(config.Address) // the inventory has checked it
	config.Address = where.Scheme + "://" + net.JoinHostPort(m.spec.Address, strconv.Itoa(host.HTTPPort))
	config.TLSConfig = config.TLSConfig.Copy()
	config.TLSConfig.TLSServerName = m.spec.Role + "." + region + ".nomad"
	// Tunnel through SSH, which works across any network and any partition that we inject.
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

// killOnHosts also reaches tasks that the servers have forgotten. It returns an error if it found any.
func (c *provisioned) killOnHosts(ctx context.Context, prefix string, allocs []history.Alloc) error {
	return cluster.Each(c.hosts, func(m *member) error {
		if m.Server {
			return nil
		}
		processes, err := m.host().Processes()
		var pids []string
		for _, p := range processes {
			if strings.HasPrefix(p.Env["NOMAD_JOB_NAME"], prefix) {
				pids = append(pids, fmt.Sprint(p.PID))
			}
		}
		if len(pids) == 0 {
			return cmp.Or(err, removeCpusets(ctx, m, allocs))
		}
		_, _ = m.host().Run(ctx, "kill -9 "+strings.Join(pids, " ")) // some may have just ended
		return fmt.Errorf("%s has %s", m.spec.Name, wording.Count(len(pids), "task"))
	})
}

// removeCpusets removes the cgroups that hold the reserved cores of ended allocations.
//
// Nomad leaves one behind if its agent restarts about when the task ends, and our clean-up restarts agents just then.
// On cgroup v1 the client then cannot shrink the parent's cpuset, and fails every later allocation.
func removeCpusets(ctx context.Context, m *member, allocs []history.Alloc) error {
	var ids []string
	for _, a := range allocs {
		if a.NodeID == m.NodeID && a.Ended() {
			ids = append(ids, a.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	const script = `for id in $IDS; do for dir in /sys/fs/cgroup/cpuset/nomad/reserve/"$id".*; do [ ! -d "$dir" ] || rmdir "$dir" || exit; done; done`
	_, err := m.host().Run(ctx, script, "IDS="+strings.Join(ids, " "))
	return err
}

// steadyTimeout allows for a client's back-off after a long partition.
const steadyTimeout = 3 * time.Minute

// awaitSteady waits until the cluster has fully recovered: the next scenario must be able to stop any one server, and
// to have a silent client detected in time.
func (c *provisioned) awaitSteady(ctx context.Context, clients []*member) error {
	if err := cluster.PollFor(ctx, steadyTimeout, "all the servers to follow a leader", c.serversSteady); err != nil {
		return err
	}
	// Until a client's first heartbeat, a new leader gives it five minutes.
	elected := time.Now()
	return cluster.Each(clients, func(m *member) error {
		return cluster.PollFor(ctx, steadyTimeout, m.spec.Name+" to be ready", func(ctx context.Context) error { return c.clientSteady(ctx, m, elected) })
	})
}

func (c *provisioned) serversSteady(ctx context.Context) error {
	return cluster.Each(c.servers, func(m *member) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		// This is not a stale query, so it only succeeds through a leader.
		var raft api.RaftConfiguration
		if err := get(ctx, m.API, "/v1/operator/raft/configuration", &raft); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if voters := slices.DeleteFunc(raft.Servers, func(s *api.RaftServer) bool { return !s.Voter }); len(voters) < len(c.servers) {
			return fmt.Errorf("only %d have a vote", len(voters))
		}
		return nil
	})
}

func (c *provisioned) clientSteady(ctx context.Context, m *member, since time.Time) error {
	var node history.Node
	if err := cmp.Or(cluster.PromptHeartbeat(ctx, m.API, since), c.get(ctx, "/v1/node/"+m.NodeID, &node)); err != nil {
		return err
	}
	if !node.Ready() {
		return errors.New("it is " + node.Status)
	}
	return nil
}
