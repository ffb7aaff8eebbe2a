package recorder

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"
)

// commitTimeout bounds the wait for a server that a fault keeps from answering.
const commitTimeout = 500 * time.Millisecond

// listPaths has, for each topic, a query that blocks on the table that its events come from.
var listPaths = map[api.Topic]string{
	api.TopicAllocation: "/v1/allocations", api.TopicDeployment: "/v1/deployments", api.TopicEvaluation: "/v1/evaluations",
	api.TopicJob: "/v1/jobs", api.TopicNode: "/v1/nodes",
}

// published is a change that a server has sent an event of.
type published struct {
	server *api.Client
	topic  api.Topic
	index  uint64
}

// AwaitCommit waits until the leader's state has the latest change in the history. Nomad publishes an event a moment before
// it commits the change, so a command that follows at once could be refused for a state that is already over.
func (r *Recorder) AwaitCommit(ctx context.Context) {
	m := r.merger()
	change := m.latest.Swap(nil)
	if change == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	query := &api.QueryOptions{Namespace: m.scope.Namespace, WaitIndex: change.index - 1, PerPage: 1}
	// If the server cannot be asked, the command will find that out for itself.
	_, _ = change.server.Raw().Query(listPaths[change.topic], new([]struct{}), query.WithContext(ctx))
}
