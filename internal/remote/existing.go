package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// mostSurveyed bounds the nodes of a large cluster that are looked at closely.
const mostSurveyed = 40

// Existing surveys a cluster of which we have only the API.
func Existing(ctx context.Context, config api.Config, options Options) (*Cluster, error) {
	c := &Cluster{options: options, settings: variables, namespace: cmp.Or(config.Namespace, api.DefaultNamespace)}
	if c.namespace == api.AllNamespacesNamespace {
		return nil, errors.New("NOMAD_NAMESPACE is *: name the one that our jobs may run in")
	}
	if _, err := c.reach(ctx, config, new(net.Dialer).DialContext); err != nil {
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
		// What is listed as a known defect goes by the servers' version.
		if version, err := release.ParseVersion(node.Version); err != nil || version.Compare(c.Nomad.Version) != 0 {
			c.leftOut = append(c.leftOut, fmt.Sprintf("%s runs Nomad %s", node.Name, node.Version))
		} else if len(candidates) < mostSurveyed {
			candidates = append(candidates, &member{Member: cluster.Member{NodeID: node.ID}})
		}
	}
	return c, c.survey(ctx, candidates)
}
