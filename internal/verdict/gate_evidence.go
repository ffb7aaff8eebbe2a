package verdict

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// This file gives the gate its results. It trusts no stored verdict to let a release through:
// each history is judged again, by the known defects that the gate itself was given.

// Read judges the results in and below some folders, against those in the baseline's folder if one is named.
func (g Gate) Read(folders []string, baseline string) Decision {
	var unreadable error
	if baseline != "" {
		var err error
		if g.Baseline, err = Load(baseline); err != nil {
			unreadable = fmt.Errorf("the baseline: %w", err)
		}
		for _, run := range g.Baseline {
			g.review(run, false)
		}
	}

	var runs []*Run
	for _, folder := range folders {
		f, err := find(folder)
		unreadable = errors.Join(unreadable, err)
		named, _ := filepath.Abs(folder) // find has reported any error
		for _, run := range f.runs {
			// A baseline may be kept in a folder of its own below the candidate's.
			keptBelow := run.Dir != named && filepath.Dir(run.Dir) != named && slices.ContainsFunc(g.Baseline, run.isIn) && len(f.runs) > len(g.Baseline)
			if !keptBelow && !slices.ContainsFunc(runs, run.isIn) {
				g.review(run, true)
				runs = append(runs, run)
			}
		}
		unreadable = errors.Join(unreadable, g.addUnclaimed(f))
	}
	return g.Decide(runs, unreadable)
}

// review replaces a run's results with what their histories say.
func (g Gate) review(run *Run, candidate bool) {
	for i, stored := range run.Results {
		r, log := Judge{Defects: g.Defects}.again(run, stored)
		if log != nil {
			r.began = log.Started
		}
		r.flaw = flawOf(stored, r, log)
		if candidate && stored.Verdict == Fail {
			r = g.keepFailure(run, stored, r, log)
		} else if stored.Verdict == Error && r.Verdict != Fail {
			r.Verdict = Error
		}
		run.Results[i] = r
	}
}

// flawOf says why a stored result cannot be taken as it stands, if it cannot.
func flawOf(stored, again Result, log *history.Log) string {
	unlisted := slices.ContainsFunc(stored.Violations, func(v Violation) bool { return v.Known == nil })
	switch {
	case !stored.Verdict.Judged():
		return ""
	case again.Verdict == Error:
		return fmt.Sprintf("its result says %s, but %s", stored.Verdict, again.Reason)
	case stored.Verdict == Pass && (len(stored.Violations) > 0 || stored.RuleVerdict == Fail) || stored.Verdict != Fail && unlisted:
		return fmt.Sprintf("its result says %s, and has a broken check", stored.Verdict)
	case stored.Verdict == Known && len(stored.Violations)+len(again.Violations) == 0:
		return "its result says known, and has no broken check"
	case log != nil && log.Lacking() != nil:
		return log.Lacking().Error()
	}
	return ""
}

// keepFailure holds a run's own fail against the binary, even where the history does not show it or we have listed the defect since.
// Only the user's file can accept it.
func (g Gate) keepFailure(run *Run, stored, again Result, log *history.Log) Result {
	users := g.Defects.On(run.Nomad.Version).where(func(d Defect) bool { return d.Users })
	failures := slices.DeleteFunc(slices.Clone(stored.Violations), func(v Violation) bool { return v.Known != nil })
	if len(failures) == 0 {
		// The run was strict, or its result does not say what broke.
		failures = breaches(stored)
	}
	if again.Untrusted {
		again.Violations, again.Untrusted = nil, false
	}
	again.Verdict = Fail
	for _, failure := range failures {
		i := slices.IndexFunc(again.Violations, func(v Violation) bool {
			return v.Check == failure.Check && v.At == failure.At && slices.Equal(v.Allocs, failure.Allocs) && (failure.Agent == "" || v.Agent == failure.Agent)
		})
		if i < 0 {
			i, again.Violations = len(again.Violations), append(again.Violations, failure)
		}
		users.recognise(again.Name, &again.Violations[i], log)
	}
	return again
}

// addUnclaimed looks at the histories that no results.json lists. One in which a rule broke joins
// the results of its binary. The error names those that show a broken rule and cannot be judged.
func (g Gate) addUnclaimed(f found) (unjudged error) {
	for _, path := range f.unclaimed() {
		log, err := history.ReadFile(path)
		// A plain test's has no rule, and is not judged.
		if err != nil || log.Rule == "" {
			continue
		}
		r := Judge{Defects: g.Defects}.DecideAlone(log)
		run := f.runOf(path, log)
		switch {
		case r.Broke() && run != nil:
			folder, _ := filepath.Rel(run.Dir, filepath.Dir(path)) // both are absolute
			r.Folder, r.unclaimed = filepath.ToSlash(folder), true
			run.Results = append(run.Results, r)
		case r.Verdict == Fail:
			unjudged = errors.Join(unjudged, fmt.Errorf("%s shows a broken rule, on a Nomad %s of which there are no results", path, log.Nomad))
		case slices.ContainsFunc(r.Violations, func(v Violation) bool { return v.Known == nil }):
			unjudged = errors.Join(unjudged, fmt.Errorf("%s has no result, and shows a broken rule, but %s", path, r.Reason))
		}
	}
	return unjudged
}

// sharesEvidence reports whether two runs are one, or copies of one.
func (r *Run) sharesEvidence(other *Run) bool {
	return r.isIn(other) || slices.ContainsFunc(r.Results, func(mine Result) bool {
		return !mine.began.IsZero() && slices.ContainsFunc(other.Of(mine.Name), func(theirs Result) bool { return mine.began.Equal(theirs.began) })
	})
}
