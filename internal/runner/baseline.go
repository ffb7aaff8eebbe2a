package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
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
	stored, err := verdict.LoadBinary(s.Path(folder))
	if err != nil {
		return fmt.Errorf("the baseline: %w", err)
	}
	binary, cannotRepeat := s.binaryOf(stored[0])
	if cannotRepeat != nil {
		fmt.Fprintln(out, "No difference from the baseline can be confirmed, since", cannotRepeat)
	} else if s.FailFast {
		s.lookForChanges(binary, out)
	}
	for _, run := range s.Runs {
		run.Repeats = &verdict.Run{
			Format: verdict.Format, Nomad: binary, Timers: run.Timers, Target: run.Target, Results: []verdict.Result{},
			From: verdict.MergeByBinary(stored)[0].Folder(), Dir: filepath.Join(run.Dir, verdict.RepeatsFolder),
		}
	}
	s.Announce(cases)
	var watched sync.Map
	s.runAll(s.Everywhere(cases, count), out, func(item Item) {
		if _, taken := watched.LoadOrStore(item.Run.Dir+item.Case.Name, true); s.FailFast && !taken {
			s.watch(stored, item, cannotRepeat == nil)
		}
	})
	if s.stopped() {
		return nil
	}

	baseline, err := verdict.MergeOutcomes(stored)
	if err != nil {
		fmt.Fprintln(out, "A part of the baseline cannot be used:", wording.OneLine(err.Error()))
	}
	for _, run := range s.Runs {
		rounds := map[string]int{}
		for s.work.Err() == nil {
			if err := run.ReadOutcomes(); err != nil {
				return err
			}
			c := verdict.Compare(baseline, run, s.judge.Defects)
			names := c.ToRepeat(func(name string) bool { return cannotRepeat == nil && rounds[name] < maxRounds })
			if confirmed := c.Confirmed(); len(confirmed) > 0 {
				s.stopAt(run, confirmed[0].Scenarios()[0], confirmed[0].String())
			}
			if len(names) == 0 || s.stopped() {
				fmt.Fprint(out, "\n", report.ComparisonText(c))
				break
			}
			var items []Item
			for _, scenario := range slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return !slices.Contains(names, c.Name) }) {
				items = append(items, repeats(c, run, scenario, rounds[scenario.Name])...)
				rounds[scenario.Name]++
			}
			fmt.Fprintf(out, "\nRepeating %s, to tell changes from chance\n", wording.Count(len(names), "scenario"))
			s.RunAll(items, out)
		}
	}
	return nil
}

// watch compares a scenario as soon as it has a result, for --fail-fast. It repeats one that differs until it is known
// whether that is chance, and stops the run at a regression or a confirmed change.
func (s *Session) watch(baseline []*verdict.Run, item Item, canRepeat bool) {
	name := item.Case.Name
	for round := 0; s.work.Err() == nil; round++ {
		s.Results.mu.Lock()
		candidate := item.Run.Only(name)
		s.Results.mu.Unlock()
		c, regression := verdict.Gate{Defects: s.judge.Defects}.CompareScenario(name, baseline, candidate)
		switch confirmed := c.Confirmed(); {
		case regression != "":
			s.stopAt(item.Run, name, regression)
		case len(confirmed) > 0:
			s.stopAt(item.Run, name, confirmed[0].String())
		case len(c.Unconfirmed()) == 0 || !canRepeat || round == maxRounds:
			return
		default:
			// The first round rules out most chance. After that one scenario goes at a time, since a real change may show
			// in all of them, and one is enough to confirm it.
			if round == 1 {
				s.confirming.Lock()
				defer s.confirming.Unlock()
			}
			_ = cluster.Each(repeats(c, item.Run, item.Case, round), func(repeat Item) error {
				s.Run(repeat.Run, repeat.Case, nil)
				return nil
			})
		}
	}
}

// repeats returns a scenario's next runs. Each round doubles them, since most chance shows in the first.
func repeats(c verdict.Comparison, run *verdict.Run, scenario Case, round int) (items []Item) {
	if slices.Contains(c.Missing, scenario.Name) {
		return []Item{{run.Repeats, scenario}}
	}
	older, newer := c.Runs(scenario.Name)
	want := min(2*min(older, newer), compare.Runs)
	// Some runs may not have got as far as the difference, so enough of them need not be enough for it.
	items = slices.Repeat([]Item{{run.Repeats, scenario}}, max(want-older, wording.Either(round >= 3 || older <= newer, 1, 0)))
	return append(items, slices.Repeat([]Item{{run, scenario}}, max(want-newer, wording.Either(round >= 3 || newer <= older, 1, 0)))...)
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
