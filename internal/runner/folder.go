package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// folder is the results folder.
type folder struct {
	path string
	// made lists the folders that were not there before, deepest first.
	made []string
}

func claimFolder(config Config) (*folder, error) {
	f := &folder{path: config.Path(cmp.Or(config.Out, "results"))}
	for dir := f.path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); err == nil {
			break
		}
		f.made = append(f.made, dir)
	}
	err := os.MkdirAll(f.path, 0o755)
	if err == nil && config.Out == "" {
		if f.path, err = os.MkdirTemp(f.path, time.Now().Format("20060102-150405-")); err == nil {
			f.made, err = append([]string{f.path}, f.made...), os.Chmod(f.path, 0o755)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the results folder cannot be made: %w", err)
	}
	if _, err := verdict.Load(f.path); !errors.Is(err, verdict.ErrNoResults) {
		return nil, fmt.Errorf("%s already holds results: name another folder, or remove it", f.path)
	}
	if err := report.CheckFolder(f.path); err != nil {
		return nil, err
	}
	return f, nil
}

// abandon undoes the claim of a run that has no results. Folders that hold evidence stay.
func (f *folder) abandon(runs []*verdict.Run) {
	for _, run := range runs {
		_ = os.Remove(filepath.Join(run.Dir, verdict.FileName))
		_ = os.Remove(run.Dir)
	}
	for _, dir := range f.made {
		_ = os.Remove(dir)
	}
}

var unsafeInName = regexp.MustCompile(`[^\w.+-]+|^\.`)

// fileName makes users' text safe as one element of a path.
func fileName(text string) string {
	return cmp.Or(unsafeInName.ReplaceAllString(text[:min(len(text), 100)], "_"), "_")
}

// makeScenarioFolder makes Family/name, or Family/name.2 and so on for a repeat, and returns that name.
func makeScenarioFolder(run *verdict.Run, scenario string) (string, error) {
	parts := strings.Split(scenario, "/")
	for i := range parts {
		parts[i] = fileName(parts[i])
	}
	base := strings.Join(parts, "/")
	if err := os.MkdirAll(filepath.Dir(filepath.Join(run.Dir, base)), 0o755); err != nil {
		return "", err
	}
	for name, n := base, 2; ; name, n = fmt.Sprint(base, ".", n), n+1 {
		if err := os.Mkdir(filepath.Join(run.Dir, name), 0o755); err == nil {
			return name, nil
		} else if !errors.Is(err, os.ErrExist) {
			return "", err
		}
	}
}

// Folder is the results folder.
func (s *Session) Folder() string { return s.out.path }

// Discard removes the history and the evidence of an attempt that is not to be recorded.
func (s *Session) Discard(run *verdict.Run, result verdict.Result) {
	if result.Folder != "" {
		_ = os.RemoveAll(run.Path(result)) // what is left does no harm
	}
}

// Rename gives an attempt, with its folder, the name and the command that it has turned out to deserve.
func (s *Session) Rename(run *verdict.Run, result verdict.Result, name, command string) (verdict.Result, error) {
	old := result
	if result.Name, result.Rerun = name, s.rerun(run, name, command); result.Folder == "" {
		return result, nil
	}
	var err error
	if result.Folder, err = makeScenarioFolder(run, name); err == nil {
		err = syscall.Rename(run.Path(old), run.Path(result)) // os.Rename would not replace the empty folder
	}
	return result, err
}
