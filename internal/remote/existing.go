package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// maxSurveyed bounds the nodes of a large cluster that are looked at closely.
const maxSurveyed = 40

// existing is a user's own cluster, with API access only.
type existing struct{ *Cluster }

// Existing returns the target that NOMAD_ADDR and the like name.
func Existing(o target.Options) target.Target {
	c := existing{&Cluster{options: o, settings: variables, lowPriority: true}}
	c.killTasks = c.killThroughAPI
	return c
}

func (existing) Kind() verdict.Target                      { return verdict.Existing }
func (existing) Plain(cluster.Needs) (cluster.Needs, bool) { return cluster.Needs{}, true }

func (c existing) Open(ctx context.Context) ([]release.Binary, string, error) {
	candidates, err := c.candidates(ctx)
	if err == nil {
		err = c.survey(ctx, candidates)
	}
	if err != nil {
		return nil, "", err
	}
	binaries, err := c.confirmRelease()
	return binaries, c.summary(), err
}

// candidates connects to the API, and returns the nodes to survey.
func (c existing) candidates(ctx context.Context) ([]*member, error) {
	config, path := api.DefaultConfig(), c.options.Path
	tls := config.TLSConfig
	tls.CACert, tls.CAPath, tls.ClientCert, tls.ClientKey = path(tls.CACert), path(tls.CAPath), path(tls.ClientCert), path(tls.ClientKey)
	if c.namespace = cmp.Or(config.Namespace, api.DefaultNamespace); c.namespace == api.AllNamespacesNamespace {
		return nil, errors.New("NOMAD_NAMESPACE is *: name the one that our jobs may run in")
	}
	if _, err := c.reach(ctx, *config, new(net.Dialer).DialContext); err != nil {
		return nil, err
	}
	c.servers = []*member{{Member: cluster.Member{Name: "servers", Server: true, API: c.api}}}

	nodes, _, err := c.api.Nodes().List(reading(ctx))
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", c.denied(err, "node:read"))
	}
	var candidates []*member
	for _, node := range nodes {
		if node.Status != api.NodeStatusReady {
			continue // a cluster keeps its dead nodes for a day
		}
		// Known defects are matched by the servers' version, so the clients must run the same.
		if version, err := release.ParseVersion(node.Version); err != nil || version.Compare(c.Nomad.Version) != 0 {
			c.leftOut = append(c.leftOut, fmt.Sprintf("%s runs Nomad %s", node.Name, node.Version))
		} else if len(candidates) < maxSurveyed {
			candidates = append(candidates, &member{NodeID: node.ID})
		}
	}
	return candidates, nil
}

func (c existing) Lacks(_ release.Binary, needs cluster.Needs) string {
	switch reason := needsNewCluster(needs); {
	case reason != "":
		return reason
	case needs.ControlsHosts() || needs.Processes:
		return "it needs the hosts, and only the API is in reach"
	case needs.Scheduler:
		return "it would change the scheduler's settings for everybody"
	case !c.options.Disrupt && (needs.Disturbs || needs.Fills):
		return "it would disturb other work, which takes --allow-disruption or NOMAD_E2E_DISRUPT=1"
	}
	return c.lacks(needs)
}

func (c existing) killThroughAPI(ctx context.Context, _ string, allocs []history.Alloc) error {
	for _, a := range allocs {
		// One that was told to stop earlier is still in its shutdown delay.
		if !a.Wanted() && !a.Ended() {
			_ = c.kill(ctx, a) // it may have just ended
		}
	}
	return nil
}

func (c existing) Admit(ctx context.Context, _ release.Binary, needs cluster.Needs, _ time.Duration) (target.Slot, error) {
	l, err := c.lease(ctx, needs)
	return existingSlot{l}, err
}

type existingSlot struct{ *lease }

func (s existingSlot) Interference(ctx context.Context, log *history.Log) error {
	return cmp.Or(s.lease.Interference(ctx, log), checkStarts(log))
}

func (s existingSlot) Release(awaitSteps func()) error {
	return s.release(awaitSteps, func(ctx context.Context) error {
		s.ticket.Eligible = s.fit.disturbedNodes()
		return s.undo(ctx)
	})
}
