package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Change is the shifts of one aspect that show in the same jobs of the same scenarios.
type Change struct {
	Aspect string
	// The new binary has less of Was, and more of Now.
	Was, Now []string
	// Confirmed is set if each shift was confirmed somewhere. The other places then need no repeats of their own.
	Confirmed bool
	// Differences has the best confirmed first.
	Differences []Difference
}

// Scenarios lists those that show the change.
func (c Change) Scenarios() (names []string) {
	for _, d := range c.Differences {
		names = append(names, d.Scenario)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// FirstFew shortens a list of values for a summary. One task that was not started again lacks dozens of variables.
func FirstFew(values []string) []string {
	const most = 6
	if len(values) <= most {
		return values
	}
	return append(slices.Clone(values[:most-1]), fmt.Sprintf("and %d more", len(values)-most+1))
}

// String says in one line what changed, and where.
func (c Change) String() string {
	text := c.Aspect + ":"
	if len(c.Was) > 0 {
		text += fmt.Sprintf(" less of %q", FirstFew(c.Was))
	}
	if len(c.Now) > 0 {
		text += fmt.Sprintf("%s more of %q", when(len(c.Was) > 0, ","), FirstFew(c.Now))
	}
	scenarios := c.Scenarios()
	return text + ", in " + wording.Either(len(scenarios) == 1, scenarios[0], wording.Count(len(scenarios), "scenario"))
}

// Group groups differences by what changed. Confirmed changes come first.
func Group(differences []Difference) []Change {
	byShift := map[Shift][]Difference{}
	for _, d := range differences {
		byShift[d.Shift] = append(byShift[d.Shift], d)
	}
	type key struct {
		aspect, places string
		confirmed      bool
	}
	changes := map[key]*Change{}
	for _, shift := range slices.SortedFunc(maps.Keys(byShift), func(a, b Shift) int { return cmp.Compare(a.Value, b.Value) }) {
		shown, places := byShift[shift], map[string]bool{}
		for _, d := range shown {
			places[d.Scenario+" "+d.Job] = true
		}
		k := key{shift.Aspect, strings.Join(slices.Sorted(maps.Keys(places)), "\n"), slices.ContainsFunc(shown, Difference.Confirmed)}
		c := cmp.Or(changes[k], &Change{Aspect: k.aspect, Confirmed: k.confirmed})
		if changes[k], c.Differences = c, append(c.Differences, shown...); shift.More {
			c.Now = append(c.Now, shift.Value)
		} else {
			c.Was = append(c.Was, shift.Value)
		}
	}
	var all []Change
	for _, c := range changes {
		slices.SortStableFunc(c.Differences, func(a, b Difference) int {
			return cmp.Or(b.Runs-a.Runs, cmp.Compare(a.Scenario, b.Scenario), cmp.Compare(a.New.At, b.New.At))
		})
		all = append(all, *c)
	}
	order := Aspects()
	slices.SortFunc(all, func(a, b Change) int {
		if a.Confirmed != b.Confirmed {
			return wording.Either(a.Confirmed, -1, 1)
		}
		return cmp.Or(slices.Index(order, a.Aspect)-slices.Index(order, b.Aspect), len(b.Differences)-len(a.Differences), slices.Compare(a.Was, b.Was), slices.Compare(a.Now, b.Now))
	})
	return all
}

// ToRepeat returns a few scenarios whose repeats would bring every unconfirmed change nearer to being settled.
// One place is enough to confirm a change. To call it chance takes every place, so for a value that has already turned
// out to be chance somewhere, they are all repeated at once.
func ToRepeat(changes []Change, chance map[Shift]bool, canRepeat func(scenario string) bool) []string {
	chosen := map[string]bool{}
	var open [][]Difference
	shows := map[string]int{}
	for _, c := range changes {
		places := slices.DeleteFunc(slices.Clone(c.Differences), func(d Difference) bool { return c.Confirmed || !canRepeat(d.Scenario) })
		for _, d := range places {
			chosen[d.Scenario] = chosen[d.Scenario] || d.Runs == 1 && chance[Shift{Aspect: d.Aspect, Value: d.Value}]
		}
		for _, name := range (Change{Differences: places}).Scenarios() {
			shows[name]++
		}
		if len(places) > 0 {
			open = append(open, places)
		}
	}
	// A change that shows in few places leaves the least choice, so it chooses first.
	slices.SortStableFunc(open, func(a, b []Difference) int { return len(a) - len(b) })
	for _, places := range open {
		furthest := slices.DeleteFunc(slices.Clone(places), func(d Difference) bool { return d.Runs < places[0].Runs })
		if !slices.ContainsFunc(furthest, func(d Difference) bool { return chosen[d.Scenario] }) {
			chosen[slices.MaxFunc(furthest, func(a, b Difference) int { return shows[a.Scenario] - shows[b.Scenario] }).Scenario] = true
		}
	}
	maps.DeleteFunc(chosen, func(_ string, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(chosen))
}
