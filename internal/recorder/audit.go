package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var catchUpTimeout = 15 * time.Second

var errWentBack = errors.New("the servers have lost changes that they had told of")

// Audit compares the history with what a server lists now. It records deletions, which send no event, and marks a gap if
// a change never arrives.
func (r *Recorder) Audit(ctx context.Context, server *api.Client) error {
	defer r.Look()
	for deadline := time.Now().Add(catchUpTimeout); ; time.Sleep(redialInterval) {
		m := r.merger()
		select {
		case <-m.begun:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		switch err := (audit{m, server, r.journal.Now()}).run(ctx); {
		case r.merger() != m: // the state was replaced meanwhile
		case !errors.Is(err, errWentBack):
			return err
		// Until then, the leader may only be applying its log later than a follower, or a restore may be about to be logged.
		case time.Now().After(deadline):
			r.journal.Mark(history.Gap, "%v", err)
			return err
		}
	}
}

func (a audit) run(ctx context.Context) error {
	a.noteSnapshot(ctx, a.server)
	for _, check := range []func() error{
		func() error {
			return compare(ctx, a, history.KindAlloc, "/v1/allocations?task_states=false",
				func(l *history.Log) *history.Table[string, history.Alloc] { return &l.Allocs },
				func(v *history.Alloc) entry { return entry{ID: v.ID, ModifyIndex: v.ModifyIndex} })
		},
		func() error {
			return compare(ctx, a, history.KindEval, "/v1/evaluations",
				func(l *history.Log) *history.Table[string, history.Eval] { return &l.Evals },
				func(v *history.Eval) entry { return entry{ID: v.ID, ModifyIndex: v.ModifyIndex} })
		},
		func() error {
			return compare(ctx, a, history.KindDeployment, "/v1/deployments",
				func(l *history.Log) *history.Table[string, history.Deployment] { return &l.Deployments },
				func(v *history.Deployment) entry { return entry{ID: v.ID, ModifyIndex: v.ModifyIndex} })
		},
		func() error {
			return compare(ctx, a, history.KindNode, "/v1/nodes",
				func(l *history.Log) *history.Table[string, history.Node] { return &l.Nodes },
				func(v *history.Node) entry { return entry{ID: v.ID, ModifyIndex: v.ModifyIndex} })
		},
		func() error { return a.jobs(ctx) },
		func() error { return a.services(ctx) },
		func() error { return a.scheduler(ctx) },
		func() error { return a.variables(ctx) },
		func() error { return a.csiVolumes(ctx) },
	} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

type audit struct {
	*merger
	server *api.Client
	// Only what was recorded before began can be missed in a list.
	began history.Time
}

type entry struct {
	ID, JobID   string
	ModifyIndex uint64
}

// list returns the index of the table that it has read. A server sends an event a moment before its own reads show the
// change, so an object that is not listed has been deleted only if that index is no older than the object.
func (a audit) list(ctx context.Context, kind history.Kind, path string, into any) (uint64, error) {
	meta, err := a.server.Raw().Query(path, into, a.scope.Query(kind).WithContext(ctx))
	return history.Value(meta).LastIndex, err
}

func compare[T any](ctx context.Context, a audit, kind history.Kind, path string,
	table func(*history.Log) *history.Table[string, T], entryOf func(*T) entry,
) error {
	var entries []entry
	index, err := a.list(ctx, kind, path, &entries)
	if err != nil {
		return fmt.Errorf("listing %ss: %w", kind, err)
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return kind == history.KindNode && !a.scope.hasNode(e.ID) || kind != history.KindNode && !a.scope.hasJob(e.JobID)
	})
	listed := map[string]bool{}
	deadline := time.After(catchUpTimeout)
	for _, want := range entries {
		listed[want.ID] = true
		for behind, wentBack := true, false; behind; {
			changed := a.journal.View(func(l *history.Log) {
				series := table(l).Get(want.ID)
				last := series.Last()
				// Not every change to a node is recorded, so for those the stream need only have got that far.
				passed := kind == history.KindNode && a.index.Load() >= want.ModifyIndex
				behind = last == nil || entryOf(last).ModifyIndex < want.ModifyIndex && !passed
				before := series.At(a.began)
				wentBack = before != nil && entryOf(before).ModifyIndex > want.ModifyIndex
			})
			if wentBack {
				return fmt.Errorf("%w: %s %s is back at index %d", errWentBack, kind, want.ID, want.ModifyIndex)
			} else if !behind {
				break
			}
			select {
			case <-changed:
			case <-time.After(redialInterval):
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-a.ctx.Done():
				return a.ctx.Err()
			case <-deadline:
				a.journal.Mark(history.Gap, "no event told of the change to %s %s at index %d", kind, want.ID, want.ModifyIndex)
				return errors.New("the history has a gap")
			}
		}
	}

	var deleted []history.Record
	a.journal.View(func(l *history.Log) {
		for _, series := range table(l).All {
			if v := series.At(history.Forever); v != nil && series.At(a.began) != nil && !listed[entryOf(v).ID] && entryOf(series.First()).ModifyIndex <= index {
				deleted = append(deleted, history.Record{Gone: &history.Gone{Kind: kind, ID: entryOf(v).ID}})
			}
		}
	})
	a.addUnlessReplaced(deleted)
	return nil
}

// jobs looks only for deletions: a job's index also moves for reasons that send no event.
func (a audit) jobs(ctx context.Context) error {
	var entries []struct {
		ID         string
		JobSummary struct{ Namespace string }
	}
	index, err := a.list(ctx, history.KindJob, "/v1/jobs", &entries)
	if err != nil {
		return fmt.Errorf("listing jobs: %w", err)
	}
	listed := map[history.JobKey]bool{}
	for _, e := range entries {
		listed[history.JobKey{Namespace: e.JobSummary.Namespace, ID: e.ID}] = true
	}
	var deleted []history.Record
	a.journal.View(func(l *history.Log) {
		for _, series := range l.Jobs.All {
			if job := series.At(history.Forever); job != nil && series.Changed(history.Forever) < a.began && !listed[job.JobKey] && job.CreateIndex <= index {
				deleted = append(deleted, history.Record{Gone: &history.Gone{Kind: history.KindJob, ID: job.ID, Namespace: job.Namespace}})
			}
		}
	})
	a.addUnlessReplaced(deleted)
	return nil
}

// services looks for registrations that were deleted along with a garbage-collected allocation.
func (a audit) services(ctx context.Context) error {
	var orphans []*history.Service
	a.journal.View(func(l *history.Log) {
		for _, series := range l.Services.All {
			if s := series.At(history.Forever); s != nil && l.Allocs.Get(s.AllocID).At(history.Forever) == nil {
				orphans = append(orphans, s)
			}
		}
	})
	for _, s := range orphans {
		listed, _, err := a.server.Services().Get(s.ServiceName, (&api.QueryOptions{Namespace: s.Namespace}).WithContext(ctx))
		if err != nil {
			return fmt.Errorf("reading the service %s: %w", s.ServiceName, err)
		}
		if !slices.ContainsFunc(listed, func(r *api.ServiceRegistration) bool { return r.ID == s.ID }) {
			a.journal.Add(history.Record{Gone: &history.Gone{Kind: history.KindService, ID: s.ID}})
		}
	}
	return nil
}

// scheduler notes a change to the scheduler's configuration, which sends no event either.
func (a audit) scheduler(ctx context.Context) error {
	var reply struct{ SchedulerConfig history.Scheduler }
	// A token that may run jobs need not be allowed to read this.
	if _, err := a.list(ctx, "", "/v1/operator/scheduler/configuration", &reply); IsDenial(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the scheduler's configuration: %w", err)
	}
	last := history.Ask(a.journal, func(l *history.Log) *history.Scheduler { return l.Scheduler.Last() })
	if now := reply.SchedulerConfig; now != history.Value(last) {
		a.journal.Add(history.Record{Scheduler: &now})
	}
	return nil
}

func (a audit) addUnlessReplaced(records []history.Record) {
	if a.ctx.Err() == nil {
		a.journal.Add(records...)
	}
}
