package invariant

import (
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// A failed system allocation is placed again whenever its job is evaluated, so a few in a row may be chance.
	shortestLoop = 5
	// After this many, there is no point in waiting for the cluster to settle.
	endlessLoop = 15
)

// Loops reports whether a system job is caught in a loop of failures that nothing will end.
func Loops(log *history.Log) bool {
	return slices.ContainsFunc(failureRuns(log), func(run []*allocSeries) bool { return len(run) >= endlessLoop })
}

func (j *judge) judgeLoops() {
	for _, run := range failureRuns(j.Log) {
		if len(run) >= shortestLoop {
			first, last := run[0], run[shortestLoop-1]
			j.violate("failure-loop", last.Born(), ofAllocs(first.First(), last.First()), "%s was placed again as soon as it failed, over and over with no outside cause: %d times in %s",
				first.First().Label(), shortestLoop-1, history.Seconds(last.Born()-first.Born()))
		}
	}
}

// failureRuns returns the runs of system or sysbatch allocations on a node, each placed only as the last failed.
func failureRuns(log *history.Log) (runs [][]*allocSeries) {
	latest := map[groupOnNode]int{}
	for _, s := range log.Allocs.All {
		a := s.First()
		if v := (version{log.SpecOf(a), log.GroupOf(a)}); v.group == nil || !v.perNode() {
			continue
		}
		key := groupOnNode{groupOf(a), a.NodeID}
		if i, ok := latest[key]; ok && followsFailure(log, runs[i][len(runs[i])-1], s) {
			runs[i] = append(runs[i], s)
		} else {
			latest[key], runs = len(runs), append(runs, []*allocSeries{s})
		}
	}
	return runs
}

func followsFailure(log *history.Log, previous, next *allocSeries) bool {
	from, to := previous.Born(), next.Born()
	cause := log.Evals.Get(next.First().EvalID).Last()
	if cause == nil || cause.TriggeredBy == "job-register" || cause.TriggeredBy == "node-update" ||
		!sameVersion(previous.First(), next.First()) || !previous.Ever(from, to, (*history.Alloc).Failed) {
		return false
	}
	// When another job's allocation ends, blocked evaluations run again, which would explain the new placement.
	return !slices.ContainsFunc(log.Allocs.All, func(other *allocSeries) bool {
		ended, ok := other.When((*history.Alloc).Ended)
		return ok && from < ended && ended <= to && other.First().Job() != next.First().Job()
	})
}
