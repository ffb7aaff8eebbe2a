package verdict

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// tree is the runs and histories in and below a folder.
type tree struct {
	runs []*Run
	// runDirs has every folder with a results.json, and histories every .jsonl file.
	runDirs, histories []string
}

// LoadAll is like Load, but looks at any depth.
func LoadAll(folder string) ([]*Run, error) {
	t, err := loadTree(folder)
	return t.runs, err
}

// loadTree is like LoadAll, and also finds the histories.
func loadTree(folder string) (t tree, err error) {
	if folder, err = absolute(folder); err != nil {
		return t, err
	}
	walkErr := t.walk(folder, map[string]bool{})
	// Load reads the top two levels, and reports a release's folder that has no results.json.
	if t.runs, err = Load(folder); errors.Is(err, ErrNoResults) && len(t.runDirs) > 0 {
		err = nil
	}
	for _, dir := range t.runDirs {
		if dir == folder || filepath.Dir(dir) == folder {
			continue
		}
		if run, loadErr := loadRun(dir); loadErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", filepath.Join(dir, FileName), loadErr))
		} else if !slices.ContainsFunc(t.runs, run.sameDir) {
			t.runs = append(t.runs, run)
		}
	}
	return t, errors.Join(err, walkErr)
}

func (r *Run) sameDir(other *Run) bool {
	first, err := os.Stat(r.Dir)
	second, otherErr := os.Stat(other.Dir)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}

func (r *Run) holds(path string) bool {
	return strings.HasPrefix(path, r.Dir+string(filepath.Separator))
}

// walk follows symbolic links, unlike filepath.WalkDir, so it needs visited to avoid loops.
// A folder that we may not read is an error, because a failed run could be in it.
func (t *tree) walk(dir string, visited map[string]bool) (denied error) {
	actual, err := filepath.EvalSymlinks(dir)
	if err != nil || visited[actual] {
		return nil
	}
	visited[actual] = true
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrPermission) {
		denied = err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err == nil && info.IsDir():
			denied = errors.Join(denied, t.walk(path, visited))
		case entry.Name() == FileName:
			t.runDirs = append(t.runDirs, dir)
		case filepath.Ext(path) == ".jsonl":
			t.histories = append(t.histories, path)
		}
	}
	return denied
}

// orphans returns the histories that belong to no result.
func (t tree) orphans() []string {
	listed := map[string]bool{}
	for _, run := range t.runs {
		for _, r := range run.Results {
			if actual, err := filepath.EvalSymlinks(run.HistoryPath(r)); err == nil {
				listed[actual] = true
			}
		}
	}
	return where(t.histories, func(path string) bool {
		// A repeat that was cut short is of the baseline's binary, and says nothing of the run that it is in.
		if slices.ContainsFunc(t.runs, func(run *Run) bool { return run.Repeats != nil && run.Repeats.holds(path) }) {
			return false
		}
		actual, _ := filepath.EvalSymlinks(path) // reading the file reports any error
		return !listed[actual]
	})
}

// runOf returns the run whose folder holds a history, or else a run of the same binary, or nil.
func (t tree) runOf(path string, log *history.Log) *Run {
	i := slices.IndexFunc(t.runs, func(run *Run) bool { return run.holds(path) })
	if i < 0 {
		i = slices.IndexFunc(t.runs, func(run *Run) bool { return run.verifyHistory(Result{Name: log.Scenario}, log) == nil })
	}
	if i < 0 {
		return nil
	}
	return t.runs[i]
}
