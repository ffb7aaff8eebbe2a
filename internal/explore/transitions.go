package explore

import (
	"fmt"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// transitions names each change of status in a history, together with the state of its node and its job.
func transitions(log *history.Log) (names []string) {
	for _, series := range log.Allocs.All {
		was := "new"
		for _, state := range series.States {
			a := state.Value
			if a == nil {
				continue
			}
			is := fmt.Sprint(a.Status(), a.DesiredTransition, a.DeploymentStatus.Canary, a.DesiredDescription)
			if is != was {
				node := history.Value(log.Nodes.Get(a.NodeID).At(state.At))
				names = append(names, fmt.Sprint(was, is, node.Status, node.DrainStrategy != nil, jobStatus(log, a.Job(), state.At)))
			}
			was = is
		}
	}
	for _, series := range log.Evals.All {
		e := series.Last()
		names = append(names, fmt.Sprint(e.TriggeredBy, e.Status, len(e.FailedTGAllocs) > 0, jobStatus(log, e.Job(), series.Born())))
	}
	return names
}

// jobStatus describes a job's type and the status of its latest deployment.
func jobStatus(log *history.Log, key history.JobKey, t history.Time) string {
	job := log.Jobs.Get(key).At(t)
	if job == nil {
		return "purged"
	}
	text := ""
	for _, series := range log.WorkOf(key).Deployments {
		if d := series.At(t); d != nil {
			text = d.Status + wording.Either(d.AwaitsPromotion(), " unpromoted", "")
		}
	}
	return fmt.Sprint(job.Type(), job.Stop, text)
}
