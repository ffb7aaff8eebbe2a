package runner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// cost is how much of a machine's capacity the case takes, in agent-seconds.
func (c Case) cost() float64 { return c.takes().Seconds() * float64(target.Weight(c.Needs)) }

// InShard returns a shard's cases. It depends on nothing but the cases, so that runs on several machines agree.
func InShard(cases []Case, shard verdict.Shard) (mine []Case) {
	loads := make([]float64, shard.N)
	// Each case goes to the shard that has the least so far, the costliest first.
	for _, c := range slices.SortedFunc(slices.Values(cases), func(a, b Case) int {
		return cmp.Or(cmp.Compare(b.cost(), a.cost()), strings.Compare(a.Name, b.Name))
	}) {
		lightest := slices.Index(loads, slices.Min(loads))
		if loads[lightest] += c.cost(); lightest == shard.K-1 {
			mine = append(mine, c)
		}
	}
	return mine
}

// FailedIn returns the names of the scenarios that were fail or error in and below a results folder.
func FailedIn(folder string) (names []string, err error) {
	runs, err := verdict.LoadAll(folder)
	for _, run := range runs {
		for _, r := range run.Results {
			if (r.Verdict == verdict.Fail || r.Verdict == verdict.Error) && !slices.Contains(names, r.Name) {
				names = append(names, r.Name)
			}
		}
	}
	return names, err
}
