package remote

import (
	"cmp"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestInterference(t *testing.T) {
	of := func(live, ended string) others {
		o := others{live: map[string]bool{}, ended: map[string]bool{}}
		for _, id := range live {
			o.live[string(id)] = true
		}
		for _, id := range ended {
			o.ended[string(id)] = true
		}
		return o
	}
	draining := history.Record{Node: &history.Node{ID: "a", DrainStrategy: &history.Drain{}}}
	short := func(dimension string) history.Record {
		return history.Record{Eval: &history.Eval{FailedTGAllocs: map[string]*history.Metrics{"app": {DimensionExhausted: map[string]int{dimension: 1}}}}}
	}
	starting := func(event string) history.Record {
		return history.Record{Alloc: &history.Alloc{TaskStates: map[string]history.TaskState{"main": {Events: []history.TaskEvent{{Type: event}}}}}}
	}
	drains := cluster.Needs{Disturbs: true}
	for name, c := range map[string]struct {
		needs       cluster.Needs
		before, now others
		record      history.Record
		want        string
	}{
		"a neighbour that stays":          {before: of("x", "y"), now: of("x", "")},
		"one that comes":                  {now: of("x", ""), want: "other work came"},
		"one that comes and goes":         {now: of("", "x"), want: "other work came"},
		"our drain of an empty node":      {needs: drains, record: draining},
		"our drain of a shared one":       {needs: drains, before: of("x", ""), now: of("x", ""), record: draining, want: "other work to wait for"},
		"somebody else's drain":           {record: draining, want: "somebody made a ineligible"},
		"no memory for a small task":      {record: short("memory"), want: "too little memory"},
		"no memory, which is the point":   {needs: cluster.Needs{Fills: true}, record: short("memory")},
		"a backlog of evaluations":        {record: history.Record{Eval: &history.Eval{Status: "pending"}}, want: "kept waiting"},
		"an evaluation that is not due":   {record: history.Record{Eval: &history.Eval{Status: "pending", Wait: time.Hour}}},
		"an image that cannot be pulled":  {record: starting("Driver Failure"), want: "could not be started"},
		"one that is still being pulled":  {record: starting("Driver"), want: "slow to start"},
		"an allocation that is held back": {record: starting("Received")},
		"no disk":                         {needs: cluster.Needs{Fills: true}, record: short("disk"), want: "too little disk"},
		"a port that another of ours has": {record: short("network: reserved port collision")},
	} {
		t.Run(name, func(t *testing.T) {
			lease := &lease{cluster: surveyed(), fit: someFit(), needs: c.needs, nodes: []*member{node("a", "east")}, found: []others{c.before}}
			if c.needs.Disturbs {
				lease.fit.Disturb("a")
			}
			log := history.NewLog(history.Header{})
			log.Add(history.Record{Node: lease.nodes[0].node})
			log.Add(c.record)
			log.Add(history.Record{At: time.Minute})
			if err := cmp.Or(lease.interference(log, []others{c.now}), checkStarts(log)); c.want == "" {
				must.NoError(t, err)
			} else {
				must.ErrorContains(t, err, c.want)
			}
		})
	}
}
