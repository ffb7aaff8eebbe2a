package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Matrix is each scenario's verdict on each release, oldest first.
type Matrix struct {
	Releases []string
	Rows     []MatrixRow
}

// MatrixRow is one scenario across the releases.
type MatrixRow struct {
	Name string
	// Verdicts has the gravest verdict on each release, or "" where the scenario did not run.
	Verdicts []verdict.Verdict
	// Changes says at which releases Nomad began or ceased to break a rule.
	Changes []Change
}

// Story lists the changes, such as "holds from 1.6.3, breaks at 1.9.7".
func (r MatrixRow) Story() string {
	var changes []string
	for _, change := range r.Changes {
		changes = append(changes, change.String())
	}
	return strings.Join(changes, ", ")
}

// Change is a release at which a scenario's outcome differs from that of the last one judged.
type Change struct {
	Release string
	Broke   bool
}

func (c Change) String() string {
	if c.Broke {
		return "breaks at " + c.Release
	}
	return "holds from " + c.Release
}

// NewMatrix arranges the results of several releases.
func NewMatrix(runs []*verdict.Run) Matrix {
	runs = slices.Clone(runs)
	slices.SortStableFunc(runs, func(a, b *verdict.Run) int { return a.Nomad.Version.Compare(b.Nomad.Version) })
	var m Matrix
	var names []string
	for _, run := range runs {
		m.Releases = append(m.Releases, run.Label())
		for _, r := range run.Results {
			names = append(names, r.Name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		row := MatrixRow{Name: name}
		var was *bool
		for _, run := range runs {
			v := verdict.Worst(run.Of(name))
			row.Verdicts = append(row.Verdicts, v)
			if v == "" || !v.Judged() {
				continue
			}
			broke := slices.ContainsFunc(run.Of(name), verdict.Result.Broke)
			if was != nil && *was != broke {
				row.Changes = append(row.Changes, Change{run.Label(), broke})
			}
			was = &broke
		}
		m.Rows = append(m.Rows, row)
	}
	return m
}

func (m Matrix) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	lines := []string{"SCENARIO\t" + strings.Join(m.Releases, "\t") + "\tCHANGES"}
	for _, row := range m.Rows {
		cells := []string{Printable(row.Name)}
		for _, v := range row.Verdicts {
			cells = append(cells, cmp.Or(string(v), "-"))
		}
		lines = append(lines, strings.Join(append(cells, row.Story()), "\t"))
	}
	_, _ = fmt.Fprintln(table, strings.Join(lines, "\n"))
	_ = table.Flush() // into memory
	return text.String()
}
