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

// found is all that lies in and below a folder.
type found struct {
	runs []*Run
	// histories has the path of every .jsonl file.
	histories []string
}

// find is Load at any depth, as for a folder of several runs. What could be read is returned along with any error.
func find(folder string) (f found, err error) {
	if folder, err = absolute(folder); err != nil {
		return f, err
	}
	w := walker{seen: map[string]bool{}}
	w.walk(folder)
	// Load is the one to say what is wrong with a folder that has no results at all, or a release's folder that has none.
	if f.runs, err = Load(folder); errors.Is(err, ErrNoResults) && len(w.runDirs) > 0 {
		err = nil
	} else if len(w.seen) == 0 {
		return f, err
	}
	for _, dir := range w.runDirs {
		if dir == folder || filepath.Dir(dir) == folder {
			continue
		}
		if run, loadErr := loadRun(dir); loadErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", filepath.Join(dir, FileName), loadErr))
		} else if !slices.ContainsFunc(f.runs, run.isIn) {
			f.runs = append(f.runs, run)
		}
	}
	f.histories = w.histories
	return f, errors.Join(err, w.err)
}

// isIn reports whether two runs were read from one folder, by whatever paths.
func (r *Run) isIn(other *Run) bool { return sameFile(r.Dir, other.Dir) }

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}

// walker follows links, as filepath.WalkDir does not, and so has to know where it has been.
type walker struct {
	seen               map[string]bool
	runDirs, histories []string
	err                error
}

func (w *walker) walk(dir string) {
	actual, err := filepath.EvalSymlinks(dir)
	if err != nil || w.seen[actual] {
		return
	}
	w.seen[actual] = true
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrPermission) {
		// A failing run may be in there.
		w.err = errors.Join(w.err, err)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err == nil && info.IsDir():
			w.walk(path)
		case entry.Name() == FileName:
			w.runDirs = append(w.runDirs, dir)
		case filepath.Ext(path) == ".jsonl":
			w.histories = append(w.histories, path)
		}
	}
}

// unclaimed returns the histories that belong to no result.
func (f found) unclaimed() []string {
	claimed := map[string]bool{}
	for _, run := range f.runs {
		for _, r := range run.Results {
			if actual, err := filepath.EvalSymlinks(run.historyOf(r)); err == nil {
				claimed[actual] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(f.histories), func(path string) bool {
		actual, _ := filepath.EvalSymlinks(path) // reading it will say what is wrong
		return claimed[actual]
	})
}

// runOf returns the run whose folder holds a history, or else a run of the same binary, or nil.
func (f found) runOf(path string, log *history.Log) *Run {
	i := slices.IndexFunc(f.runs, func(run *Run) bool { return strings.HasPrefix(path, run.Dir+string(filepath.Separator)) })
	if i < 0 {
		i = slices.IndexFunc(f.runs, func(run *Run) bool { return run.owns(Result{Name: log.Scenario}, log) == nil })
	}
	if i < 0 {
		return nil
	}
	return f.runs[i]
}
