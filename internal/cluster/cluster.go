// Package cluster runs Nomad agents on hosts.
package cluster

import (
	"context"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/go-multierror"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/csi"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Cluster is a set of agents that are being recorded.
type Cluster struct {
	// License is that of Nomad Enterprise, if the user has given one. It must not reach the results.
	License          string
	Servers, Clients []*Agent
	Journal          *history.Journal
	Recorder         *recorder.Recorder
	// Dir holds the files of local hosts.
	Dir string
	// Token is the management token of a local cluster with ACLs.
	Token string
	// Runtimes are those of a local cluster's clients.
	Runtimes runtimes.Set

	storage    *csi.Storage
	puller     runtimes.Puller
	heartbeats Heartbeats
	helpHeals  bool
	env        []string
	late       int
	scope      recorder.Scope
	network    *sandbox.Switch
	// abort ends the scenario, as when an agent exits by itself.
	abort       func(error)
	lastFaultID atomic.Int64

	// counted is the binary whose coverage is collected, if any. unflushed is how many of its agent processes have not written their counters.
	counted   release.Binary
	unflushed atomic.Int64
}

func (c *Cluster) add(m Member, binary release.Binary) *Agent {
	a := &Agent{Member: m, Cluster: c, binary: binary}
	a.ctx, a.cancel = context.WithCancel(context.Background())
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
func (c *Cluster) Agent(name string) *Agent {
	if node := history.Ask(c.Journal, func(l *history.Log) *history.Node { return l.Nodes.Get(name).Last() }); node != nil {
		name = node.Name
	}
	for _, a := range c.Agents() {
		if a.Name == name {
			return a
		}
	}
	return nil
}

// Gateway is the address at which the hosts of a local cluster reach the harness.
func (c *Cluster) Gateway() net.IP { return c.network.IP() }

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

// StopRecording stops the recorder, so that what Close does is not in the history.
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
	if c.storage != nil {
		c.storage.Close()
	}
	if c.network != nil {
		errs = multierror.Append(errs, c.network.Close())
	}
	return errs.ErrorOrNil()
}
