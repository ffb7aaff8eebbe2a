package verdict

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Comparison is how the outcomes on one binary differ from those on a baseline.
type Comparison struct {
	Old, New *Run
	// Changes has those that no entry of the user's accepts, confirmed or not.
	Changes  []compare.Change
	Accepted []AcceptedChange
	// Missing has the scenarios for which the baseline has no outcome, or only that of other jobs, though it could have.
	Missing []string
	// Incomparable says why some other scenarios were left out, by scenario.
	Incomparable map[string]string
	// Scenarios and Facts count what was compared.
	Scenarios, Facts int

	chance map[compare.Shift]bool
}

// AcceptedChange is a change with the entry that accepts it.
type AcceptedChange struct {
	compare.Change
	Entry Defect
}

// Confirmed returns the changes that repeats have confirmed, and Unconfirmed those that may be chance.
func (c Comparison) Confirmed() []compare.Change {
	return where(c.Changes, func(change compare.Change) bool { return change.Confirmed })
}

func (c Comparison) Unconfirmed() []compare.Change {
	return where(c.Changes, func(change compare.Change) bool { return !change.Confirmed })
}

// Open lists the scenarios that need more runs before the comparison is complete.
func (c Comparison) Open() []string {
	names := slices.Clone(c.Missing)
	for _, change := range c.Unconfirmed() {
		names = append(names, change.Scenarios()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ToRepeat returns the few of those that should be run next.
func (c Comparison) ToRepeat(canRepeat func(scenario string) bool) []string {
	seconds := map[string]float64{}
	for _, r := range c.New.Results {
		seconds[r.Name] = r.Seconds
	}
	names := append(compare.ToRepeat(c.Changes, c.chance, seconds, canRepeat), where(c.Missing, canRepeat)...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Runs counts a scenario's runs that have an outcome, on the baseline and on the candidate.
func (c Comparison) Runs(scenario string) (older, newer int) {
	count := func(run *Run) int {
		return len(where(run.Of(scenario), func(r Result) bool { return r.outcome != nil && r.outcome.setting == c.New.setting() }))
	}
	return count(c.Old), count(c.New)
}

// ExitStatus is 1 if behaviour changed; else 2 if that cannot be said; else 0.
func (c Comparison) ExitStatus() int {
	switch {
	case len(c.Confirmed()) > 0:
		return 1
	case len(c.Open()) > 0 || c.Scenarios == 0:
		return 2
	}
	return 0
}

// reduced is a result's outcome, with the conditions under which it came about.
type reduced struct {
	*compare.Outcome
	setting setting
}

// setting is what outcomes must have in common to be compared.
type setting struct {
	target Target
	timers string
}

func (r *Run) setting() setting { return setting{r.Target, r.Timers} }

// reduce gives a result its outcome, if its history is one to go by.
func (r *Run) reduce(result *Result, log *history.Log) {
	if log != nil && result.Verdict.Judged() && !result.Untrusted && log.Incomplete() == nil && result.Family() != ExploreFamily {
		result.outcome = &reduced{compare.Of(log), r.setting()}
		result.outcome.Source = r.HistoryPath(*result)
	}
}

// ReadOutcomes reads the histories of the results that have no outcome yet, those of the baseline's repeats too.
func (r *Run) ReadOutcomes() (errs error) {
	for i := range r.Results {
		result := &r.Results[i]
		if result.outcome != nil || !result.Verdict.Judged() || result.Folder == "" {
			continue
		}
		log, err := history.ReadFile(r.HistoryPath(*result))
		if err == nil {
			err = errors.Join(r.verifyHistory(*result, log), log.Incomplete())
		}
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s on %s: %w", result.Name, r.Label(), err))
			continue
		}
		r.reduce(result, log)
	}
	if r.Repeats != nil {
		errs = errors.Join(errs, r.Repeats.ReadOutcomes())
	}
	return errs
}

// ReadBinary reads the results and the outcomes of the one binary that a folder has, at any depth. If only some histories
// cannot be read, it returns the rest with the error.
func ReadBinary(folder string) (*Run, error) {
	runs, err := LoadBinary(folder)
	if err != nil {
		return nil, err
	}
	return MergeOutcomes(runs)
}

// LoadBinary returns the runs in and below a folder, which must all be of one binary. It reads no history.
func LoadBinary(folder string) ([]*Run, error) {
	runs, err := LoadAll(folder)
	if err != nil {
		return nil, err
	}
	if merged := MergeByBinary(runs); len(merged) > 1 {
		return nil, fmt.Errorf("%s holds %d binaries: name the folder of one, such as %s", folder, len(merged), merged[0].Dir)
	}
	return runs, nil
}

// MergeOutcomes reads the outcomes of one binary's runs, and merges those. It returns what it could read along with any error.
func MergeOutcomes(runs []*Run) (_ *Run, err error) {
	for _, run := range runs {
		if err = errors.Join(err, run.ReadOutcomes()); run.Interrupted {
			err = errors.Join(err, fmt.Errorf("the run in %s was interrupted", run.Dir))
		}
	}
	return MergeByBinary(runs)[0], err
}

// WithRepeats returns a baseline together with the repeats of it that a run has made.
func (r *Run) WithRepeats(candidate *Run) *Run {
	all := new(*r)
	if candidate.Repeats != nil && candidate.Repeats.Nomad.Same(r.Nomad) && candidate.Repeats != r {
		all.Results = slices.Concat(r.Results, candidate.Repeats.Results)
	}
	return all
}

// Compare compares the outcomes that have been read. Of defects it uses the entries that accept changes.
func Compare(baseline, candidate *Run, defects Defects) Comparison {
	c := Comparison{Old: baseline.WithRepeats(candidate), New: candidate, Incomparable: map[string]string{}, chance: map[compare.Shift]bool{}}
	older, newer := outcomesOf(c.Old), outcomesOf(c.New)
	var differences []compare.Difference
	for _, name := range slices.Sorted(maps.Keys(newer)) {
		shared, ok := sharedSetting(older[name], newer[name])
		if !ok {
			if slices.ContainsFunc(c.Old.Of(name), func(r Result) bool { return r.Lacks == ReleaseLacks }) {
				c.Incomparable[name] = "the baseline's release lacks what it needs"
			} else {
				c.Missing = append(c.Missing, name)
			}
			continue
		}
		s := compare.Differ(name, older[name][shared], newer[name][shared])
		if s.Incomparable != "" {
			c.Incomparable[name] = s.Incomparable
			continue
		}
		// Once the baseline has been run again, a job that it still lacks is one that its release cannot have.
		if s.NewJobs && len(c.Old.Of(name)) == len(baseline.Of(name)) {
			c.Missing = append(c.Missing, name)
		}
		differences, c.Facts, c.Scenarios = append(differences, s.Differences...), c.Facts+s.Facts, c.Scenarios+1
		maps.Copy(c.chance, s.Chance)
	}
	for _, entry := range defects.On(candidate.Nomad.Version) {
		for _, change := range compare.Group(where(differences, entry.acceptsDifference)) {
			c.Accepted = append(c.Accepted, AcceptedChange{change, entry})
		}
		differences = slices.DeleteFunc(differences, entry.acceptsDifference)
	}
	c.Changes = compare.Group(differences)
	return c
}

// sharedSetting returns a setting that both binaries ran a scenario in. It prefers a local one, since only those can be repeated.
func sharedSetting(older, newer bySetting) (shared setting, ok bool) {
	for _, s := range slices.SortedFunc(maps.Keys(newer), func(a, b setting) int {
		return cmp.Or(cmp.Compare(a.target, b.target), cmp.Compare(a.timers, b.timers))
	}) {
		if len(older[s]) > 0 && (!ok || s.target == Local && shared.target != Local) {
			shared, ok = s, true
		}
	}
	return shared, ok
}

type bySetting map[setting][]*compare.Outcome

// outcomesOf returns a run's outcomes by scenario.
func outcomesOf(run *Run) map[string]bySetting {
	all := map[string]bySetting{}
	for _, r := range run.Results {
		if r.outcome == nil {
			continue
		}
		if all[r.Name] == nil {
			all[r.Name] = bySetting{}
		}
		all[r.Name][r.outcome.setting] = append(all[r.Name][r.outcome.setting], r.outcome.Outcome)
	}
	return all
}

func (d Defect) acceptsDifference(diff compare.Difference) bool {
	return slices.ContainsFunc(d.Shifts, func(s compare.Shifts) bool { return s.Has(diff.Shift) }) &&
		(d.names(diff.Scenario) || d.Scenario == AnyScenario && d.ShowsIn == nil) && (d.ChangedJobs == nil || slices.Contains(d.ChangedJobs, diff.Job))
}
