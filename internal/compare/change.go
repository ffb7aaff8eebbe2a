package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Shifts is the values of one aspect that the new binary has less of, and more of.
type Shifts struct {
	Aspect   string
	Was, Now []string
}

// Has reports whether a shift is one of them.
func (s Shifts) Has(shift Shift) bool {
	return s.Aspect == shift.Aspect && slices.Contains(wording.Either(shift.More, s.Now, s.Was), shift.Value)
}

// shiftsOf returns what some differences have, in the order of the aspects.
func shiftsOf(differences []Difference) (all []Shifts) {
	for _, a := range aspects {
		values := map[bool]map[string]bool{false: {}, true: {}}
		for _, d := range differences {
			if d.Aspect == a.name {
				values[d.More][d.Value] = true
			}
		}
		if s := (Shifts{a.name, slices.Sorted(maps.Keys(values[false])), slices.Sorted(maps.Keys(values[true]))}); len(s.Was)+len(s.Now) > 0 {
			all = append(all, s)
		}
	}
	return all
}

// Change is one change of behaviour.
type Change struct {
	// Shifts is how it shows first, and Effects what else differs with it.
	Shifts
	Effects []Shifts
	// JobType is set if it is a change in what runs. All that differs in its jobs from then on is then among its effects.
	JobType string
	// Confirmed is set if it was confirmed somewhere. The other places then need no repeats of their own.
	Confirmed bool
	// Differences are those that tell it from other changes, with the best confirmed first. Following are the rest.
	Differences, Following []Difference
}

// Scenarios lists those that show the change.
func (c Change) Scenarios() []string {
	return distinct(c.Differences, func(d Difference) string { return d.Scenario })
}

// Jobs lists those that show the change.
func (c Change) Jobs() []string {
	return distinct(c.Differences, func(d Difference) string { return d.Job })
}

func distinct(differences []Difference, of func(Difference) string) (names []string) {
	for _, d := range differences {
		names = append(names, of(d))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Subject says what has changed.
func (c Change) Subject() string { return c.Aspect + when(c.JobType != "", " of "+c.JobType+" jobs") }

// FirstFew shortens a list of values for a summary.
func FirstFew(values []string) []string {
	const most = 6
	if len(values) <= most {
		return values
	}
	return append(slices.Clone(values[:most-1]), fmt.Sprintf("and %d more", len(values)-most+1))
}

// String says in one line what changed, and where.
func (c Change) String() string {
	text := c.Subject() + ":"
	if len(c.Was) > 0 {
		text += fmt.Sprintf(" less of %q", FirstFew(c.Was))
	}
	if len(c.Now) > 0 {
		text += fmt.Sprintf("%s more of %q", when(len(c.Was) > 0, ","), FirstFew(c.Now))
	}
	scenarios := c.Scenarios()
	return text + ", in " + wording.Either(len(scenarios) == 1, scenarios[0], wording.Count(len(scenarios), "scenario"))
}

// ToRepeat returns a few scenarios whose repeats would bring every unconfirmed change nearer to being settled.
// One place is enough to confirm a change, so it takes the scenario that shows the most for its seconds. To call a change
// chance takes every place. So for a value that has turned out to be chance somewhere, and has nowhere outlasted a repeat,
// they are all repeated at once.
func ToRepeat(changes []Change, chance map[Shift]bool, seconds map[string]float64, canRepeat func(scenario string) bool) []string {
	chosen := map[string]bool{}
	var open [][]Difference
	shows := map[string]int{}
	for _, c := range changes {
		places := slices.DeleteFunc(slices.Clone(c.Differences), func(d Difference) bool { return c.Confirmed || !canRepeat(d.Scenario) })
		for _, d := range places {
			chosen[d.Scenario] = chosen[d.Scenario] || places[0].Runs == 1 && chance[Shift{Aspect: d.Aspect, Value: d.Value}]
		}
		for _, name := range (Change{Differences: places}).Scenarios() {
			shows[name]++
		}
		if len(places) > 0 {
			open = append(open, places)
		}
	}
	yield := func(d Difference) float64 { return float64(shows[d.Scenario]) / max(1, seconds[d.Scenario]) }
	// A change that shows in few places leaves the least choice, so it chooses first.
	slices.SortStableFunc(open, func(a, b []Difference) int { return len(a) - len(b) })
	for _, places := range open {
		furthest := slices.DeleteFunc(slices.Clone(places), func(d Difference) bool { return d.Runs < places[0].Runs })
		if !slices.ContainsFunc(furthest, func(d Difference) bool { return chosen[d.Scenario] }) {
			chosen[slices.MaxFunc(furthest, func(a, b Difference) int { return cmp.Compare(yield(a), yield(b)) }).Scenario] = true
		}
	}
	maps.DeleteFunc(chosen, func(_ string, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(chosen))
}
