package invariant

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Every cause of a placement comes down to a vacancy: the job wants an
// instance that nothing fills, be it after a registration, a failure, a loss or
// a stop. So this looks for the vacancy, and not at what the evaluation claims.
var placementHasCause = Invariant{
	Check: "placement-has-cause",
	Rule:  "An allocation is created only for an instance that its job wants and nothing else fills; work that has succeeded is not run again.",
	Kinds: []string{"job-stopped", "too-many", "ran-again"},
	always: func(j *judge) {
		for _, s := range j.Allocs.All {
			if v, ok := j.specOf(s.First()); ok {
				j.judgeVacancy(s, v)
			}
		}
	},
}

func (j *judge) judgeVacancy(s *allocSeries, v version) {
	a, t := s.First(), s.Born()
	from := j.decidedFrom(a.Job(), t)
	wanted, exists := v.count(), false
	for _, current := range j.jobVersions(groupOf(a), from, t) {
		if current.group != nil {
			wanted, exists = max(wanted, current.count()), true
		}
	}

	// A node that can take an allocation is back, so what was unknown there needs no stand-in.
	fills := func(b *history.Alloc) bool {
		back := b.Wanted() && b.Unknown() && b.NodeID == a.NodeID && !isMigrating(b)
		return b.Live() || back && (b.NextAllocation == "" || b.NextAllocation == a.ID)
	}
	var fillers []*history.Alloc
	switch {
	case !exists:
		j.violate("job-stopped", t, ofAllocs(a), "%s was created though its job is stopped or no longer has the group", a.Label())
		return
	case v.perNode():
		wanted, fillers = 1, j.nodeFillers(s, v, from)
	case a.DeploymentStatus.Canary:
		wanted = history.Value(history.Value(v.group.Update).Canary)
		fillers = j.fillers(s, from, func(b *history.Alloc) bool {
			return b.Live() && b.DeploymentStatus.Canary && b.DeploymentID == a.DeploymentID
		})
	case v.kind() == api.JobTypeBatch:
		fillers = append(j.fillers(s, from, fills), j.finishedWork(s, from)...)
	default:
		fillers = j.fillers(s, from, func(b *history.Alloc) bool { return fills(b) && !b.DeploymentStatus.Canary })
	}
	if len(fillers) >= wanted {
		kind := "too-many"
		if count(fillers, func(b *history.Alloc) bool { return b.Wanted() && !b.Ended() }) < wanted {
			kind = "ran-again"
		}
		j.violate(kind, t, offBy(len(fillers)+1-wanted, ofAllocs(append([]*history.Alloc{a}, fillers...)...)), "%s was created though the job wants %d and has %s", a.Label(), wanted, list(fillers))
	}
}

// fillers returns the group's other allocations that matched for as long as the scheduler can have looked.
func (j *judge) fillers(s *allocSeries, from history.Time, match func(*history.Alloc) bool) []*history.Alloc {
	a, t := s.First(), s.Born()
	candidates := j.groupAllocs[groupOf(a)]
	if v, _ := j.versionOf(a); v.perNode() {
		candidates = j.nodeAllocs[a.NodeID]
	}
	var fillers []*history.Alloc
	for _, other := range candidates.during(t, t) {
		// Of several in one plan, only the later ones are too many.
		if other.Born() == t && other.First().ID >= a.ID {
			continue
		}
		if throughout(other, from, t, match) && !j.purged(other.At(t), t) {
			fillers = append(fillers, other.At(t))
		}
	}
	return fillers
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
		drained := !b.Wanted() && !b.Lost() && j.drained(other, t) && j.promises(release.DrainedBatchStays, t)
		if before.Succeeded() || gaveUp || drained {
			finished = append(finished, b)
		}
	}
	return finished
}

// nodeFillers returns what stands in the way of another system or sysbatch allocation on a node.
func (j *judge) nodeFillers(s *allocSeries, v version, from history.Time) []*history.Alloc {
	a := s.First()
	fillers := j.fillers(s, from, func(b *history.Alloc) bool { return groupOf(b) == groupOf(a) && b.Live() })
	if v.kind() != api.JobTypeSysbatch {
		return fillers
	}
	// Known, because the garbage collector does not undo a success.
	for _, other := range j.latestOn[groupOnNode{groupOf(a), a.NodeID}].during(from, from) {
		if b := other.Known(from); b.Succeeded() && sameVersion(a, b) {
			fillers = append(fillers, b)
		}
	}
	return fillers
}

// list names a few allocations with their status.
func list(allocs []*history.Alloc) string {
	const most = 4
	if len(allocs) == 0 {
		return "none"
	}
	var names []string
	for _, a := range allocs[:min(most, len(allocs))] {
		names = append(names, a.Label()+" "+a.Status())
	}
	if len(allocs) > most {
		names = append(slices.Clip(names), "and more")
	}
	return strings.Join(names, ", ")
}
