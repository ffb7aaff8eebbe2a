package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// bug is a row of bugs.tsv: the releases on which a scenario's rule fails and holds, as seen without this harness.
type bug struct {
	scenario     string
	fails, holds []string
}

func readBugs(path string) ([]bug, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comma, reader.FieldsPerRecord = '\t', 3
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var bugs []bug
	for _, row := range rows[1:] {
		bugs = append(bugs, bug{row[0], wording.SplitList(row[1]), wording.SplitList(row[2])})
	}
	return bugs, nil
}

// Every core scenario is checked on coreReleases.
var coreReleases = []string{"1.3.14", "1.6.3", release.Default}

// sample returns the newest tracked release that fails and the newest that holds, plus coreReleases if core is set.
func (b bug) sample(core bool) []string {
	var chosen []string
	for _, side := range [][]string{b.fails, b.holds} {
		side = slices.DeleteFunc(slices.Clone(side), func(v string) bool { return !slices.Contains(release.Tracked, v) })
		for i, v := range side {
			if i == len(side)-1 || core && slices.Contains(coreReleases, v) {
				chosen = append(chosen, v)
			}
		}
	}
	return chosen
}

// raceRuns is how many times the scenario of an intermittent bug is run.
const raceRuns = 3

// checkBugs runs a sample of the table in strict mode.
func checkBugs(bugs []bug) error {
	defects, err := verdict.LoadDefects("", nil)
	if err != nil {
		return err
	}
	// Most of these runs are meant to fail, so discard their output.
	quiet, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	runs, err := runTracked(true, func(s *runner.Session) (items []runner.Item) {
		for _, c := range catalogue {
			for _, run := range s.Runs {
				i, version := slices.IndexFunc(bugs, func(b bug) bool { return b.scenario == c.Name }), run.Nomad.Version
				if i < 0 || !slices.Contains(bugs[i].sample(c.Core), string(version)) {
					continue
				}
				racy := !slices.ContainsFunc(defects.On(version).Naming(c.Name), func(d verdict.Defect) bool { return !d.Intermittent })
				times := 1
				if racy && slices.Contains(bugs[i].fails, string(version)) {
					times = raceRuns
				}
				items = append(items, slices.Repeat([]runner.Item{{Run: run, Case: c}}, times)...)
			}
		}
		fmt.Printf("Checking the known bugs in %d runs.\n", len(items))
		return items
	}, quiet)
	if err != nil {
		return err
	}
	agreed, disagreements := compare(bugs, runs)
	fmt.Printf("bugs: %d passed, %d failed\n", agreed, len(disagreements))
	return errors.Join(disagreements...)
}

// compare checks results against the table and the known defects.
func compare(bugs []bug, runs []*verdict.Run) (agreed int, disagreements []error) {
	for _, run := range runs {
		for _, r := range run.Results {
			unlisted := slices.ContainsFunc(r.Violations, func(v verdict.Violation) bool { return v.Known == nil })
			if unlisted || r.Reason != "" && r.Lacks != verdict.ReleaseLacks && r.Verdict != verdict.Known {
				disagreements = append(disagreements, errors.New(report.Explain(run, r)))
			}
		}
		for _, b := range bugs {
			results, version := run.Of(b.scenario), string(run.Nomad.Version)
			fails := slices.Contains(b.fails, version)
			if len(results) == 0 || !fails && !slices.Contains(b.holds, version) {
				continue
			}
			failed := slices.ContainsFunc(results, func(r verdict.Result) bool {
				return r.RuleVerdict == verdict.Fail && (r.Verdict == verdict.Fail || !run.Strict)
			})
			held := !slices.ContainsFunc(results, func(r verdict.Result) bool { return r.RuleVerdict != verdict.Pass })
			if fails && failed || !fails && held {
				agreed++
				continue
			}
			disagreements = append(disagreements, fmt.Errorf("%s says that %s %s on %s, and the run says: %s",
				bugsPath, b.scenario, wording.Either(fails, "fails", "holds"), version, report.Line(results[0])))
		}
	}
	return agreed, disagreements
}
