package verdict

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Read judges the results in and below some folders, and compares them with the baseline if one is named. It trusts no
// stored verdict to let a release ship: it judges each history again, with the gate's own known defects.
func (g Gate) Read(folders []string, baseline string) Decision {
	var unreadable error
	if baseline != "" {
		if g.Baseline, unreadable = loadBaseline(baseline); unreadable != nil {
			unreadable = fmt.Errorf("the baseline: %w", unreadable)
		}
		for _, run := range g.Baseline {
			g.rejudgeRun(run, false)
		}
	}

	var runs []*Run
	for _, folder := range folders {
		t, err := loadTree(folder)
		unreadable = errors.Join(unreadable, err)
		named, _ := filepath.Abs(folder) // loadTree has reported any error
		for _, run := range t.runs {
			// A baseline that is stored in a subfolder of the candidate's folder is not a candidate.
			isBaseline := run.Dir != named && filepath.Dir(run.Dir) != named && slices.ContainsFunc(g.Baseline, run.sameDir) && len(t.runs) > len(g.Baseline)
			if !isBaseline && !slices.ContainsFunc(runs, run.sameDir) {
				g.rejudgeRun(run, true)
				runs = append(runs, run)
			}
		}
		unreadable = errors.Join(unreadable, g.addOrphans(t))
	}
	return g.decide(runs, unreadable)
}

// loadBaseline looks deeper only for a folder that has no run of its own, such as one with a folder for each shard. A
// baseline can have other binaries' runs below it.
func loadBaseline(folder string) ([]*Run, error) {
	runs, err := Load(folder)
	if errors.Is(err, ErrNoResults) {
		return LoadAll(folder)
	}
	return runs, err
}

// rejudgeRun replaces a run's results with what their histories say.
func (g Gate) rejudgeRun(run *Run, candidate bool) {
	for i, stored := range run.Results {
		r, log := Judge{Defects: g.Defects}.rejudge(run, stored)
		if log != nil {
			r.started = log.Started
		}
		r.damage = damageIn(stored, r, log)
		if candidate && stored.Verdict == Fail {
			r = g.keepFailure(run, stored, r, log)
		} else if stored.Verdict == Error && r.Verdict != Fail {
			r.Verdict = Error
		}
		if len(g.Baseline) > 0 {
			run.reduce(&r, log)
		}
		run.Results[i] = r
	}
	if run.Repeats != nil && candidate && len(g.Baseline) > 0 {
		g.rejudgeRun(run.Repeats, false)
	}
}

// damageIn says why a stored result is damaged, or returns "". It is damaged if nomad-e2e could not have written it,
// or if its history does not support it. The gate gives no verdict on a damaged result, whatever the user accepts.
func damageIn(stored, rejudged Result, log *history.Log) string {
	v, broken := stored.Verdict, len(stored.Violations) > 0
	// An unlisted violation means fail, unless the run was untrusted. Older results can also have one in a run that
	// then turned out to be unsupported, which its history decides.
	excused := !v.Judged() && stored.Untrusted || v == Unsupported && log != nil
	mustFail := slices.ContainsFunc(stored.Violations, Violation.Unlisted) && !excused
	switch {
	case v.Judged() && rejudged.Verdict == Error:
		return fmt.Sprintf("its result says %s, but %s", v, rejudged.Reason)
	case v == Pass && (broken || stored.RuleVerdict == Fail) || v != Fail && mustFail:
		return fmt.Sprintf("its result says %s, and has a broken check", v)
	case (v == Fail || v == Known) && !broken:
		return fmt.Sprintf("its result says %s, and has no broken check", v)
	case v != Fail && (v == Unsupported) != (stored.Lacks == ReleaseLacks || stored.Lacks == TargetLacks):
		return fmt.Sprintf("its result says %s, and lacks is %q", v, stored.Lacks)
	case v.Judged() && log != nil && log.Lacking() != nil:
		return log.Lacking().Error()
	}
	return ""
}

// keepFailure keeps a stored fail, even if the history does not show it or we have listed the defect since. Only the
// user's file can accept it.
func (g Gate) keepFailure(run *Run, stored, r Result, log *history.Log) Result {
	users := where(g.Defects.On(run.Nomad.Version), func(d Defect) bool { return d.FromUser })
	failures := where(stored.Violations, Violation.Unlisted)
	if len(failures) == 0 {
		failures = stored.Violations // the run was strict, so its known defects are what failed
	}
	if r.Untrusted {
		r.Violations = nil
	}
	r.Verdict = Fail
	for _, failure := range failures {
		i := slices.IndexFunc(r.Violations, func(v Violation) bool {
			return v.Check == failure.Check && v.At == failure.At && slices.Equal(v.Allocs, failure.Allocs) && (failure.Agent == "" || v.Agent == failure.Agent)
		})
		if i < 0 {
			i, r.Violations = len(r.Violations), append(r.Violations, failure)
		}
		users.markKnown(r.Name, &r.Violations[i], log)
	}
	return r
}

// addOrphans judges the histories that no results.json lists, and adds those with a broken rule to the results of their
// binary. The error names those that show a broken rule but cannot be judged.
func (g Gate) addOrphans(t tree) (errs error) {
	for _, path := range t.orphans() {
		log, err := history.ReadFile(path)
		// The history of a plain Go test has no rule, and is not judged.
		if err != nil || log.Rule == "" {
			continue
		}
		r := Judge{Defects: g.Defects}.decideOrphan(log)
		run := t.runOf(path, log)
		switch {
		case r.Broke() && run != nil:
			r.orphan = true
			run.Results = append(run.Results, r)
		case r.Verdict == Fail:
			errs = errors.Join(errs, fmt.Errorf("%s shows a broken rule, on a Nomad %s of which there are no results", path, log.Nomad))
		case slices.ContainsFunc(r.Violations, Violation.Unlisted):
			errs = errors.Join(errs, fmt.Errorf("%s has no result, and shows a broken rule, but %s", path, r.Reason))
		}
	}
	return errs
}

// sameOrCopy detects a copy by the start times of its histories.
func (r *Run) sameOrCopy(other *Run) bool {
	return r.sameDir(other) || slices.ContainsFunc(r.Results, func(mine Result) bool {
		return !mine.started.IsZero() && slices.ContainsFunc(other.Of(mine.Name), func(theirs Result) bool { return mine.started.Equal(theirs.started) })
	})
}
