package recorder

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Scope is the part of a cluster that is recorded.
type Scope struct {
	Namespace string
	// With a JobPrefix, the cluster is shared with others, and only these jobs and nodes are recorded.
	JobPrefix string
	NodeIDs   []string
	// CSI is set if the cluster has the harness's plugin, whose volumes are then read too.
	CSI bool
}

// Shared reports whether there is more to the cluster than the scope.
func (s Scope) Shared() bool { return s.JobPrefix != "" }

func (s Scope) hasJob(id string) bool  { return strings.HasPrefix(id, s.JobPrefix) }
func (s Scope) hasNode(id string) bool { return !s.Shared() || slices.Contains(s.NodeIDs, id) }

// hostVolumeTopic tells a host volume's events from a CSI volume's, whose payload has the same name.
const hostVolumeTopic = "HostVolume"

func (s Scope) holds(e event) bool {
	switch p := e.Payload; {
	case p.Job != nil:
		return s.hasJob(history.Value(p.Job.ID))
	case p.Allocation != nil:
		return s.hasJob(p.Allocation.JobID)
	case p.Evaluation != nil:
		return s.hasJob(p.Evaluation.JobID)
	case p.Deployment != nil:
		return s.hasJob(p.Deployment.JobID)
	case p.Volume != nil:
		return e.Topic == hostVolumeTopic && s.hasNode(p.Volume.NodeID)
	case p.Service != nil:
		return s.hasJob(p.Service.JobID)
	}
	return e.Payload.Node != nil && s.hasNode(e.Payload.Node.ID)
}

// StreamPath is the event stream's path. On a shared cluster it lists topics, since "all" needs a management token.
func (s Scope) StreamPath() string {
	if !s.Shared() {
		return "/v1/event/stream"
	}
	return "/v1/event/stream?topic=Job&topic=Allocation&topic=Evaluation&topic=Deployment&topic=Node&topic=Service"
}

// Query returns options that list only our objects of a kind, to spare a large cluster. Old servers ignore a filter.
func (s Scope) Query(kind history.Kind) *api.QueryOptions {
	q := &api.QueryOptions{Namespace: s.Namespace}
	switch {
	case !s.Shared() || kind == "":
	case kind == history.KindJob:
		q.Prefix = s.JobPrefix
	case kind == history.KindNode:
		q.Filter = `ID == "` + strings.Join(s.NodeIDs, `" or ID == "`) + `"`
	default:
		q.Filter = fmt.Sprintf("JobID contains %q", s.JobPrefix)
	}
	return q
}

// snapshot records our nodes, which joined before the recording began, and finds the index to start the stream at.
func (m *merger) snapshot(ctx context.Context, server *api.Client) error {
	for kind, path := range map[history.Kind]string{history.KindJob: "/v1/jobs", history.KindNode: "/v1/nodes"} {
		meta, err := server.Raw().Query(path, new([]struct{}), m.scope.Query(kind).WithContext(ctx))
		if err != nil {
			return fmt.Errorf("listing %ss: %w", kind, err)
		}
		m.first = max(m.first, meta.LastIndex)
	}
	for _, id := range m.scope.NodeIDs {
		node := new(history.Node)
		if _, err := server.Raw().Query("/v1/node/"+id, node, new(api.QueryOptions).WithContext(ctx)); err == nil {
			m.journal.Add(history.Record{Node: node})
		} else if !HasStatus(err, http.StatusNotFound) { // one that has yet to join
			return fmt.Errorf("reading the node %s: %w", id, err)
		}
	}
	return nil
}
