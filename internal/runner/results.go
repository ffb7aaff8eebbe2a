package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Results is the results folder.
type Results struct {
	// Runs has the results for each binary.
	Runs []*verdict.Run

	path string
	// made lists the folders that were not there before, deepest first.
	made []string

	mu   sync.Mutex
	errs error
}

func claimFolder(config Config) (*Results, error) {
	f := &Results{path: config.Path(cmp.Or(config.Out, "results"))}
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

// addRuns makes the folder of each binary, with the settings that all share.
func (f *Results) addRuns(binaries []release.Binary, settings verdict.Run) error {
	for i, binary := range binaries {
		label := string(binary.Version)
		if slices.ContainsFunc(slices.Delete(slices.Clone(binaries), i, i+1), func(b release.Binary) bool { return b.Version == binary.Version }) {
			label += "-" + cmp.Or(binary.Wrapper, binary.SHA256)[:8]
		}
		run := new(settings)
		run.Nomad, run.Interrupted, run.Dir = binary, true, filepath.Join(f.path, label)
		err := os.Mkdir(run.Dir, 0o755)
		if err == nil {
			f.Runs, err = append(f.Runs, run), run.Save()
		}
		if err != nil {
			return fmt.Errorf("the results folder: %w", err)
		}
	}
	return nil
}

// Record adds a result to those of a binary.
func (f *Results) Record(run *verdict.Run, result verdict.Result) {
	f.mu.Lock()
	defer f.mu.Unlock()
	run.Results = append(run.Results, result)
	// The repeats of a baseline are stored in the results that they were made for.
	if i := slices.IndexFunc(f.Runs, func(owner *verdict.Run) bool { return owner.Repeats == run }); i >= 0 {
		run = f.Runs[i]
	}
	if err := run.Save(); err != nil && f.errs == nil {
		f.errs = fmt.Errorf("saving the results: %w", err)
	}
}

func (f *Results) resultsOf(run *verdict.Run, scenario string) []verdict.Result {
	f.mu.Lock()
	defer f.mu.Unlock()
	return run.Of(scenario)
}

// fail notes the first error of the run itself.
func (f *Results) fail(doing string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.errs = cmp.Or(f.errs, fmt.Errorf("%s: %w", doing, err))
}

// finish writes the reports, prints the summary and any error of the run, and returns the verdicts' exit status.
func (f *Results) finish(console io.Writer, err error, interrupted bool) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	var results []verdict.Result
	for _, run := range f.Runs {
		results = append(results, run.Results...)
	}
	if len(results) == 0 && !interrupted {
		f.abandon()
	} else {
		for _, run := range f.Runs {
			run.Interrupted = interrupted
			slices.SortStableFunc(run.Results, func(a, b verdict.Result) int { return strings.Compare(a.Name, b.Name) })
			err = errors.Join(err, run.Save())
		}
		err = errors.Join(err, report.Write(f.path))
		fmt.Fprint(console, report.Closing(f.Runs, f.path))
	}
	if f.errs = errors.Join(f.errs, err); f.errs != nil {
		fmt.Fprintln(console, "nomad-e2e:", f.errs)
	}
	return verdict.ExitStatus(results)
}

// abandon removes the folders of a run that has no results. Those that hold evidence stay.
func (f *Results) abandon() {
	for _, run := range f.Runs {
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

func (f *Results) Folder() string { return f.path }

// Discard removes the history and the evidence of an attempt that is not to be recorded.
func (*Results) Discard(run *verdict.Run, result verdict.Result) {
	if result.Folder != "" {
		_ = os.RemoveAll(run.Path(result)) // what is left does no harm
	}
}

// Rename gives an attempt, with its folder, another name and rerun command.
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
