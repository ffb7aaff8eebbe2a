// Package cause tells, from a history, whether a violation comes of a particular defect of Nomad's.
//
// A check and a kind are only a symptom, which many bugs share. Each cause here looks for the marks
// that its defect leaves on the very allocations, evaluation or node that the violation is about, and
// for as many as the violation counts. So an entry that names one is recognised in any scenario,
// and another bug with the same symptom still fails.
package cause

import (
	"maps"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// explainer reports whether a defect accounts for all of a violation.
type explainer func(scene) bool

var all = func() map[string]explainer {
	merged := map[string]explainer{}
	for _, table := range []map[string]explainer{resourceCauses, disconnectCauses, replacementCauses, drainCauses, updateCauses, systemCauses, volumeCauses} {
		maps.Copy(merged, table)
	}
	return merged
}()

// Names lists the causes. Users' files name them, so none is ever renamed.
func Names() []string { return slices.Sorted(maps.Keys(all)) }

// Explains reports whether the named cause accounts for a violation in a history.
func Explains(name string, log *history.Log, v invariant.Violation) bool {
	explains := all[name]
	return explains != nil && explains(scene{log, v})
}

type (
	allocSeries = history.Series[history.Alloc]
	evalSeries  = history.Series[history.Eval]
	nodeSeries  = history.Series[history.Node]
)

// scene is a violation with the history that it is from.
type scene struct {
	*history.Log
	v invariant.Violation
}

// own reports whether the broken check is a scenario's own. Such a check looks at the outcome, and cannot say which allocation is at fault.
func (s scene) own() bool { return s.v.Rule == "" }

// named returns the allocations that the violation lists.
func (s scene) named() (allocs []*allocSeries) {
	for _, id := range s.v.Allocs {
		if a := s.Allocs.Get(id); a != nil {
			allocs = append(allocs, a)
		}
	}
	return allocs
}

// inScope returns the allocations so far of the violation's group, or else of its job, or else of all jobs.
func (s scene) inScope() []*allocSeries {
	allocs := s.Allocs.All
	if s.v.Job != "" {
		allocs = s.WorkOf(s.v.JobKey()).Allocs
	}
	return where(allocs, func(a *allocSeries) bool {
		return a.Born() <= s.v.At && (s.own() || s.v.Group == "" || a.First().TaskGroup == s.v.Group)
	})
}

// ofAlloc makes a cause of a mark on the allocation that an invariant objects to. For an own check, any in scope may have it.
func ofAlloc(marked func(scene, *allocSeries) bool) explainer {
	return func(s scene) bool {
		if s.own() {
			return ofEach(marked)(s)
		}
		named := s.named()
		return len(named) > 0 && marked(s, named[0])
	}
}

// ofEach makes a cause of a mark that accounts for one allocation too few or too many, and so has to be on as many as the violation counts.
func ofEach(marked func(scene, *allocSeries) bool) explainer {
	return func(s scene) bool {
		return len(where(s.inScope(), func(a *allocSeries) bool { return marked(s, a) })) >= max(1, s.v.OffBy)
	}
}

// ofNode makes a cause of a mark on the violation's node. For an own check that names none, any may have it.
func ofNode(marked func(scene, *nodeSeries) bool) explainer {
	return func(s scene) bool {
		return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
			return (n.First().Name == s.v.Agent || s.v.Agent == "" && s.own()) && n.Born() <= s.v.At && marked(s, n)
		})
	}
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
