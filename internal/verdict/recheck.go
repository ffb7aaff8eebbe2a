package verdict

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Recheck judges the histories at a path again, and changes nothing there. The
// path is a results folder, any folder with histories, or one history.
func (j Judge) Recheck(path string) ([]*Run, error) {
	f := found{histories: []string{path}}
	if info, err := os.Stat(path); path == "" || err == nil && info.IsDir() {
		if f, err = find(path); err != nil && !errors.Is(err, ErrNoResults) {
			return nil, err
		}
	}
	runs := f.runs
	for _, run := range runs {
		for i, r := range run.Results {
			run.Results[i], _ = j.again(run, r)
		}
	}
	// What is left belongs to no result: a run that crashed, or histories kept by themselves.
	for _, file := range f.unclaimed() {
		log, err := history.ReadFile(file)
		if err != nil {
			return nil, err
		}
		version := release.Version(log.Nomad)
		i := slices.IndexFunc(runs, func(run *Run) bool { return run.Nomad.Version == version })
		if i < 0 {
			i, runs = len(runs), append(runs, &Run{Nomad: release.Binary{Version: version}, Dir: log.Nomad})
		}
		runs[i].Results = append(runs[i].Results, j.DecideAlone(log))
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s holds no histories", path)
	}
	return runs, nil
}

// DecideAlone judges a history that has no result.
func (j Judge) DecideAlone(log *history.Log) Result {
	r := Result{Name: log.Scenario, Rule: log.Rule, Seconds: log.End.Seconds()}
	if log.Checks == nil {
		r.Unchecked = []history.Unchecked{{Check: "own-checks", Reason: "this history does not hold them"}}
		// So it cannot show a defect in one of those to be fixed.
		j.Defects = slices.Clone(j.Defects)
		for i, d := range j.Defects {
			j.Defects[i].Intermittent = d.Intermittent || slices.ContainsFunc(d.Checks, func(check string) bool { return !isInvariant(check) })
		}
	}
	return j.Decide(r, release.Version(log.Nomad), log)
}

// again judges a stored result by its history, which it returns if that is there and is the result's own.
func (j Judge) again(run *Run, stored Result) (Result, *history.Log) {
	// The explorer keeps no history of its search, or of a finding that it did not run again.
	if stored.Folder == "" && (!stored.Verdict.Judged() || stored.Family() == ExploreFamily) {
		return stored, nil
	}
	r := stored
	log, err := history.ReadFile(run.historyOf(r))
	if err == nil {
		err = run.owns(r, log)
	}
	if err != nil {
		log, r.Reason, r.Untrusted, r.Lacks = nil, err.Error(), true, ""
	} else if len(log.MarksOf(history.Abandoned)) == 0 {
		r.Lacks = "" // it ran to its end
	}
	return j.Decide(r, run.Nomad.Version, log), log
}

func (r *Run) historyOf(result Result) string { return filepath.Join(r.Path(result), history.FileName) }

// owns returns an error unless a history is of a result's scenario, and of the run's binary.
func (r *Run) owns(result Result, log *history.Log) error {
	// The explorer names a finding only after its runs.
	explored := result.Family() == ExploreFamily && strings.HasPrefix(log.Scenario, ExploreFamily+"/")
	switch {
	case log.Scenario != result.Name && !explored:
		return fmt.Errorf("%s is the history of %s", r.historyOf(result), log.Scenario)
	case release.Version(log.Nomad) != r.Nomad.Version:
		return fmt.Errorf("%s is a history of Nomad %s", r.historyOf(result), log.Nomad)
	case log.SHA256 != "" && log.SHA256 != r.Nomad.SHA256:
		return fmt.Errorf("%s is a history of another binary (sha256 %.12s)", r.historyOf(result), log.SHA256)
	}
	return nil
}
