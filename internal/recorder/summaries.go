package recorder

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"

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
		if !reflect.DeepEqual(summary, history.Ask(r.journal, func(l *history.Log) *history.Summary { return l.Summaries.Get(key).At(history.Forever) })) {
			r.journal.Add(history.Record{Summary: summary})
		}
	}
	return nil
}
