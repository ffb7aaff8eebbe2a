package verdict

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Recheck judges the histories at a path again, and changes nothing there. The
// path is a results folder, any folder with histories, or one history.
func (j Judge) Recheck(path string) ([]*Run, error) {
	t := tree{histories: []string{path}}
	if info, err := os.Stat(path); path == "" || err == nil && info.IsDir() {
		if t, err = loadTree(path); err != nil && !errors.Is(err, ErrNoResults) {
			return nil, err
		}
	}
	runs := t.runs
	for _, run := range runs {
		for i, r := range run.Results {
			run.Results[i], _ = j.rejudge(run, r)
		}
	}
	// A history has no result if its run crashed, or if it was copied by itself.
	for _, file := range t.orphans() {
		log, err := history.ReadFile(file)
		if err != nil {
			return nil, err
		}
		version := release.Version(log.Nomad)
		i := slices.IndexFunc(runs, func(run *Run) bool { return run.Nomad.Version == version })
		if i < 0 {
			i, runs = len(runs), append(runs, &Run{Nomad: release.Binary{Version: version}, Dir: log.Nomad})
		}
		runs[i].Results = append(runs[i].Results, j.decideOrphan(log))
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s holds no histories", path)
	}
	return runs, nil
}

// decideOrphan judges a history that has no result.
func (j Judge) decideOrphan(log *history.Log) Result {
	r := Result{Name: log.Scenario, Rule: log.Rule, Seconds: log.End.Seconds()}
	if log.Checks == nil {
		r.Unchecked = []history.Unchecked{{Check: "own-checks", Reason: "this history does not hold them"}}
		// Without the own checks, the history cannot show that a defect in one of them is fixed.
		j.Defects = slices.Clone(j.Defects)
		for i, d := range j.Defects {
			j.Defects[i].Intermittent = d.Intermittent || slices.ContainsFunc(d.Checks, func(check string) bool { return !isInvariant(check) })
		}
	}
	return j.Decide(r, release.Version(log.Nomad), log)
}

// rejudge judges a stored result by its history. The history is nil if it is missing, or belongs to another result.
func (j Judge) rejudge(run *Run, stored Result) (Result, *history.Log) {
	// The explorer keeps no history of its search, or of a finding that it did not run again.
	if stored.Folder == "" && (!stored.Verdict.Judged() || stored.Family() == ExploreFamily) {
		return stored, nil
	}
	r := stored
	log, err := history.ReadFile(run.HistoryPath(r))
	if err == nil {
		err = run.verifyHistory(r, log)
	}
	if err != nil {
		log, r.Reason, r.Untrusted, r.Lacks = nil, err.Error(), true, ""
	} else if len(log.MarksOf(history.Abandoned)) == 0 {
		r.Lacks = "" // it ran to its end, so it lacked nothing
	}
	return j.Decide(r, run.Nomad.Version, log), log
}

func (r *Run) verifyHistory(result Result, log *history.Log) error {
	// The explorer names a finding after running it, so the history has a different name.
	explored := result.Family() == ExploreFamily && strings.HasPrefix(log.Scenario, ExploreFamily+"/")
	switch {
	case log.Scenario != result.Name && !explored:
		return fmt.Errorf("%s is the history of %s", r.HistoryPath(result), log.Scenario)
	case release.Version(log.Nomad) != r.Nomad.Version:
		return fmt.Errorf("%s is a history of Nomad %s", r.HistoryPath(result), log.Nomad)
	case log.SHA256 != "" && log.SHA256 != r.Nomad.SHA256:
		return fmt.Errorf("%s is a history of another binary (sha256 %.12s)", r.HistoryPath(result), log.SHA256)
	}
	return nil
}
