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

// Interference returns an error if other users of the cluster may have affected the scenario's outcome.
func (l *lease) Interference(ctx context.Context, log *history.Log) error {
	var now []others
	for _, m := range l.nodes {
		found, err := l.cluster.othersOn(ctx, m, l.fit.prefix)
		if err != nil {
			return err
		}
		now = append(now, found)
	}
	return l.interference(log, now)
}

func (l *lease) interference(log *history.Log, now []others) error {
	for i, m := range l.nodes {
		before, series := l.found[i], log.Nodes.Get(m.NodeID)
		passedThrough := maps.Clone(now[i].ended)
		maps.DeleteFunc(passedThrough, func(id string, _ bool) bool { return before.ended[id] })
		switch {
		case !maps.Equal(before.live, now[i].live) || len(passedThrough) > 0:
			return fmt.Errorf("other work came to %s, or left it, while the scenario ran", m.Name)
		case len(before.live) > 0 && series.Ever(0, history.Forever, func(n *history.Node) bool { return n.DrainStrategy != nil }):
			return fmt.Errorf("the drain of %s also had other work to wait for", m.Name)
		case !slices.Contains(l.fit.disturbedNodes(), m.NodeID) &&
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
	return nil
}

// These are far beyond what an idle cluster takes.
const slowEval, slowStart = 5 * time.Second, 15 * time.Second

// checkStarts returns an error if an evaluation or a task was slow to start, or a task failed to. A busy cluster, or a
// node that we did not set up, can do that to any job, so it is not held against Nomad.
func checkStarts(log *history.Log) error {
	for _, series := range log.Evals.All {
		e := series.First()
		if late := series.Born() + e.Delay() + slowEval; late < log.End && series.Ever(late, late, func(e *history.Eval) bool { return e.Status == api.EvalStatusPending }) {
			return fmt.Errorf("an evaluation of %s was kept waiting, perhaps behind other people's", e.JobID)
		}
	}
	for _, series := range log.Allocs.All {
		a := series.Last()
		for name, task := range a.TaskStates {
			if task.StartFailure() != nil {
				return fmt.Errorf("%s could not be started: %s", a.Label(), taskFailure(*a, name))
			}
			if n := len(task.Events); n > 0 && task.StartedAt.IsZero() && task.Events[n-1].Type != api.TaskReceived && !a.Ended() && log.End-series.Changed(log.End) > slowStart {
				return fmt.Errorf("%s is slow to start", a.Label())
			}
		}
	}
	return nil
}
