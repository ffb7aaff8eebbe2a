package invariant

import (
	"github.com/nomade2e/nomad-e2e/internal/history"
)

var placementFits = Invariant{
	Check: "placement-fits",
	Rule:  "An allocation is placed only on an eligible node that has the datacenter, pool, attributes and volumes that its own job version asks for.",
	Kinds: []string{"wrong-datacenter", "wrong-pool", "constraint-unmet", "volume-missing", "volume-read-only", "driver-missing", "node-ineligible", "node-unknown", "distinct-hosts"},
	always: func(j *judge) {
		for _, s := range j.Allocs.All {
			if v, ok := j.specOf(s.First()); ok {
				j.judgeNode(s, v)
			}
		}
	},
}

func (j *judge) judgeNode(s *allocSeries, v version) {
	a, t := s.First(), s.Born()
	from := j.decidedFrom(a.Job(), t)
	best := finding{no, "the servers do not know it", "node-unknown"}
	for _, state := range j.Nodes.Get(a.NodeID).Between(from, t) {
		if node := state.Value; node != nil {
			f := fits(node, v, a.Name)
			if !node.Eligible() {
				f.ruleOut("node-ineligible", "it is %s and %s", node.Status, node.SchedulingEligibility)
			}
			if f.answer <= best.answer {
				best = f
			}
		}
	}
	switch best.answer {
	case no:
		j.violate(best.kind, t, ofAllocs(a), "%s of job version %d was placed on a node that does not fit: %s", a.Label(), a.Version.Version, best.reason)
	case maybe:
		j.unchecked("for the job %s, %s", a.JobID, best.reason)
	case yes:
	}

	if rivals(v, []*history.Alloc{a}) == nil {
		return
	}
	var neighbours []*history.Alloc
	for _, other := range j.nodeAllocs[a.NodeID].during(t, t) {
		if other != s && throughout(other, from, t, (*history.Alloc).Live) && !j.purged(other.At(t), t) {
			neighbours = append(neighbours, other.At(t))
		}
	}
	if found := rivals(v, neighbours); len(found) > 0 {
		j.violate("distinct-hosts", t, ofAllocs(a, found[0]), "%s was placed beside %s in spite of distinct_hosts", a.Label(), found[0].Label())
	}
}
