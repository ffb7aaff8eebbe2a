package runner

import (
	"maps"
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestShardsHaveEachCaseOnceAndCostTheSame(t *testing.T) {
	var cases []Case
	for name := range lastSeconds() { // in another order each time
		cases = append(cases, Case{Name: name})
	}
	var names []string
	var costs []float64
	for k := range 4 {
		slices.Reverse(cases)
		mine, cost := InShard(cases, verdict.Shard{K: k + 1, N: 4}), 0.0
		for _, c := range mine {
			cost += c.cost()
		}
		names, costs = append(names, Names(mine)...), append(costs, cost)
	}
	slices.Sort(names)
	must.Eq(t, slices.Sorted(maps.Keys(lastSeconds())), names)
	must.Less(t, 1.02*slices.Min(costs), slices.Max(costs))
}
