package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
)

// SteadyServer returns the first of the servers that are in touch with the most others.
func (c *Cluster) SteadyServer() *Agent { return c.steadiest(c.Servers) }

// Follower returns the steadiest server but the leader.
func (c *Cluster) Follower(leader *Agent) (*Agent, error) {
	if len(c.Servers) == 1 {
		return nil, errors.New("the cluster has one server, and so no follower")
	}
	return c.steadiest(slices.DeleteFunc(slices.Clone(c.Servers), func(a *Agent) bool { return a == leader })), nil
}

func (c *Cluster) steadiest(servers []*Agent) *Agent {
	return history.Ask(c.Journal, func(l *history.Log) *Agent {
		faults := l.OpenFaults()
		return slices.MaxFunc(servers, func(a, b *Agent) int {
			return l.Reach(a.Name, faults, history.Fault.Splits) - l.Reach(b.Name, faults, history.Fault.Splits)
		})
	})
}

// API returns a client of SteadyServer.
func (c *Cluster) API() *api.Client { return c.SteadyServer().API }

// HasQuorum reports whether the faults in force let the servers have a leader.
func (c *Cluster) HasQuorum() bool {
	return history.Ask(c.Journal, func(l *history.Log) bool { return l.HasQuorum(l.OpenFaults()) })
}

// Leader returns the leader. It must reach a majority, and all the servers that reach it must agree.
func (c *Cluster) Leader(ctx context.Context) (*Agent, error) {
	faults := c.OpenFaults()
	header := history.Ask(c.Journal, func(l *history.Log) *history.Header { return &l.Header })
	var leader *Agent
	follows := map[*Agent]string{}
	for _, server := range c.Servers {
		if 2*header.Reach(server.Name, faults, history.Fault.Cuts) <= len(c.Servers) {
			continue
		}
		var address string
		if err := server.query(ctx, "/v1/status/leader?stale", &address); err != nil {
			return nil, err
		}
		if follows[server] = address; server.hasRPCAddress(address) {
			leader = server
		}
	}
	if leader == nil {
		return nil, errors.New("no server that is in touch with a majority leads")
	}
	for server, address := range follows {
		split := slices.ContainsFunc(faults, func(f *history.FaultSpan) bool { return f.Splits(server.Name, leader.Name) })
		if !split && !leader.hasRPCAddress(address) {
			return nil, fmt.Errorf("%s takes %q for the leader", server.Name, address)
		}
	}
	// A leader answers this only once it has established leadership.
	err := leader.query(ctx, "/v1/node/00000000-0000-0000-0000-000000000000/allocations", new([]struct{}))
	if c.Token != "" && recorder.IsDenial(err) {
		err = leader.bootstrapACL(ctx)
	}
	return leader, err
}

// AwaitLeader returns the leader, once there is one.
func (c *Cluster) AwaitLeader(ctx context.Context) (leader *Agent, err error) {
	err = Poll(ctx, "a leader", func(ctx context.Context) (err error) {
		leader, err = c.Leader(ctx)
		return err
	})
	return leader, err
}

// hasRPCAddress reports whether address is the server's. With API access only, one Agent represents all servers.
func (a *Agent) hasRPCAddress(address string) bool {
	ip, _, _ := net.SplitHostPort(address)
	return ip != "" && (a.Host == nil || a.Host.IP().String() == ip)
}

// HasVote returns an error unless a server is a voter in the Raft configuration that it has itself.
func (a *Agent) HasVote(ctx context.Context) error {
	var self struct {
		Member struct{ Tags struct{ ID string } }
	}
	var raft api.RaftConfiguration
	if err := cmp.Or(a.query(ctx, "/v1/agent/self", &self), a.query(ctx, "/v1/operator/raft/configuration?stale", &raft)); err != nil {
		return err
	}
	// By its ID, since a wiped server's address is in the configuration under its old one too.
	if !slices.ContainsFunc(raft.Servers, func(s *api.RaftServer) bool { return s.Voter && s.ID == self.Member.Tags.ID }) {
		return errors.New(a.Name + " has no vote")
	}
	return nil
}
