package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// ErrUnsteady means that the machine, and not an injected fault, kept a client from the servers.
var ErrUnsteady = errors.New("the machine is too busy or the agent hangs")

// watch aborts the run when the history has a gap, or a node goes down with no fault to explain it.
func (c *Cluster) watch(ctx context.Context, booted history.Time) {
	// A client can still be in TCP's back-off this long after a heal.
	backoff := c.heartbeats.Longest() + 15*time.Second
	for {
		var err error
		changed := c.Journal.View(func(l *history.Log) {
			err = l.Gap
			for _, series := range l.Nodes.All {
				node := series.Last()
				if node.Status != api.NodeStatusDown && node.Status != api.NodeStatusDisconnected {
					continue
				}
				missed := series.Since(l.End, func(n *history.Node) bool { return !n.Ready() })
				readySince := series.Since(missed-1, (*history.Node).Ready)
				// A returning client's registration can race its heartbeat, and put the old status back for a moment.
				if missed-readySince < cmp.Or(c.heartbeats.Grace, time.Second) {
					readySince = 0
				}
				explained := slices.ContainsFunc(l.Faults, func(o *history.FaultSpan) bool {
					// A client that has reconnected can still be hit by a broken connection between two servers.
					return o.To > missed-backoff && (o.To > readySince || l.TroublesServers(o)) && l.Affects(o, node.Name)
				})
				// A restored snapshot can hold a node as down, or take back its registration.
				explained = explained || l.ReplacedAt != 0 && l.ReplacedAt > missed-backoff
				if missed > booted && series.At(l.End) != nil && !explained {
					err = fmt.Errorf("%s missed its heartbeat with no fault injected: %w", node.Name, ErrUnsteady)
				}
			}
		})
		if err != nil {
			c.abort(err)
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
