package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Matrix is each scenario's verdict on each release, oldest first.
type Matrix struct {
	Releases []string
	Rows     []MatrixRow
}

// MatrixRow is one scenario across the releases.
type MatrixRow struct {
	Name string
	// Verdicts has the worst verdict on each release, or "" where the scenario did not run.
	Verdicts []verdict.Verdict
	// Changes has the releases at which Nomad started or stopped breaking a rule.
	Changes []Change
}

// ChangeSummary lists the changes, such as "holds from 1.6.3, breaks at 1.9.7".
func (r MatrixRow) ChangeSummary() string {
	var changes []string
	for _, change := range r.Changes {
		changes = append(changes, wording.Either(change.Broke, "breaks at ", "holds from ")+change.Release)
	}
	return strings.Join(changes, ", ")
}

func (r MatrixRow) cells() []string {
	cells := []string{r.Name}
	for _, v := range r.Verdicts {
		cells = append(cells, cmp.Or(string(v), "-"))
	}
	return append(cells, r.ChangeSummary())
}

// Change is a release at which a scenario's outcome differs from that on the previous release with a verdict.
type Change struct {
	Release string
	Broke   bool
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
	fmt.Fprintf(table, "SCENARIO\t%s\tCHANGES\n", strings.Join(m.Releases, "\t"))
	for _, row := range m.Rows {
		fmt.Fprintln(table, Printable(strings.Join(row.cells(), "\t")))
	}
	_ = table.Flush() // a strings.Builder cannot fail
	return text.String()
}
