package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

const (
	// stopTimeout is how long the scheduler gets to process a stop. A retried evaluation can delay that by 20 s.
	stopTimeout = 90 * time.Second
	// endTimeout is how long the clients get to end our tasks, which are being killed.
	endTimeout = 45 * time.Second
)

// removeJobs stops our jobs, and purges them once that is safe. The tasks are ended
// first, since a purged job's can no longer be signalled.
func (c *Cluster) removeJobs(ctx context.Context, prefix string) error {
	scope := recorder.Scope{Namespace: c.namespace, JobPrefix: prefix}
	var jobs []*api.JobListStub
	err := retry(ctx, "the list of our jobs", func(ctx context.Context) (err error) {
		jobs, _, err = c.api.Jobs().List(scope.Query(history.KindJob).WithContext(ctx))
		return err
	})
	err = cmp.Or(err, cluster.Each(jobs, func(job *api.JobListStub) error {
		return cluster.PollFor(ctx, stopTimeout, job.ID+" to be stopped", func(ctx context.Context) error { return c.stopAndAwait(ctx, job.ID) })
	}))
	lingering := c.awaitTasksEnded(ctx, scope)
	if err != nil || !c.Nomad.Version.Has(release.SafePurge) {
		return errors.Join(err, lingering)
	}
	return errors.Join(lingering, cluster.Each(jobs, func(job *api.JobListStub) error {
		return retry(ctx, job.ID+" to be purged", func(ctx context.Context) error {
			_, _, err := c.api.Jobs().Deregister(job.ID, true, writing(ctx))
			return err
		})
	}))
}

// stopAndAwait stops a job, and returns nil once no plan that places or deploys anything can be in flight for it.
//
// On 1.11.2 and 1.11.3, such a plan that is applied after a purge leaves a deployment with no job, and the leader
// dies of cancelling that. The broker has one evaluation of a job under way at a time, so when the stop's own is
// complete, every earlier one has been applied, and every later one sees the job stopped. To find none pending is not
// enough: one that was blocked keeps that status while it runs.
func (c *Cluster) stopAndAwait(ctx context.Context, id string) error {
	evalID, _, err := c.api.Jobs().DeregisterOpts(id, &api.DeregisterOptions{NoShutdownDelay: true}, writing(ctx))
	if err != nil {
		return err
	}
	// A periodic or parameterized job is not evaluated.
	for index := uint64(0); evalID != ""; {
		query := reading(ctx)
		query.WaitIndex, query.WaitTime = index, time.Second
		eval, meta, err := c.api.Evaluations().Info(evalID, query)
		if err != nil {
			return err
		} else if eval.Status == api.EvalStatusComplete {
			break
		} else if eval.Status != api.EvalStatusPending {
			return fmt.Errorf("the evaluation of its stop is %s", eval.Status)
		}
		index = meta.LastIndex
	}
	// In this order: a deployment that fails with auto_revert registers the job again.
	deployment, _, err := c.api.Jobs().LatestDeployment(id, reading(ctx))
	if err != nil {
		return err
	} else if deployment != nil && (&history.Deployment{Status: deployment.Status}).Active() {
		return errors.New("its deployment is " + deployment.Status)
	}
	job, _, err := c.api.Jobs().Info(id, reading(ctx))
	if err == nil && !history.Value(job.Stop) {
		return errors.New("it has been started again")
	}
	return err
}

func (c *Cluster) awaitTasksEnded(ctx context.Context, scope recorder.Scope) error {
	prefix := scope.JobPrefix
	var index uint64
	return cluster.PollFor(ctx, endTimeout, "our tasks to end", func(ctx context.Context) error {
		// The leader goes through all its allocations for this, so it is asked again only after a change.
		var allocs []history.Alloc
		query := scope.Query(history.KindAlloc).WithContext(ctx)
		query.WaitIndex, query.WaitTime = index, 500*time.Millisecond
		meta, err := c.api.Raw().Query("/v1/allocations?task_states=false", &allocs, query)
		if err != nil {
			return err
		}
		index = meta.LastIndex
		allocs = slices.DeleteFunc(allocs, func(a history.Alloc) bool { return !strings.HasPrefix(a.JobID, prefix) })
		left := c.killTasks(ctx, prefix, allocs)
		for _, a := range allocs {
			if !a.Ended() {
				left = fmt.Errorf("%s is %s", a.Label(), a.Status())
			}
		}
		return left
	})
}

func (c *Cluster) kill(ctx context.Context, a history.Alloc) error {
	return c.api.Allocations().Signal(&api.Allocation{ID: a.ID, NodeID: a.NodeID, Namespace: a.Namespace}, reading(ctx), "", "SIGKILL")
}
