package invariant

import (
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// A rule that walked over a group for each of its allocations would be quadratic in the group's count. So it first asks
// one of these tallies whether anything can be wrong, and walks only then.

// filter picks allocations to count. It is compared by its address.
type filter struct{ match func(*history.Alloc) bool }

var (
	liveInstances = &filter{func(a *history.Alloc) bool { return a.Live() && !a.DeploymentStatus.Canary }}
	liveCanaries  = &filter{func(a *history.Alloc) bool { return a.Live() && a.DeploymentStatus.Canary }}
	wantedUnknown = &filter{func(a *history.Alloc) bool { return a.Wanted() && a.Unknown() }}
	wantedFailed  = &filter{func(a *history.Alloc) bool { return a.Wanted() && a.Failed() }}
	placeHolders  = &filter{func(a *history.Alloc) bool { return a.Wanted() && !a.DeploymentStatus.Canary && !a.Failed() }}
	drainerCounts = &filter{healthyForDrainer}
)

type filtered struct {
	groupOnNode
	*filter
}

// countOf counts a group's allocations that match.
func (ix *queries) countOf(key groupKey, f *filter) *tally {
	return ix.countOn(groupOnNode{groupKey: key}, f)
}

// countOn is countOf for one node.
func (ix *queries) countOn(key groupOnNode, f *filter) *tally {
	t, known := ix.filtered[filtered{key, f}]
	if !known {
		allocs := ix.groupAllocs[key.groupKey]
		if key.node != "" {
			allocs = ix.groupAllocsOn[key]
		}
		t = &tally{}
		for s := range allocs.all() {
			for from, to := range intervals(s, f.match) {
				t.add(from, to, 1)
			}
		}
		ix.filtered[filtered{key, f}] = t
	}
	return t
}

type groupAttribute struct {
	groupKey
	attribute string
}

// valueCounts counts a group's unfinished allocations by the value that an attribute has on their nodes.
type valueCounts struct {
	byValue tallyBy[string]
	// overcounted is set if a node has had several values, under each of which its allocations are counted.
	overcounted bool
}

func (ix *queries) countByValue(key groupKey, attribute string) *valueCounts {
	c := ix.byValue[groupAttribute{key, attribute}]
	if c != nil {
		return c
	}
	c = &valueCounts{}
	valuesOf := map[string][]string{}
	for s := range ix.groupAllocs[key].all() {
		id := s.First().NodeID
		if _, known := valuesOf[id]; !known {
			valuesOf[id] = ix.valuesOn(id, attribute)
			c.overcounted = c.overcounted || len(valuesOf[id]) > 1
		}
		for _, value := range valuesOf[id] {
			c.byValue.addWhile(value, s, unfinished, 1)
		}
	}
	ix.byValue[groupAttribute{key, attribute}] = c
	return c
}

// valuesOn returns each value that an attribute has had on a node. It is empty where the attribute was not set.
func (ix *queries) valuesOn(nodeID, attribute string) (values []string) {
	for _, state := range ix.Nodes.Get(nodeID).Between(0, history.Forever) {
		if state.Value != nil {
			if value, _, _ := resolve(state.Value, attribute); !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
	}
	return values
}
