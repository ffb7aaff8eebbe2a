package invariant

import (
	"math"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var migrationPaced = Invariant{
	Check: "migration-paced",
	Rule:  "Before its deadline, a drain leaves a service group count - max_parallel healthy allocations, however many nodes drain.",
	Kinds: []string{"too-many-at-once"},
	always: func(j *judge) {
		for _, s := range j.Allocs.All {
			t, marked := s.When(isMigrating)
			if !marked || !j.drained(s, t) {
				continue
			}
			if v, ok := j.specOf(s.At(t)); ok && v.kind() == api.JobTypeService && j.leisurely(s.At(t).NodeID, t) {
				j.judgeMigration(s.At(t), t)
			}
		}
	},
}

func (j *judge) judgeMigration(a *history.Alloc, t history.Time) {
	from := t - staleness
	floor := math.MaxInt
	for _, v := range j.jobVersions(groupOf(a), from, t) {
		if v.group == nil {
			return
		}
		floor = min(floor, v.floor())
	}
	var leaving []*history.Alloc
	staying := 0
	for _, s := range j.groupAllocs[groupOf(a)].during(from, t) {
		if j.drained(s, t) {
			leaving = append(leaving, s.Known(t))
		} else if s.Ever(from, t, countsForDrainer) {
			staying++
		}
	}
	if staying < floor {
		j.violate("too-many-at-once", t, offBy(floor-staying, ofGroup(groupOf(a), leaving)), "a drain left the group %s of %s with %d healthy allocations where the migrate block keeps %d: it is moving %s",
			a.TaskGroup, a.JobID, staying, floor, list(leaving))
	}
}

// floor is how many allocations the migrate block keeps in place.
func (v version) floor() int {
	return v.count() - history.Value(history.Value(v.group.Migrate).MaxParallel)
}

// countsForDrainer says whether the drainer takes an allocation for healthy, which it does once its health is known.
func countsForDrainer(a *history.Alloc) bool {
	return a.Wanted() && !a.Ended() && a.DeploymentStatus.Healthy != nil && !isMigrating(a)
}
