package invariant

import (
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

var placementFits = Invariant{
	Check: "placement-fits",
	Rule:  "An allocation is placed only on an eligible node that has the datacenter, pool, attributes and volumes that its own job version asks for.",
	Docs:  "docs/job-specification/constraint",
	Kinds: []string{"wrong-datacenter", "wrong-pool", "constraint-unmet", "volume-missing", "volume-read-only", "driver-missing", "node-ineligible", "node-unknown", "distinct-hosts", "distinct-property"},
	placement: func(j *judge, s *allocSeries) {
		if v, ok := j.specOf(s.First()); ok {
			j.judgePlacementFit(s, v)
		}
	},
}

func (j *judge) judgePlacementFit(s *allocSeries, v version) {
	a, t := s.First(), s.Born()
	from := j.placedFrom(s)
	best := fit{no, "the servers do not know it", "node-unknown"}
	for _, state := range j.Nodes.Get(a.NodeID).Between(from, t) {
		if node := state.Value; node != nil {
			f := j.fits(node, v, a.Name)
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

	j.judgeDistinctProperty(s, v, from)
	if distinctHostsConflicts(v, []*history.Alloc{a}) == nil {
		return
	}
	var neighbours []*history.Alloc
	for _, other := range j.nodeAllocs[a.NodeID].during(t, t) {
		if other != s && throughout(other, from, t, (*history.Alloc).Live) && !j.purged(other.At(t), t) {
			neighbours = append(neighbours, other.At(t))
		}
	}
	if found := distinctHostsConflicts(v, neighbours); len(found) > 0 {
		j.violate("distinct-hosts", t, ofAllocs(a, found[0]), "%s was placed beside %s in spite of distinct_hosts", a.Label(), found[0].Label())
	}
}

func (j *judge) judgeDistinctProperty(s *allocSeries, v version, from history.Time) {
	a, t := s.First(), s.Born()
	for _, limit := range propertyLimits(v) {
		// We cannot tell which value the scheduler saw on a node that has just changed.
		steady := func(nodeID string) bool { return j.Nodes.Get(nodeID) != nil && j.Nodes.Get(nodeID).Changed(t) < from }
		if !steady(a.NodeID) || j.maySharePropertyWith(limit, v, a.NodeID, t) <= limit.most {
			continue
		}
		sharing := j.sharingProperty(limit, v, j.Nodes.Get(a.NodeID).Known(t), t, func(other *allocSeries) bool {
			return other != s && steady(other.First().NodeID) && throughout(other, from, t, (*history.Alloc).Live) && !j.purged(other.At(t), t)
		})
		if len(sharing) >= limit.most {
			j.violate("distinct-property", t, ofAllocs(append([]*history.Alloc{a}, sharing...)...), "%s was placed in spite of a distinct_property of %d on %s, whose value it shares with %s",
				a.Label(), limit.most, limit.attribute, list(sharing))
		}
	}
}

// Whatever triggers a placement (a registration, a failure, a loss or a stop), the job must want an instance that nothing
// fills. This checks that, and ignores the trigger that the evaluation names.
var placementHasCause = Invariant{
	Check: "placement-has-cause",
	Rule:  "An allocation is created only for an instance that its job wants and nothing else fills; work that has succeeded is not run again.",
	Docs:  "docs/job-specification/group#count",
	Kinds: []string{"job-stopped", "too-many", "ran-again"},
	placement: func(j *judge, s *allocSeries) {
		if v, ok := j.specOf(s.First()); ok {
			j.judgePlacementCause(s, v)
		}
	},
}

func (j *judge) judgePlacementCause(s *allocSeries, v version) {
	a, t := s.First(), s.Born()
	from := j.placedFrom(s)
	wanted, exists := v.count(), false
	for _, current := range j.jobVersions(groupOf(a), from, t) {
		if current.group != nil {
			wanted, exists = max(wanted, current.count()), true
		}
	}

	// A node that gets an allocation has reconnected, so its unknown allocations need no replacement.
	fills := func(b *history.Alloc) bool {
		back := b.Wanted() && b.Unknown() && b.NodeID == a.NodeID && !isMigrating(b)
		return b.Live() || back && (b.NextAllocation == "" || b.NextAllocation == a.ID)
	}
	key := groupOf(a)
	mayFill := func() int {
		return int(j.countOf(key, liveInstances).at(t) + j.countOn(groupOnNode{key, a.NodeID}, wantedUnknown).at(t))
	}
	var occupants []*history.Alloc
	switch {
	case !exists:
		j.violate("job-stopped", t, ofAllocs(a), "%s was created though its job is stopped or no longer has the group", a.Label())
		return
	case v.perNode():
		// Only a sysbatch job can have a count above one, which is then for each node.
		wanted, occupants = max(1, wanted), j.nodeOccupants(s, v, from)
	case a.DeploymentStatus.Canary:
		if wanted = history.Value(history.Value(v.group.Update).Canary); a.Live() && int(j.countOf(key, liveCanaries).at(t)) <= wanted {
			return
		}
		occupants = j.occupants(s, from, func(b *history.Alloc) bool {
			return b.Live() && b.DeploymentStatus.Canary && b.DeploymentID == a.DeploymentID
		})
	case v.kind() == api.JobTypeBatch:
		if a.Live() && mayFill()+int(j.over[v.group].at(t)) <= wanted {
			return
		}
		occupants = append(j.occupants(s, from, fills), j.finishedWork(s, from)...)
	default:
		if a.Live() && mayFill() <= wanted {
			return
		}
		occupants = j.occupants(s, from, func(b *history.Alloc) bool { return fills(b) && !b.DeploymentStatus.Canary })
	}
	if len(occupants) >= wanted {
		kind := "too-many"
		if count(occupants, func(b *history.Alloc) bool { return b.Wanted() && !b.Ended() }) < wanted {
			kind = "ran-again"
		}
		j.violate(kind, t, offBy(len(occupants)+1-wanted, ofAllocs(append([]*history.Alloc{a}, occupants...)...)), "%s was created though the job wants %d and has %s", a.Label(), wanted, list(occupants))
	}
}

// occupants returns the group's other allocations that matched in every state that the scheduler can have seen.
func (j *judge) occupants(s *allocSeries, from history.Time, match func(*history.Alloc) bool) []*history.Alloc {
	a, t := s.First(), s.Born()
	candidates := j.groupAllocs[groupOf(a)]
	if v, _ := j.versionOf(a); v.perNode() {
		candidates = j.groupAllocsOn[groupOnNode{groupOf(a), a.NodeID}]
	}
	var occupants []*history.Alloc
	for _, other := range candidates.during(t, t) {
		// Of several in one plan, only the later ones are too many.
		if other.Born() == t && other.First().ID >= a.ID {
			continue
		}
		if throughout(other, from, t, match) && !j.purged(other.At(t), t) {
			occupants = append(occupants, other.At(t))
		}
	}
	return occupants
}

// finishedWork returns an allocation for each instance of a batch job's version that is not to be run again.
func (j *judge) finishedWork(s *allocSeries, from history.Time) []*history.Alloc {
	a, t := s.First(), s.Born()
	var finished []*history.Alloc
	for _, other := range j.latestNamed[groupOf(a)].during(t-1, t-1) {
		before, b := other.Known(from), other.Known(t)
		// "alloc stop" asks for another run.
		if before == nil || !sameVersion(a, b) || b.DesiredTransition.Reschedule && !b.Failed() {
			continue
		}
		gaveUp := before.Failed() && b.Wanted() && b.NextAllocation == "" && a.PreviousAllocation != b.ID
		drained := !b.Wanted() && !b.Lost() && j.drained(other, t) && j.promises(release.DrainedBatchStays, t) && !j.askedForSince(a, j.migrated[other])
		if before.Succeeded() || gaveUp || drained {
			finished = append(finished, b)
		}
	}
	return finished
}

// askedForSince reports whether an allocation comes of a "job run" or a "job eval" that was given after a moment.
func (ix *queries) askedForSince(a *history.Alloc, t history.Time) bool {
	eval := ix.FirstEvalOf(a)
	return eval != nil && eval.First().TriggeredBy == "job-register" && eval.Born() > t
}

// nodeOccupants returns the allocations that rule out another system or sysbatch allocation on a node.
func (j *judge) nodeOccupants(s *allocSeries, v version, from history.Time) []*history.Alloc {
	a := s.First()
	occupants := j.occupants(s, from, (*history.Alloc).Live)
	if v.kind() != api.JobTypeSysbatch {
		return occupants
	}
	// Use Known, since an allocation that succeeded still counts after it has been garbage collected.
	for _, other := range j.latestOn[groupOnNode{groupOf(a), a.NodeID}].during(from, from) {
		if b := other.Known(from); b.Succeeded() && sameVersion(a, b) {
			occupants = append(occupants, b)
		}
	}
	return occupants
}
