package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Omission is some checks that could not be decided for one reason, with the scenarios in which that was so.
type Omission struct {
	Checks    []string
	Reason    string
	Scenarios []string
}

func (o Omission) String() string {
	return fmt.Sprintf("%s, in %s: %s", firstThree(o.Checks), firstThree(o.Scenarios), o.Reason)
}

func firstThree(names []string) string {
	if len(names) <= 3 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:3], ", "), len(names)-3)
}

// UncheckedIn returns what was left out of each scenario's verdict, with the omissions that leave out the most first.
// A check was not left out if a later moment decided it, or another run of the scenario, as on another target.
func UncheckedIn(results []Result) (omissions []Omission) {
	var order []history.Unchecked
	scenarios := map[history.Unchecked][]string{}
	for _, r := range results {
		for _, u := range r.Unchecked {
			decided := slices.ContainsFunc(results, func(other Result) bool {
				return other.Name == r.Name && other.Verdict.Judged() && !slices.ContainsFunc(other.Unchecked, func(o history.Unchecked) bool { return o.Check == u.Check && !o.DecidedLater })
			})
			if decided || u.DecidedLater || !r.Verdict.Judged() || slices.Contains(scenarios[u], r.Name) {
				continue
			}
			if scenarios[u] == nil {
				order = append(order, u)
			}
			scenarios[u] = append(scenarios[u], r.Name)
		}
	}
	slices.SortStableFunc(order, func(a, b history.Unchecked) int { return cmp.Compare(a.Check, b.Check) })
	for _, u := range order {
		i := slices.IndexFunc(omissions, func(o Omission) bool { return o.Reason == u.Reason && slices.Equal(o.Scenarios, scenarios[u]) })
		if i < 0 {
			i, omissions = len(omissions), append(omissions, Omission{Reason: u.Reason, Scenarios: scenarios[u]})
		}
		omissions[i].Checks = append(omissions[i].Checks, u.Check)
	}
	slices.SortStableFunc(omissions, func(a, b Omission) int { return len(b.Checks)*len(b.Scenarios) - len(a.Checks)*len(a.Scenarios) })
	return omissions
}
