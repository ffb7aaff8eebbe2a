package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// families groups results by family. Families and scenarios are sorted by name, and repeats keep their order.
func families(results []verdict.Result) [][]verdict.Result {
	byName := map[string][]verdict.Result{}
	for _, r := range results {
		byName[r.Family()] = append(byName[r.Family()], r)
	}
	var groups [][]verdict.Result
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		slices.SortStableFunc(byName[name], func(a, b verdict.Result) int { return strings.Compare(a.Name, b.Name) })
		groups = append(groups, byName[name])
	}
	return groups
}

func worstFirst(a, b verdict.Result) int {
	return slices.Index(verdict.All, a.Verdict) - slices.Index(verdict.All, b.Verdict)
}
