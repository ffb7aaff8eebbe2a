package remote

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Interference says how somebody else may have decided a scenario's outcome, if anybody may have.
func (l *Lease) Interference(ctx context.Context, log *history.Log) error {
	var now []others
	for _, m := range l.nodes {
		found, err := l.cluster.othersOn(ctx, m, l.Fit.prefix)
		if err != nil {
			return err
		}
		now = append(now, found)
	}
	return l.interference(log, now)
}

func (l *Lease) interference(log *history.Log, now []others) error {
	for i, m := range l.nodes {
		before, series := l.found[i], log.Nodes.Get(m.NodeID)
		passedThrough := maps.Clone(now[i].ended)
		maps.DeleteFunc(passedThrough, func(id string, _ bool) bool { return before.ended[id] })
		switch {
		case !maps.Equal(before.live, now[i].live) || len(passedThrough) > 0:
			return fmt.Errorf("other work came to %s, or left it, while the scenario ran", m.Name)
		case len(before.live) > 0 && series.Ever(0, history.Forever, func(n *history.Node) bool { return n.DrainStrategy != nil }):
			return fmt.Errorf("the drain of %s also had other work to wait for", m.Name)
		case !slices.Contains(l.Fit.disturbedNodes(), m.NodeID) &&
			series.Ever(0, history.Forever, func(n *history.Node) bool { return n.SchedulingEligibility != api.NodeSchedulingEligible }):
			return fmt.Errorf("somebody made %s ineligible while the scenario ran", m.Name)
		}
	}
	for _, series := range log.Evals.All {
		for _, metrics := range series.Last().FailedTGAllocs {
			for dimension := range history.Value(metrics).DimensionExhausted {
				if dimension == "disk" || !l.needs.Fills && l.needs.Cores == 0 && (dimension == "cpu" || dimension == "memory") {
					return fmt.Errorf("a node had too little %s for %s", dimension, series.Last().JobID)
				}
			}
		}
	}
	if l.cluster.provisioned() {
		return nil
	}
	return sluggishness(log)
}

// These are far beyond what an idle cluster takes.
const slowEval, slowStart = 5 * time.Second, 15 * time.Second

// sluggishness finds what a busy cluster, or a node that we did not set up, can do to any job.
func sluggishness(log *history.Log) error {
	for _, series := range log.Evals.All {
		e := series.First()
		if late := series.Born() + e.Delay() + slowEval; late < log.End && series.Ever(late, late, func(e *history.Eval) bool { return e.Status == api.EvalStatusPending }) {
			return fmt.Errorf("an evaluation of %s was kept waiting, perhaps behind other people's", e.JobID)
		}
	}
	for _, series := range log.Allocs.All {
		a := series.Last()
		for name, task := range a.TaskStates {
			if slices.ContainsFunc(task.Events, func(e history.TaskEvent) bool {
				return e.Type == api.TaskDriverFailure || e.Type == api.TaskSetupFailure
			}) {
				return fmt.Errorf("%s could not be started: %s", a.Label(), complaint(*a, name))
			}
			if n := len(task.Events); n > 0 && task.StartedAt.IsZero() && task.Events[n-1].Type != api.TaskReceived && !a.Ended() && log.End-series.Changed(log.End) > slowStart {
				return fmt.Errorf("%s is slow to start", a.Label())
			}
		}
	}
	return nil
}
