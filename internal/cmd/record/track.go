package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// track writes the track record from results folders, or from a new run if there are none.
func track(bugs []bug, folders []string) error {
	var runs []*verdict.Run
	for _, folder := range folders {
		loaded, err := verdict.Load(folder)
		if err != nil {
			return err
		}
		runs = append(runs, loaded...)
	}
	if len(folders) == 0 {
		var err error
		full, _ := runner.InProfile(catalogue, runner.FullProfile) // that profile exists
		if runs, err = runTracked(false, func(s *runner.Session) []runner.Item { return s.Everywhere(full, 1) }, os.Stdout); err != nil {
			return err
		}
	}
	runs = verdict.MergeByBinary(runs)
	slices.SortStableFunc(runs, func(a, b *verdict.Run) int { return a.Nomad.Version.Compare(b.Nomad.Version) })
	agreed, disagreements := compare(bugs, runs)
	fmt.Printf("%d cells agree with %s\n", agreed, bugsPath)
	return errors.Join(append(disagreements, os.WriteFile(trackRecordPath, []byte(trackRecord(bugs, runs)), 0o644))...)
}

func trackRecord(bugs []bug, runs []*verdict.Run) string {
	matrix := report.NewMatrix(runs)
	text := `# Track record

Each scenario on conda-forge's build of each tracked release, as root with fast timers.
Generated from a real run by ` + "`make track-record`" + `.

| Cell | Meaning |
|---|---|
| holds | no rule broke |
| **broken** | the scenario's own rule broke |
| *invariant* | its own rule held, and an invariant broke |
| - | the release lacks what the scenario needs |

A dagger marks the scenario of a bug in [testdata/bugs.tsv](../testdata/bugs.tsv).
[testdata/known-defects.yaml](../testdata/known-defects.yaml) explains every broken rule. A race can hold in one run by chance.

`
	rows := [][]string{append([]string{"Scenario"}, matrix.Releases...)}
	for _, row := range matrix.Rows {
		cells := []string{row.Name}
		if slices.ContainsFunc(bugs, func(b bug) bool { return b.scenario == row.Name }) {
			cells[0] += " †"
		}
		for _, run := range runs {
			cells = append(cells, cell(run.Of(row.Name)))
		}
		rows = append(rows, cells)
	}
	return text + wording.MarkdownTable(rows)
}

func cell(results []verdict.Result) string {
	switch worst := verdict.Worst(results); {
	case slices.ContainsFunc(results, func(r verdict.Result) bool { return r.RuleVerdict == verdict.Fail }):
		return "**broken**"
	case slices.ContainsFunc(results, verdict.Result.Broke):
		return "*invariant*"
	case worst == verdict.Unsupported:
		return "-"
	case worst == "" || worst == verdict.Error:
		return "no verdict"
	}
	return "holds"
}
