package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// maxRounds ends the repeats of a scenario whose runs keep ending with no verdict. Three rounds confirm a change.
const maxRounds = 5

// RunAgainst runs some cases, and then repeats them on both binaries until each difference from a baseline's outcomes
// is confirmed or has turned out to be chance.
func (s *Session) RunAgainst(folder string, cases []Case, count int, out *os.File) error {
	baseline, err := verdict.ReadBinary(s.Path(folder))
	if baseline == nil {
		return fmt.Errorf("the baseline: %w", err)
	} else if err != nil {
		fmt.Fprintln(out, "A part of the baseline cannot be used:", wording.OneLine(err.Error()))
	}
	binary, cannotRepeat := s.binaryOf(baseline)
	if cannotRepeat != nil {
		fmt.Fprintln(out, "No difference from the baseline can be confirmed, since", cannotRepeat)
	}
	for _, run := range s.Runs {
		run.Repeats = &verdict.Run{
			Format: verdict.Format, Nomad: binary, Timers: run.Timers, Target: run.Target, Results: []verdict.Result{},
			From: baseline.Dir, Dir: filepath.Join(run.Dir, verdict.RepeatsFolder),
		}
	}
	s.Announce(cases)
	s.RunAll(s.Everywhere(cases, count), out)

	for _, run := range s.Runs {
		rounds := map[string]int{}
		for s.ctx.Err() == nil {
			if err := run.ReadOutcomes(); err != nil {
				return err
			}
			c := verdict.Compare(baseline, run, s.judge.Defects)
			names := c.ToRepeat(func(name string) bool { return cannotRepeat == nil && rounds[name] < maxRounds })
			if len(names) == 0 {
				fmt.Fprint(out, "\n", report.ComparisonText(c))
				break
			}
			var items []Item
			for _, scenario := range slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return !slices.Contains(names, c.Name) }) {
				items = append(items, repeats(c, scenario, rounds[scenario.Name])...)
				rounds[scenario.Name]++
			}
			fmt.Fprintf(out, "\nRepeating %s, to tell changes from chance\n", wording.Count(len(names), "scenario"))
			s.RunAll(items, out)
		}
	}
	return nil
}

// repeats returns a scenario's next runs. Each round doubles them, since most chance shows in the first.
func repeats(c verdict.Comparison, scenario Case, round int) (items []Item) {
	if slices.Contains(c.Missing, scenario.Name) {
		return []Item{{c.New.Repeats, scenario}}
	}
	older, newer := c.Runs(scenario.Name)
	want := min(2*min(older, newer), compare.Runs)
	// Some runs may not have got as far as the difference, so enough of them need not be enough for it.
	items = slices.Repeat([]Item{{c.New.Repeats, scenario}}, max(want-older, wording.Either(round >= 3 || older <= newer, 1, 0)))
	return append(items, slices.Repeat([]Item{{c.New, scenario}}, max(want-newer, wording.Either(round >= 3 || newer <= older, 1, 0)))...)
}

// binaryOf finds the binary that a baseline was run on: among those under test, where it was, or by its version.
// With an error, it still returns what the baseline says of it.
func (s *Session) binaryOf(baseline *verdict.Run) (release.Binary, error) {
	want := baseline.Nomad
	if s.target.Kind() != verdict.Local {
		return want, errors.New("only local clusters can run both binaries")
	}
	for _, run := range s.Runs {
		if run.Nomad.Same(want) {
			return run.Nomad, nil
		}
	}
	for _, name := range []string{want.Path, string(want.Version)} {
		if found, err := s.Resolve(name); err == nil && found.Same(want) {
			return found, nil
		}
	}
	return want, fmt.Errorf("its binary (sha256 %.12s) is no longer at %s, and is not the release %s", want.Hash(), want.Path, want.Version)
}
