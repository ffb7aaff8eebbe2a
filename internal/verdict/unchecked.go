package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Omission is a check that could not be decided, with the scenarios in which that was so.
type Omission struct {
	history.Unchecked
	Scenarios []string
}

func (o Omission) String() string {
	const mostNamed = 3
	where := strings.Join(o.Scenarios[:min(mostNamed, len(o.Scenarios))], ", ")
	if more := len(o.Scenarios) - mostNamed; more > 0 {
		where += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("%s, in %s: %s", o.Check, where, o.Reason)
}

// UncheckedIn returns what was left out of each scenario's verdict.
// A check was not left out if a later moment decided it, or another run of the scenario, as on another target.
func UncheckedIn(results []Result) (omissions []Omission) {
	for _, r := range results {
		for _, u := range r.Unchecked {
			decided := slices.ContainsFunc(results, func(other Result) bool {
				return other.Name == r.Name && other.Verdict.Judged() && !slices.ContainsFunc(other.Unchecked, func(o history.Unchecked) bool { return o.Check == u.Check && !o.DecidedLater })
			})
			if decided || u.DecidedLater || !r.Verdict.Judged() {
				continue
			}
			i := slices.IndexFunc(omissions, func(o Omission) bool { return o.Unchecked == u })
			if i < 0 {
				i, omissions = len(omissions), append(omissions, Omission{Unchecked: u})
			}
			if !slices.Contains(omissions[i].Scenarios, r.Name) {
				omissions[i].Scenarios = append(omissions[i].Scenarios, r.Name)
			}
		}
	}
	slices.SortStableFunc(omissions, func(a, b Omission) int { return cmp.Compare(a.Check, b.Check) })
	return omissions
}
