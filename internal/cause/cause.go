// Package cause decides from a history whether a violation is due to a particular defect in Nomad.
//
// Many bugs break the same check in the same way. Each cause looks for evidence of its own defect on the allocations,
// evaluation or node that the violation is about. So an entry that names a cause matches in any scenario, and another
// bug with the same symptom still fails.
package cause

import (
	"maps"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// explainer reports whether a defect explains the whole of a violation.
type explainer func(search) bool

var all = func() map[string]explainer {
	merged := map[string]explainer{}
	for _, table := range []map[string]explainer{resourceCauses, disconnectCauses, replacementCauses, drainCauses, updateCauses, systemCauses, volumeCauses, recoveryCauses, jobCauses, runtimeCauses} {
		maps.Copy(merged, table)
	}
	return merged
}()

// Names lists the causes. Users' files name them, so never rename one.
func Names() []string { return slices.Sorted(maps.Keys(all)) }

// Explains reports whether the named cause explains a violation in a history.
func Explains(name string, log *history.Log, v invariant.Violation) bool {
	explains := all[name]
	return explains != nil && explains(search{log.EpochAt(v.At), v})
}

type (
	allocSeries = history.Series[history.Alloc]
	evalSeries  = history.Series[history.Eval]
	nodeSeries  = history.Series[history.Node]
)

// search is one violation, and the history in which to look for its cause.
type search struct {
	*history.Log
	v invariant.Violation
}

// own reports whether the broken check is a scenario's own. Those often cannot say which allocation is at fault.
func (s search) own() bool { return s.v.Rule == "" }

func (s search) named() (allocs []*allocSeries) {
	for _, id := range s.v.Allocs {
		if a := s.Allocs.Get(id); a != nil {
			allocs = append(allocs, a)
		}
	}
	return allocs
}

// inScope returns the allocations so far of the violation's group, or else of its job, or else of all jobs.
func (s search) inScope() []*allocSeries {
	allocs := s.Allocs.All
	if s.v.Job != "" {
		allocs = s.WorkOf(s.v.JobKey()).Allocs
	}
	return where(allocs, func(a *allocSeries) bool {
		return a.Born() <= s.v.At && (s.own() || s.v.Group == "" || a.First().TaskGroup == s.v.Group)
	})
}

// onAlloc requires the violation's first allocation to match. For an own check it acts like onEnoughAllocs.
func onAlloc(match func(search, *allocSeries) bool) explainer {
	return func(s search) bool {
		if s.own() {
			return onEnoughAllocs(match)(s)
		}
		named := s.named()
		return len(named) > 0 && match(s, named[0])
	}
}

// onEnoughAllocs requires as many allocations in scope to match as the violation's count is off by, and at least one.
func onEnoughAllocs(match func(search, *allocSeries) bool) explainer {
	return func(s search) bool {
		return len(where(s.inScope(), func(a *allocSeries) bool { return match(s, a) })) >= max(1, s.v.OffBy)
	}
}

// onSurplus is for a defect that places an allocation too many, which match tells. While that lives, its group also has
// too many, and its name may be there twice.
func onSurplus(match func(search, *allocSeries) bool) explainer {
	live := func(s search, a *allocSeries) bool { return s.now(a).Live() && match(s, a) }
	return func(s search) bool {
		switch s.v.Check {
		case "service-converges":
			return onEnoughAllocs(live)(s)
		case "indexes-distinct":
			return len(where(s.named(), func(a *allocSeries) bool { return !live(s, a) })) == 1
		}
		return onAlloc(match)(s)
	}
}

// onNode requires the violation's node to match. For an own check that names no node, any node will do.
func onNode(match func(search, *nodeSeries) bool) explainer {
	return func(s search) bool {
		return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
			return (n.First().Name == s.v.Agent || s.v.Agent == "" && s.own()) && n.Born() <= s.v.At && match(s, n)
		})
	}
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
