package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// edit changes a history's records.
type edit func([]history.Record) []history.Record

func each(change func(*history.Record)) edit {
	return func(records []history.Record) []history.Record {
		for i := range records {
			change(&records[i])
		}
		return records
	}
}

func without(drop func(history.Record) bool) edit {
	return func(records []history.Record) []history.Record { return slices.DeleteFunc(records, drop) }
}

// inEach changes a part of each record that has it.
func inEach[T any](part func(history.Record) *T, change func(*T)) edit {
	return each(func(r *history.Record) {
		if value := part(*r); value != nil {
			change(value)
		}
	})
}

func allocs(change func(*history.Alloc)) edit {
	return inEach(func(r history.Record) *history.Alloc { return r.Alloc }, change)
}

func evals(change func(*history.Eval)) edit {
	return inEach(func(r history.Record) *history.Eval { return r.Eval }, change)
}

func nodes(change func(*history.Node)) edit {
	return inEach(func(r history.Record) *history.Node { return r.Node }, change)
}

func jobs(change func(*api.Job)) edit {
	return inEach(func(r history.Record) *api.Job { return history.Value(r.Job).Spec }, change)
}

func groups(change func(*api.TaskGroup)) edit {
	return jobs(func(job *api.Job) { change(job.TaskGroups[0]) })
}

func volumes(change func(*api.VolumeRequest)) edit {
	return groups(func(g *api.TaskGroup) {
		for _, request := range g.Volumes {
			change(request)
		}
	})
}

func rollouts(change func(*history.Rollout)) edit {
	return each(func(r *history.Record) {
		for _, rollout := range history.Value(r.Deployment).TaskGroups {
			if rollout != nil {
				change(rollout)
			}
		}
	})
}

func checks(change func(*history.Breach)) edit {
	return each(func(r *history.Record) {
		for i := range history.Value(r.Checks).Broken {
			change(&r.Checks.Broken[i])
		}
	})
}

func clientStatus(was, is string) edit {
	return allocs(func(a *history.Alloc) { a.ClientStatus = strings.Replace(a.ClientStatus, was, is, 1) })
}

func nodeStatus(was, is string) edit {
	return nodes(func(n *history.Node) { n.Status = strings.Replace(n.Status, was, is, 1) })
}

func triggeredBy(what string) edit { return evals(func(e *history.Eval) { e.TriggeredBy = what }) }

var (
	noFaults       = without(func(r history.Record) bool { return r.Fault != nil })
	alwaysRoom     = evals(func(e *history.Eval) { e.FailedTGAllocs = nil })
	nothingDeleted = without(func(r history.Record) bool { return r.Gone != nil })
	noServices     = without(func(r history.Record) bool { return r.Service != nil })
	plainCheck     = groups(func(g *api.TaskGroup) { g.Services[0].Checks[0].Path = "/" })

	outOfMemory = evals(func(e *history.Eval) {
		for _, metrics := range e.FailedTGAllocs {
			metrics.DimensionExhausted = map[string]int{"memory": 1}
		}
	})
	noDisconnectBlock = groups(func(g *api.TaskGroup) {
		g.Disconnect, g.MaxClientDisconnect, g.StopAfterClientDisconnect = nil, nil, nil //nolint:staticcheck // old releases have them
	})
)

func onlyForcedDrains(n *history.Node) {
	if history.Value(n.DrainStrategy).Deadline > 0 {
		n.DrainStrategy = nil
	}
}

func replacedLater(r *history.Record) {
	if history.Value(r.Alloc).PreviousAllocation != "" {
		r.At += time.Millisecond
	}
}

// predecessorNotAwaited has each allocation replace the one before it on its node, for which its client must wait.
func predecessorNotAwaited(records []history.Record) []history.Record {
	latest, previous := map[string]string{}, map[string]string{}
	return allocs(func(a *history.Alloc) {
		if _, seen := previous[a.ID]; !seen {
			previous[a.ID], latest[a.NodeID] = latest[a.NodeID], a.ID
		}
		a.PreviousAllocation = previous[a.ID]
	})(records)
}

// completedInstead has a purged job's allocation end by itself.
func completedInstead(records []history.Record) []history.Record {
	var last history.Alloc
	return each(func(r *history.Record) {
		if r.Alloc != nil {
			last = *r.Alloc
		} else if r.Gone != nil {
			last.ClientStatus = api.AllocClientStatusComplete
			r.Gone, r.Alloc = nil, new(last)
		}
	})(records)
}

// evaluatedForNothing has each change of a node bring an evaluation of the job, which does nothing.
func evaluatedForNothing(records []history.Record) (edited []history.Record) {
	var job *history.Job
	for i, r := range records {
		if job = cmp.Or(r.Job, job); r.Node != nil && job != nil {
			eval := &history.Eval{ID: fmt.Sprint("added-", i), Namespace: job.Namespace, JobID: job.ID, Status: api.EvalStatusComplete}
			edited = append(edited, history.Record{At: r.At, Eval: eval})
		}
		edited = append(edited, r)
	}
	return edited
}

func noCalls(method string) edit {
	return without(func(r history.Record) bool { return r.Storage != nil && r.Storage.Method == method })
}

// downNodeCollected has the collection of each allocation take the node that is down instead.
func downNodeCollected(records []history.Record) []history.Record {
	down := records[slices.IndexFunc(records, func(r history.Record) bool { return r.Node != nil && r.Node.Status == "down" })].Node
	return inEach(func(r history.Record) *history.Gone { return r.Gone }, func(g *history.Gone) { g.Kind, g.ID = history.KindNode, down.ID })(records)
}
