// Package remote has the targets whose cluster is there before the run: an inventory's, and somebody's
// existing one. It lends scenarios their nodes, and leaves the cluster as it was.
package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/inventory"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Cluster is what the two targets share: a cluster that outlasts the run, as its API shows it.
type Cluster struct {
	// Nomad has no hash on a cluster with API access only.
	Nomad release.Binary

	options   target.Options
	settings  settings
	api       *api.Client
	namespace string
	region    string
	hasACLs   bool

	// With API access only, servers has one entry that represents them all.
	servers     []*member
	serverCount int
	// clients are those that scenarios may get, best first.
	clients []*member
	leftOut []string

	startLag        time.Duration
	plain, isolated Runtime
	locks           nodeLocks
	// lowPriority keeps our jobs from evicting anybody's.
	lowPriority bool
	// killTasks kills the tasks of our stopped jobs, whose allocations are allocs. It may return an error while anything of them remains.
	killTasks func(ctx context.Context, prefix string, allocs []history.Alloc) error
}

// member is an agent of the cluster.
type member struct {
	cluster.Member
	NodeID string
	spec   inventory.Host
	conn   atomic.Pointer[host.SSH]

	// These are of a client, as the survey found it.
	node *history.Node
	// addresses counts those of its default network.
	addresses int
	others    others
	// mounts is set if an isolated probe task could use the host volumes.
	mounts bool
}

func (m *member) host() *host.SSH { return m.conn.Load() }

func (c *Cluster) Download(ctx context.Context, name string) (release.Binary, error) {
	return release.Get(ctx, c.options.Source, name)
}

func (*Cluster) RunsAlone(needs cluster.Needs) bool { return needs.Disruptive() }

// confirmRelease returns the cluster's binary, and an error if the user has named another.
func (c *Cluster) confirmRelease() ([]release.Binary, error) {
	name, have := c.options.Releases[0], c.Nomad
	want, err := have, error(nil)
	switch {
	case !c.options.ReleaseChosen:
	case release.IsVersion(name):
		want.Version, err = release.ParseVersion(name)
	case have.SHA256 != "":
		want.SHA256, err = release.Hash(c.options.Path(name)) // it need not run on this machine
	default:
		want, err = c.options.Resolve(name)
		want.SHA256 = ""
	}
	if err == nil && (want.Version.Compare(have.Version) != 0 || want.SHA256 != have.SHA256) {
		err = fmt.Errorf("the release to test is %s, but the cluster runs %s: leave it out, or install it there", name, have)
	}
	return []release.Binary{have}, err
}

// summary describes what the survey found, followed by more.
func (c *Cluster) summary(more ...string) string {
	var nodes []string
	for _, m := range c.clients {
		nodes = append(nodes, fmt.Sprintf("%s (%s)", m.Name, m.Datacenter))
	}
	slices.Sort(nodes)
	lines := append([]string{fmt.Sprintf("The cluster has %s; tasks run with %s on %s.", wording.Count(c.serverCount, "server"), c.plain.Driver, strings.Join(nodes, ", "))}, more...)
	if n := len(c.leftOut); n > 0 {
		lines = append(lines, "Left out: "+strings.Join(c.leftOut[:min(n, 5)], "; ")+wording.Either(n > 5, "; and more", "")+".")
	}
	return strings.Join(lines, "\n")
}

func (c *Cluster) Close() (string, error) {
	switch {
	case c.options.Keep:
		return "Our jobs are left on the cluster. Their names begin with e2e-.", nil
	case !c.Nomad.Version.Has(release.SafePurge):
		return "Our jobs are stopped, and left to the garbage collector: on this release a purge can crash a client.", nil
	}
	return "", nil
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
