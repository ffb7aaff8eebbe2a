package verdict

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Recheck judges the histories at a path again, and changes nothing there. The
// path is a results folder, any folder with histories, or one history. Where
// there is a results.json, the scenarios' own checks count as they did.
func (j Judge) Recheck(path string) ([]*Run, error) {
	path, err := absolute(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, err
	}
	var files, dirs []string
	err = filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (file == path || filepath.Ext(file) == ".jsonl") {
			files = append(files, file)
		} else if err == nil && entry.Name() == FileName {
			dirs = append(dirs, filepath.Dir(file))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var runs []*Run
	if !slices.Contains(files, path) {
		if runs, err = Load(path); err != nil && !errors.Is(err, ErrNoResults) {
			return nil, err
		}
	}
	// Results may lie deeper than Load looks, as in a folder of several runs.
	for _, dir := range dirs {
		if !slices.ContainsFunc(runs, func(run *Run) bool { return run.Dir == dir }) {
			run, err := loadRun(dir)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", filepath.Join(dir, FileName), err)
			}
			runs = append(runs, run)
		}
	}

	for _, run := range runs {
		for i, r := range run.Results {
			// The explorer keeps no history of its search, or of a finding that it did not run again.
			if r.Verdict == Unsupported || r.Family() == ExploreFamily && r.Folder == "" {
				continue
			}
			var log *history.Log
			if file := filepath.Join(run.Path(r), history.FileName); r.Folder != "" || r.Verdict.Judged() {
				files = slices.DeleteFunc(files, func(f string) bool { return f == file })
				if log, err = history.ReadFile(file); err != nil {
					r.Reason, r.Untrusted = err.Error(), true
				}
			}
			run.Results[i] = j.Decide(r, run.Nomad.Version, log)
		}
	}
	// What is left belongs to no result: a run that crashed, or histories kept by themselves.
	// A history does not hold the scenario's own checks, so it cannot show a defect in one to be fixed.
	j.Defects = slices.Clone(j.Defects)
	for i, d := range j.Defects {
		j.Defects[i].Intermittent = d.Intermittent || slices.ContainsFunc(d.Checks, func(check string) bool { return !isInvariant(check) })
	}
	for _, file := range files {
		log, err := history.ReadFile(file)
		if err != nil {
			return nil, err
		}
		version := release.Version(log.Nomad)
		i := slices.IndexFunc(runs, func(run *Run) bool { return run.Nomad.Version == version })
		if i < 0 {
			i, runs = len(runs), append(runs, &Run{Nomad: release.Binary{Version: version}, Dir: log.Nomad})
		}
		runs[i].Results = append(runs[i].Results, j.Decide(resultOf(log), version, log))
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s holds no histories", path)
	}
	return runs, nil
}

// resultOf is what a history by itself tells of the scenario's own findings.
func resultOf(log *history.Log) Result {
	r := Result{Name: log.Scenario, Rule: log.Rule, Seconds: log.End.Seconds()}
	r.Unchecked = []invariant.Unchecked{{Check: "own-checks", Reason: "a history by itself does not hold them"}}
	if marks := log.MarksOf(history.Abandoned); len(marks) > 0 {
		r.Reason = marks[0].Value.Text
	}
	return r
}
