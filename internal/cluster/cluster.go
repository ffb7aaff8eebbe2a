// Package cluster runs Nomad agents on hosts, and injects faults into them.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/go-multierror"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Cluster is a set of agents whose doings are being recorded.
type Cluster struct {
	Servers, Clients []*Agent
	Journal          *history.Journal
	Recorder         *recorder.Recorder
	// Dir holds the files of local hosts.
	Dir string

	heartbeats Heartbeats
	helpHeals  bool
	late       int
	scope      recorder.Scope
	network    *sandbox.Switch
	// abort is told of what nobody asked for and no scenario can go on after.
	abort  func(error)
	faults atomic.Int64
}

func (c *Cluster) add(m Member, binary release.Binary) *Agent {
	a := &Agent{Member: m, cluster: c, binary: binary}
	a.attended, a.abandon = context.WithCancel(context.Background())
	if a.Server {
		c.Servers = append(c.Servers, a)
	} else {
		c.Clients = append(c.Clients, a)
	}
	return a
}

// Agents returns the servers, then the clients.
func (c *Cluster) Agents() []*Agent { return slices.Concat(c.Servers, c.Clients) }

// Agent returns the agent with that name or node ID, or nil.
func (c *Cluster) Agent(nameOrID string) *Agent {
	for _, a := range c.Agents() {
		if a.Name == nameOrID || a.NodeID != "" && a.NodeID == nameOrID {
			return a
		}
	}
	return nil
}

// Faulty says whether a fault on the agent's own host is in force.
func (a *Agent) Faulty() bool {
	return history.Ask(a.cluster.Journal, func(l *history.Log) bool {
		return slices.ContainsFunc(l.Faults, func(o *history.Outage) bool { return o.Host == a.Name && o.To == history.Forever })
	})
}

// SteadyServer returns a server that is not under a fault, if there is one.
func (c *Cluster) SteadyServer() *Agent {
	return c.Servers[max(0, slices.IndexFunc(c.Servers, func(a *Agent) bool { return !a.Faulty() }))]
}

// API speaks to a steady server.
func (c *Cluster) API() *api.Client { return c.SteadyServer().API }

// Leader returns the leader that the servers free of faults agree on, which is one of them.
func (c *Cluster) Leader(ctx context.Context) (*Agent, error) {
	var leader *Agent
	for _, server := range c.Servers {
		if server.Faulty() {
			continue
		}
		var address string
		if err := server.query(ctx, "/v1/status/leader?stale", &address); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(c.Servers, func(a *Agent) bool { return a.speaksFor(address) })
		if i < 0 || c.Servers[i].Faulty() || leader != nil && leader != c.Servers[i] {
			return nil, fmt.Errorf("%s takes %q for the leader", server.Name, address)
		}
		leader = c.Servers[i]
	}
	if leader == nil {
		return nil, errors.New("every server is under a fault")
	}
	// A leader answers this only once it has taken up its duties.
	return leader, leader.query(ctx, "/v1/node/00000000-0000-0000-0000-000000000000/allocations", new([]struct{}))
}

// TaskLog reads a file in an allocation's log folder, through a server.
func (c *Cluster) TaskLog(ctx context.Context, allocID, name string) ([]byte, error) {
	// AllocFS would dial the client afresh each time, and soon reach its limit of connections.
	query := &api.QueryOptions{Params: map[string]string{"path": "alloc/logs/" + name}}
	file, err := c.API().Raw().Response("/v1/client/fs/cat/"+allocID, query.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// speaksFor says whether a server has an RPC address. Where only the API is in reach, one stands for all.
func (a *Agent) speaksFor(address string) bool {
	ip, _, _ := net.SplitHostPort(address)
	return ip != "" && (a.Host == nil || a.Host.IP().String() == ip)
}

// StopRecording ends the history's part, so that what Close does is not in it.
func (c *Cluster) StopRecording() {
	for _, a := range c.Agents() {
		a.log.flush()
	}
	if c.Recorder != nil {
		c.Recorder.Stop()
	}
}

// Close ends the agents and tasks of a local cluster, and removes its hosts but not their files.
func (c *Cluster) Close() error {
	var group multierror.Group
	for _, a := range c.Agents() {
		group.Go(a.close)
	}
	errs := group.Wait()
	if c.network != nil {
		errs = multierror.Append(errs, c.network.Close())
	}
	return errs.ErrorOrNil()
}
