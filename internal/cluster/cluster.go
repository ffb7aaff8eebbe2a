// Package cluster runs Nomad agents on hosts, and injects faults into them.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-multierror"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Spec describes a cluster to make.
type Spec struct {
	Servers int
	// Datacenters has an entry for each client.
	Datacenters []string
	// LateClients is how many of the last clients wait for Join.
	LateClients int
	// Config is more HCL for some agents, by name. @DIR@ in it is an empty folder on the host.
	Config                     map[string]string
	Heartbeats                 Heartbeats
	ServerBinary, ClientBinary release.Binary
	// HelpHeals has a healed client reconnect at once, rather than sit out its back-off.
	HelpHeals bool
}

// Hosts names the cluster's hosts: s1.., then c1...
func (s Spec) Hosts() []history.Host {
	var hosts []history.Host
	for i := range s.Servers {
		hosts = append(hosts, history.Host{Name: fmt.Sprint("s", i+1), Server: true})
	}
	for i := range s.Datacenters {
		hosts = append(hosts, history.Host{Name: fmt.Sprint("c", i+1)})
	}
	return hosts
}

// Cluster is a set of agents whose doings are being recorded.
type Cluster struct {
	Servers, Clients []*Agent
	Journal          *history.Journal
	Recorder         *recorder.Recorder
	// Dir holds the hosts' files.
	Dir string

	spec    Spec
	network *sandbox.Switch
	// abort is told of what nobody asked for and no scenario can go on after.
	abort  func(error)
	faults atomic.Int64
}

// New makes the hosts of a cluster. Boot starts it, and Close is due either way.
func New(box *sandbox.Sandbox, spec Spec, journal *history.Journal, abort func(error)) (*Cluster, error) {
	c := &Cluster{Journal: journal, spec: spec, abort: abort}
	var err error
	if c.Dir, err = os.MkdirTemp(box.Dir, ""); err != nil {
		return c, err
	}
	if c.network, err = box.NewSwitch(); err != nil {
		return c, err
	}
	for _, member := range spec.Hosts() {
		h, err := host.New(box, c.network, member.Name, filepath.Join(c.Dir, member.Name))
		if err != nil {
			return c, err
		}
		a := &Agent{Name: member.Name, Server: member.Server, Host: h, cluster: c}
		if a.Server {
			a.Datacenter, a.binary = "dc1", spec.ServerBinary
			c.Servers = append(c.Servers, a)
		} else {
			a.Datacenter, a.binary = spec.Datacenters[len(c.Clients)], spec.ClientBinary
			c.Clients = append(c.Clients, a)
		}
		if a.API, err = newAPIClient(h); err != nil {
			return c, err
		}
	}
	for _, a := range c.Agents() {
		if err := c.configure(a); err != nil {
			return c, err
		}
	}
	return c, nil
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

// API returns a client of a server that is not under a fault, if there is one.
func (c *Cluster) API() *api.Client {
	return c.Servers[max(0, slices.IndexFunc(c.Servers, func(a *Agent) bool { return !a.Faulty() }))].API
}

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
		i := slices.IndexFunc(c.Servers, func(a *Agent) bool { return address == fmt.Sprint(a.Host.IP, ":", rpcPort) })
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

// StopRecording ends the history's part, so that what Close does is not in it.
func (c *Cluster) StopRecording() {
	if c.Recorder != nil {
		c.Recorder.Stop()
	}
}

// Close ends every agent and task, and removes the hosts but not their files.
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

// each calls do for all the agents at once.
func each(agents []*Agent, do func(*Agent) error) error {
	errs := make([]error, len(agents))
	var running sync.WaitGroup
	for i, a := range agents {
		running.Go(func() { errs[i] = do(a) })
	}
	running.Wait()
	return cmp.Or(errs...)
}
