package recorder

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// listing reads all that a server has. After an error it reads nothing more.
type listing struct {
	ctx    context.Context
	server *api.Client
	scope  Scope
	// stale has the server answer by itself, also with no leader.
	stale   bool
	records []history.Record
	err     error
}

// get returns the index of the table that it has read.
func (l *listing) get(namespace, path string, into any) uint64 {
	if l.err != nil {
		return 0
	}
	var meta *api.QueryMeta
	meta, l.err = l.server.Raw().Query(path, into, (&api.QueryOptions{Namespace: namespace, AllowStale: l.stale}).WithContext(l.ctx))
	return history.Value(meta).LastIndex
}

// listAtOneIndex returns an index whose state it has listed, or an error if the state changed on the way.
func (l *listing) listAtOneIndex() (uint64, error) {
	index := l.index()
	l.listNodes()
	l.listJobs()
	l.listServices()
	if after := l.index(); l.err == nil && after != index {
		return 0, errors.New("it keeps changing")
	}
	return index, l.err
}

// index is that of the latest change. The tables' indexes come with the snapshot, so it is at least
// that of the restore itself. Without that, a follower that has yet to restore could send older events.
func (l *listing) index() uint64 { return max(l.raft().Snapshot, l.tablesIndex()) }

type raftIndexes struct {
	Snapshot uint64 `json:"last_snapshot_index,string"`
	Applied  uint64 `json:"applied_index,string"`
}

func (l *listing) raft() raftIndexes {
	var self struct{ Stats struct{ Raft raftIndexes } }
	l.get("", "/v1/agent/self", &self)
	return self.Stats.Raft
}

func (l *listing) tablesIndex() (index uint64) {
	for _, table := range []string{"nodes", "jobs", "allocations", "evaluations", "deployments", "services"} {
		if table != "services" || l.hasServices() {
			index = max(index, l.get(l.scope.Namespace, "/v1/"+table, new([]struct{})))
		}
	}
	return index
}

// hasServices is false for a release that has no service catalogue.
func (l *listing) hasServices() bool {
	_, _, err := l.server.Services().List((&api.QueryOptions{AllowStale: true}).WithContext(l.ctx))
	return !HasStatus(err, http.StatusNotFound)
}

func (l *listing) listNodes() {
	var stubs []struct{ ID string }
	l.get("", "/v1/nodes", &stubs)
	for _, stub := range stubs {
		node := new(history.Node)
		l.get("", "/v1/node/"+stub.ID, node)
		l.records = append(l.records, history.Record{Node: node})
	}
}

// listJobs also lists their allocations, evaluations and deployments.
func (l *listing) listJobs() {
	var allocs []history.Record
	// An allocation may run a version that its job no longer keeps, or be of a job that was purged.
	gone := map[history.JobKey]bool{}
	var stubs []*api.AllocationListStub
	l.get(l.scope.Namespace, "/v1/allocations?task_states=false", &stubs)
	slices.SortStableFunc(stubs, func(a, b *api.AllocationListStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	for _, stub := range stubs {
		var text json.RawMessage
		var with struct{ Job *api.Job }
		alloc := new(history.Alloc)
		l.get(stub.Namespace, "/v1/allocation/"+stub.ID, &text)
		if l.err = cmp.Or(l.err, json.Unmarshal(text, alloc), json.Unmarshal(text, &with)); with.Job != nil {
			job := jobRecord(with.Job)
			alloc.Version, gone[alloc.Job()], l.records = &job.Job.JobVersion, true, append(l.records, job)
		}
		allocs = append(allocs, history.Record{Alloc: alloc})
	}

	var jobs []*api.JobListStub
	l.get(l.scope.Namespace, "/v1/jobs", &jobs)
	for _, stub := range jobs {
		job := new(api.Job)
		if l.get(history.Value(stub.JobSummary).Namespace, "/v1/job/"+url.PathEscape(stub.ID), job); l.err == nil {
			l.records = append(l.records, jobRecord(job))
			delete(gone, history.JobKey{Namespace: *job.Namespace, ID: stub.ID})
		}
	}
	for key := range gone {
		l.records = append(l.records, history.Record{Gone: &history.Gone{Kind: history.KindJob, ID: key.ID, Namespace: key.Namespace}})
	}
	l.records = append(l.records, allocs...)

	var evals []*history.Eval
	l.get(l.scope.Namespace, "/v1/evaluations", &evals)
	for _, eval := range evals {
		l.records = append(l.records, history.Record{Eval: eval})
	}
	var deployments []*history.Deployment
	l.get(l.scope.Namespace, "/v1/deployments", &deployments)
	// The last in a job's list counts as its latest.
	slices.SortStableFunc(deployments, func(a, b *history.Deployment) int {
		return cmp.Or(cmp.Compare(a.JobCreateIndex, b.JobCreateIndex), cmp.Compare(a.JobVersion, b.JobVersion), cmp.Compare(a.ModifyIndex, b.ModifyIndex))
	})
	for _, deployment := range deployments {
		l.records = append(l.records, history.Record{Deployment: deployment})
	}
}

func (l *listing) listServices() {
	var namespaces []api.ServiceRegistrationListStub
	if l.hasServices() {
		l.get(l.scope.Namespace, "/v1/services", &namespaces)
	}
	for _, namespace := range namespaces {
		for _, stub := range namespace.Services {
			var services []*history.Service
			l.get(namespace.Namespace, "/v1/service/"+url.PathEscape(stub.ServiceName), &services)
			for _, service := range services {
				l.records = append(l.records, history.Record{Service: service})
			}
		}
	}
}
