package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// steadyTimeout allows for a client's back-off after a long partition.
const steadyTimeout = 3 * time.Minute

const askTimeout = 2 * time.Second

// awaitSteady waits until a provisioned cluster is as good as new: a scenario
// must be able to take any one server away, and to have a client missed in time.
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
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		// Not being stale, this goes by way of the leader.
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
