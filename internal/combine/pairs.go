package combine

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// pairScenarios have the pairs of features that have met under no operation. Their jobs are started, updated and stopped.
func pairScenarios() []scenario {
	steps := func(w *script) {
		w.each(w.start)
		w.rollOut()
		w.each(w.stop)
	}
	inTurn := func(w *script) {
		all := w.jobs
		for i := range all {
			w.jobs = all[i : i+1]
			w.each(w.start)
			w.each(w.stop)
		}
		w.jobs = all
	}
	return []scenario{
		{
			name: "pairs", rule: "Nomad keeps its promises to jobs with the pairs of features that no other scenario has.", tasks: packedTasks,
			operation: operation{steps: steps}, jobs: func() []job { return leftOver()[false] },
		},
		{
			name: "pairs_alone", rule: "Nomad keeps its promises to jobs that need a node to themselves, with every other feature.",
			operation: operation{steps: inTurn}, jobs: func() []job { return leftOver()[true] },
		},
	}
}

// pairings lists the ways in which a type of job can have two features, those that do not stall it first.
func pairings(jobType, a, b string) (ways []jobfeature.Choices) {
	choices := slices.SortedStableFunc(slices.Values(choicesOf(jobType)), func(x, y choice) int { return wording.Either(x.stalls(), 1, 0) - wording.Either(y.stalls(), 1, 0) })
	for _, x := range choices {
		for _, y := range choices {
			if x.feature != a || y.feature != b {
				continue
			}
			if both := x.needed(jobType); canJoin(both, y.needed(jobType)) {
				maps.Copy(both, y.needed(jobType))
				ways = append(ways, both)
			}
		}
	}
	return ways
}

// leftOver has jobs for the pairs that packing has missed, by whether they have a feature that must be alone.
var leftOver = sync.OnceValue(func() map[bool][]job {
	p, jobs := packer{met: map[[2]choice]bool{}}, map[bool][]job{}
	for _, some := range packed() {
		for _, j := range some {
			p.add(jobfeature.Choices{}, j.Features)
		}
	}
	for i, a := range jobfeature.All {
		for _, b := range jobfeature.All[:i] {
			alone := a.Alone || b.Alone
			for _, jobType := range jobfeature.Types {
				if p.met[[2]choice{{min(a.Name, b.Name), ""}, {max(a.Name, b.Name), ""}}] {
					break
				}
				ways := pairings(jobType, a.Name, b.Name)
				if len(ways) == 0 {
					continue
				}
				k := slices.IndexFunc(jobs[alone], func(j job) bool {
					return j.Type == jobType && len(j.Features) < 2*featuresPerJob && canJoin(j.Features, ways[0])
				})
				if k < 0 {
					k = len(jobs[alone])
					jobs[alone] = append(jobs[alone], job{Job: jobfeature.Job{Name: fmt.Sprint(jobType, k+1), Type: jobType, Features: jobfeature.Choices{}, Slot: k}})
				}
				p.add(jobs[alone][k].Features, ways[0])
			}
		}
	}
	return jobs
})
