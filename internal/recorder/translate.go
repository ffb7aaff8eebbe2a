package recorder

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// translate turns an event into records by its payload. Type names the Raft message, and only identifies deletions.
func (m *merger) translate(ctx context.Context, server *api.Client, e event) []history.Record {
	gone := func(kind history.Kind) []history.Record {
		return []history.Record{{Gone: &history.Gone{Kind: kind, ID: e.Key, Namespace: e.Namespace}}}
	}
	switch p := e.Payload; {
	case p.Job != nil && p.Deleted:
		return gone(history.KindJob)
	case p.Job != nil:
		return []history.Record{jobRecord(p.Job)}
	case p.Allocation != nil:
		p.Allocation.Version = m.versionOf(ctx, server, p.Allocation)
		if history.Ask(m.journal, func(l *history.Log) bool { return l.Allocs.Get(p.Allocation.ID) != nil }) {
			p.Allocation.Metrics = history.Scores{}
		}
		return []history.Record{{Alloc: p.Allocation}}
	case p.Evaluation != nil:
		return []history.Record{{Eval: p.Evaluation}}
	case p.Deployment != nil:
		return []history.Record{{Deployment: p.Deployment}}
	case p.Node != nil && e.Type == "NodeDeregistration":
		return gone(history.KindNode)
	case p.Node != nil && m.nodeChanged(*p.Node):
		return []history.Record{{Node: p.Node}}
	case p.Service != nil && e.Type == "ServiceRegistration":
		return []history.Record{{Service: p.Service}}
	case p.Service != nil:
		return gone(history.KindService)
	case p.Volume != nil && e.Type == "HostVolumeDeleted":
		e.Key = p.Volume.ID // the event has no key of its own
		return gone(history.KindVolume)
	case p.Volume != nil:
		return []history.Record{{Volume: p.Volume}}
	}
	return nil
}

func jobRecord(job *api.Job) history.Record {
	return history.Record{Job: &history.Job{
		JobKey:     history.JobKey{Namespace: *job.Namespace, ID: *job.ID},
		JobVersion: history.JobVersion{CreateIndex: *job.CreateIndex, Version: *job.Version},
		Stop:       *job.Stop, Status: *job.Status, Stable: history.Value(job.Stable), JobModifyIndex: history.Value(job.JobModifyIndex), Spec: job,
	}}
}

// nodeChanged reports whether anything that we keep of a node has changed. The servers
// announce a disconnected node anew at every heartbeat that it misses.
func (m *merger) nodeChanged(node history.Node) bool {
	last := history.Ask(m.journal, func(l *history.Log) *history.Node { return l.Nodes.Get(node.ID).At(history.Forever) })
	if last == nil {
		return true
	} else if node.ModifyIndex < last.ModifyIndex {
		return false // from before the snapshot
	}
	node.ModifyIndex = last.ModifyIndex
	return !reflect.DeepEqual(node, *last)
}

// versionOf finds the job version of an allocation, which its events leave out.
func (m *merger) versionOf(ctx context.Context, server *api.Client, alloc *history.Alloc) *history.JobVersion {
	var before *history.Alloc
	var only *history.JobVersion
	m.journal.View(func(l *history.Log) {
		before = l.Allocs.Get(alloc.ID).Last()
		if job := l.Jobs.Get(alloc.Job()); job != nil && job.First().JobVersion == job.Last().JobVersion {
			only = &job.First().JobVersion
		}
	})
	// Only the scheduler changes the version, and not when it stops an allocation.
	if before != nil && before.Version != nil && (before.AllocModifyIndex == alloc.AllocModifyIndex || !alloc.Wanted()) {
		return before.Version
	}
	if only != nil {
		return only
	}

	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var now struct {
		EvalID string
		Job    *history.JobVersion
	}
	// A server sends an event a moment before its own reads show the change.
	options := &api.QueryOptions{Namespace: alloc.Namespace, AllowStale: true, WaitIndex: max(alloc.ModifyIndex, 1) - 1}
	_, err := server.Raw().Query("/v1/allocation/"+alloc.ID, &now, options.WithContext(ctx))
	if err != nil || now.EvalID != alloc.EvalID {
		return nil
	}
	return now.Job
}

// unannouncedPurges finds the purges among the records of one batch. Older releases
// send no event for one: a job is deregistered, yet not marked as stopped.
func (m *merger) unannouncedPurges(records []history.Record) []history.Record {
	var purges []history.Record
	m.journal.View(func(l *history.Log) {
		for _, r := range records {
			if r.Eval == nil || r.Eval.TriggeredBy != "job-deregister" || l.Evals.Get(r.Eval.ID) != nil {
				continue
			}
			key := r.Eval.Job()
			announced := slices.ContainsFunc(records, func(other history.Record) bool {
				return other.Job != nil && other.Job.JobKey == key || other.Gone != nil && other.Gone.ID == key.ID
			})
			if job := l.Jobs.Get(key).At(history.Forever); !announced && job != nil && !job.Stop {
				purges = append(purges, history.Record{Gone: &history.Gone{Kind: history.KindJob, ID: key.ID, Namespace: key.Namespace}})
			}
		}
	})
	return purges
}
