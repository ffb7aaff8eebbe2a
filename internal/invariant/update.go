package invariant

import (
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var updatePaced = Invariant{
	Check: "update-paced",
	Rule:  "An update replaces no more allocations at once than the update block's max_parallel.",
	Kinds: []string{"too-many-at-once"},
	always: func(j *judge) {
		for _, s := range bornInEpoch(j, j.Allocs.All) {
			a, t := s.First(), s.Born()
			v, ok := j.specOf(a)
			if !ok || !j.isUpdate(s) {
				continue
			}
			limit := history.Value(history.Value(v.group.Update).MaxParallel)
			if v.kind() == api.JobTypeSystem {
				// Before 1.11 only the job's own block paces a system job.
				if jobLimit := history.Value(history.Value(v.job.Update).MaxParallel); jobLimit > 0 {
					limit = max(limit, jobLimit)
				} else if a.DeploymentID == "" {
					continue
				}
			} else if v.kind() != api.JobTypeService {
				continue
			}

			var underWay []*history.Alloc
			for _, other := range j.groupAllocs[groupOf(a)].during(t, t) {
				b := other.At(t)
				// With no deployment there is no health to wait for, and only one plan can be judged.
				waiting := b != nil && a.DeploymentID != "" && b.DeploymentID == a.DeploymentID && b.Live() && b.DeploymentStatus.Healthy == nil
				if other.Born() != t && !waiting || !j.isUpdate(other) {
					continue
				} else if other.Born() == t || j.connected(b.NodeID, other.Born(), t) {
					underWay = append(underWay, other.First())
				} else {
					j.unchecked("%s may have been out of touch with the servers during an update", b.NodeName)
				}
			}
			if limit > 0 && len(underWay) > limit {
				j.violate("too-many-at-once", t, offBy(len(underWay)-limit, ofGroup(groupOf(a), underWay)), "%d allocations were being updated at once, though max_parallel is %d: %s", len(underWay), limit, list(underWay))
			}
		}
	},
}

// isUpdate reports whether an allocation took the place of a running one for no reason but a new job version.
func (ix *queries) isUpdate(s *allocSeries) bool {
	a, t := s.First(), s.Born()
	previous := ix.Allocs.Get(a.PreviousAllocation)
	p := previous.At(t)
	if p == nil || p.Wanted() || a.Version == nil || p.Version == nil || sameVersion(a, p) || a.DeploymentStatus.Canary {
		return false
	}
	from := ix.decidedFrom(a.Job(), t)
	return previous.Always(from, t-1, func(p *history.Alloc) bool { return p.Wanted() && p.Running() && !isMigrating(p) }) &&
		ix.Nodes.Get(p.NodeID).Always(from, t, (*history.Node).Ready)
}
