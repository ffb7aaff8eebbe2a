package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Group groups differences into changes of behaviour. Confirmed changes come first.
//
// Once a job runs something else on the new binary, most of what is said of it differs too. So all of that is one change,
// which is known by how it begins. Any other difference goes with those of the same value, wherever they are.
func Group(differences []Difference) []Change {
	byJob := map[string][]Difference{}
	for _, d := range differences {
		byJob[d.place()] = append(byJob[d.place()], d)
	}
	byBeginning := map[string]*Change{}
	add := func(jobType string, first, following []Difference) {
		key := fmt.Sprintf("%s %q", jobType, shiftsOf(first))
		c := cmp.Or(byBeginning[key], &Change{JobType: jobType})
		c.Differences, c.Following = append(c.Differences, first...), append(c.Following, following...)
		c.Confirmed = c.Confirmed || !slices.ContainsFunc(first, func(d Difference) bool { return !d.Confirmed() })
		byBeginning[key] = c
	}
	for _, place := range slices.Sorted(maps.Keys(byJob)) {
		before, first, following := splitAtDivergence(byJob[place])
		if len(first) > 0 {
			add(first[0].JobType, first, following)
		}
		for _, unit := range units(before) {
			add("", unit, nil)
		}
	}
	all := joinByPlaces(byBeginning)
	for i := range all {
		all[i].summarise()
	}
	order := Aspects()
	slices.SortStableFunc(all, func(a, b Change) int {
		if a.Confirmed != b.Confirmed {
			return wording.Either(a.Confirmed, -1, 1)
		}
		return cmp.Or(slices.Index(order, a.Aspect)-slices.Index(order, b.Aspect), len(b.Scenarios())-len(a.Scenarios()))
	})
	return all
}

func (d Difference) place() string { return d.Scenario + " " + d.Job }

// splitAtDivergence divides a job's differences at the first moment at which it runs something else.
func splitAtDivergence(differences []Difference) (before, first, following []Difference) {
	diverging := slices.DeleteFunc(slices.Clone(differences), func(d Difference) bool { return !aspectNamed[d.Aspect].runs })
	if len(diverging) == 0 {
		return differences, nil, nil
	}
	from := slices.MinFunc(diverging, func(a, b Difference) int { return cmp.Compare(a.New.At, b.New.At) }).New.At
	for _, d := range differences {
		switch {
		case d.New.At < from:
			before = append(before, d)
		case d.New.At == from && aspectNamed[d.Aspect].runs:
			first = append(first, d)
		default:
			following = append(following, d)
		}
	}
	return before, first, following
}

// units divides a job's differences into what can change by itself: a value, or all the values of one state.
func units(differences []Difference) (all [][]Difference) {
	for _, d := range differences {
		i := slices.IndexFunc(all, func(unit []Difference) bool {
			return aspectNamed[d.Aspect].together && unit[0].Aspect == d.Aspect && unit[0].New.At == d.New.At
		})
		if i < 0 {
			all = append(all, []Difference{d})
		} else {
			all[i] = append(all[i], d)
		}
	}
	return all
}

// joinByPlaces joins the changes that show in just the same jobs, such as the old and the new text of a message.
func joinByPlaces(changes map[string]*Change) (all []Change) {
	index := map[string]int{}
	for _, beginning := range slices.Sorted(maps.Keys(changes)) {
		c := changes[beginning]
		key := fmt.Sprintf("%q %t %q", c.JobType, c.Confirmed, distinct(c.Differences, Difference.place))
		if i, seen := index[key]; seen {
			all[i].Differences = append(all[i].Differences, c.Differences...)
		} else {
			index[key], all = len(all), append(all, *c)
		}
	}
	return all
}

// summarise fills in the shifts, and puts the best example first.
func (c *Change) summarise() {
	c.Shifts = shiftsOf(c.Differences)[0]
	c.Effects = shiftsOf(slices.DeleteFunc(slices.Concat(c.Differences, c.Following), func(d Difference) bool { return c.Has(d.Shift) }))
	order := Aspects()
	slices.SortStableFunc(c.Differences, func(a, b Difference) int {
		return cmp.Or(b.Runs-a.Runs, slices.Index(order, a.Aspect)-slices.Index(order, b.Aspect), cmp.Compare(a.Scenario, b.Scenario), cmp.Compare(a.New.At, b.New.At))
	})
}
