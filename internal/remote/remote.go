// Package remote lends scenarios the nodes of a cluster that stands already,
// provisioned or somebody's own, and leaves it as it was.
package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Options is what the user allows and wants.
type Options struct {
	// Disrupt allows on an existing cluster what a provisioned one always does.
	Disrupt   bool
	HelpHeals bool
	// Keep leaves our jobs and volumes in place.
	Keep bool
}

// Cluster is a cluster that outlasts the run.
type Cluster struct {
	// Nomad has no hash where only the API is in reach.
	Nomad release.Binary

	options   Options
	settings  settings
	api       *api.Client
	namespace string
	region    string

	// hosts is empty where only the API is in reach. One server then stands for all.
	hosts, servers []*member
	serverCount    int
	// clients are those that scenarios may get, best first.
	clients []*member
	leftOut []string

	heartbeats      cluster.Heartbeats
	skew, startLag  time.Duration
	plain, isolated Runtime
	turns           turns
	connecting      sync.Mutex
}

// member is an agent of the cluster.
type member struct {
	cluster.Member
	spec inventory.Host
	conn atomic.Pointer[host.SSH]

	// These are of a client, as the survey found it.
	node *history.Node
	// addresses counts those of its default network.
	addresses int
	others    others
	// mounts says that a task with a root of its own has found the host volumes as it should.
	mounts bool
}

func (m *member) host() *host.SSH { return m.conn.Load() }

func (c *Cluster) provisioned() bool { return len(c.hosts) > 0 }

// Close gives the hosts up.
func (c *Cluster) Close() (err error) {
	for _, m := range c.hosts {
		if h := m.host(); h != nil {
			err = errors.Join(err, h.Close())
		}
	}
	return err
}

// String says what the survey found.
func (c *Cluster) String() string {
	var nodes []string
	for _, m := range c.clients {
		nodes = append(nodes, fmt.Sprintf("%s (%s)", m.Name, m.Datacenter))
	}
	slices.Sort(nodes)
	lines := []string{fmt.Sprintf("The cluster has %s; tasks run with %s on %s.", wording.Count(c.serverCount, "server"), c.plain.Driver, strings.Join(nodes, ", "))}
	if c.provisioned() {
		lines = append(lines, fmt.Sprintf("Its servers miss a silent client within %s.", c.heartbeats.Longest()))
	}
	if c.skew > mostSkew {
		lines = append(lines, fmt.Sprintf("Its hosts' clocks differ by %s.", c.skew.Round(time.Second)))
	}
	if n := len(c.leftOut); n > 0 {
		lines = append(lines, "Left out: "+strings.Join(c.leftOut[:min(n, 5)], "; ")+wording.Either(n > 5, "; and more", "")+".")
	}
	return strings.Join(lines, "\n")
}

func (c *Cluster) get(ctx context.Context, path string, into any) error {
	return get(ctx, c.api, path, into)
}

func get(ctx context.Context, client *api.Client, path string, into any) error {
	_, err := client.Raw().Query(path, into, reading(ctx))
	return err
}

func reading(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }
func writing(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }
