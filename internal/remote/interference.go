package remote

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Interference says how somebody else may have decided a scenario's outcome, if anybody may have.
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
