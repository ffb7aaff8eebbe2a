package recorder

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// ReadSummaries records what a server now lists of each job, where that has changed.
func (r *Recorder) ReadSummaries(ctx context.Context, server *api.Client) error {
	var listed []struct {
		ID, Status     string
		Stop           bool
		JobModifyIndex uint64
		JobSummary     struct {
			Namespace string
			Summary   map[string]history.GroupCounts
			Children  history.ChildCounts
		}
	}
	if _, err := server.Raw().Query("/v1/jobs", &listed, r.scope.Query(history.KindJob).WithContext(ctx)); err != nil {
		return fmt.Errorf("listing jobs: %w", err)
	}
	for _, stub := range listed {
		key := history.JobKey{Namespace: stub.JobSummary.Namespace, ID: stub.ID}
		job := history.Ask(r.journal, func(l *history.Log) *history.Job { return l.Jobs.Get(key).At(history.Forever) })
		if job == nil {
			continue
		}
		summary := &history.Summary{JobKey: key, JobVersion: job.JobVersion, Status: stub.Status, Stop: stub.Stop, Groups: stub.JobSummary.Summary, Children: stub.JobSummary.Children}
		// The list has no versions, and not every write that changes one sends an event.
		if stub.JobModifyIndex != job.JobModifyIndex {
			_, err := server.Raw().Query("/v1/job/"+url.PathEscape(key.ID), &summary.JobVersion, (&api.QueryOptions{Namespace: key.Namespace}).WithContext(ctx))
			if err != nil && !HasStatus(err, http.StatusNotFound) {
				return fmt.Errorf("reading the job %s: %w", key.ID, err)
			}
		}
		if history.Ask(r.journal, func(l *history.Log) bool { return l.Jobs.Get(key).Ever(0, history.Forever, hasScaling) }) {
			var err error
			if summary.Scaling, err = readScaling(ctx, server, key); err != nil && !IsDenial(err) {
				return fmt.Errorf("reading the scaling policies of %s: %w", key.ID, err)
			}
		}
		if !reflect.DeepEqual(summary, history.Ask(r.journal, func(l *history.Log) *history.Summary { return l.Summaries.Get(key).At(history.Forever) })) {
			r.journal.Add(history.Record{Summary: summary})
		}
	}
	return nil
}

func hasScaling(job *history.Job) bool {
	return slices.ContainsFunc(job.Spec.TaskGroups, func(group *api.TaskGroup) bool { return group.Scaling != nil })
}

// readScaling finds a job's policies in the way that an autoscaler does.
func readScaling(ctx context.Context, server *api.Client, job history.JobKey) (map[string]history.Scaling, error) {
	query := (&api.QueryOptions{Namespace: job.Namespace}).WithContext(ctx)
	listed, _, err := server.Scaling().ListPolicies(query)
	if err != nil {
		return nil, err
	}
	policies := map[string]history.Scaling{}
	for _, stub := range listed {
		if stub.Target["Namespace"] != job.Namespace || stub.Target["Job"] != job.ID || stub.Target["Task"] != "" {
			continue
		}
		policy, _, err := server.Scaling().GetPolicy(stub.ID, query)
		if err != nil {
			return nil, err
		}
		policies[stub.Target["Group"]] = history.ScalingOf(&api.TaskGroup{Scaling: policy})
	}
	return policies, nil
}
