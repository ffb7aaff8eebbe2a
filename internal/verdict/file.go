package verdict

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// Format is the version of results.json. docs/results.md describes it.
const Format = 1

// FileName is the name of the results in a release's folder.
const FileName = "results.json"

// RepeatsFolder is the folder, beside results.json, of the baseline's repeats.
const RepeatsFolder = "baseline"

// Target is the kind of cluster that a run used.
type Target string

// The targets. Only an Existing one leaves the binary's hash unknown.
const (
	Local       Target = "local"
	Provisioned Target = "inventory"
	Existing    Target = "existing"
)

// Run is the results for one binary.
type Run struct {
	Format int            `json:"format"`
	Nomad  release.Binary `json:"nomad"`
	// Interrupted is set until the run ends normally.
	Interrupted bool     `json:"interrupted,omitempty"`
	Strict      bool     `json:"strict,omitempty"`
	Timers      string   `json:"timers,omitempty"`
	Target      Target   `json:"target,omitempty"`
	Results     []Result `json:"results"`
	Shard       Shard    `json:"shard,omitzero"`
	// StoppedAt says what made --fail-fast end the run.
	StoppedAt string `json:"stopped_at,omitempty"`
	// Catalogue names every scenario that the harness had, whether or not it ran.
	Catalogue []string `json:"catalogue,omitempty"`

	// Repeats has the runs on the baseline's binary that run --baseline made, in the folder RepeatsFolder.
	// In it, From is the folder of the baseline itself.
	Repeats *Run   `json:"baseline,omitempty"`
	From    string `json:"from,omitempty"`
	// Dir is the folder of results.json. Its name labels the binary.
	Dir string `json:"-"`
	// above is the deepest folder that holds all of some merged runs.
	above string
}

// Folder is what to name on a command line to get this run, with all that were merged into it.
func (r *Run) Folder() string { return cmp.Or(r.From, r.above, r.Dir) }

// commonFolder returns the deepest folder that holds two others.
func commonFolder(a, b string) string {
	for !strings.HasPrefix(b+string(filepath.Separator), a+string(filepath.Separator)) && a != filepath.Dir(a) {
		a = filepath.Dir(a)
	}
	return a
}

// firstCatalogue has the scenarios of the harness that stored results without naming them.
//
//go:embed first_catalogue.txt
var firstCatalogue string

// predates reports whether a scenario was added to the harness after the run.
func (r *Run) predates(scenario string) bool {
	if r.Catalogue == nil {
		return !slices.Contains(strings.Fields(firstCatalogue), scenario)
	}
	return !slices.Contains(r.Catalogue, scenario)
}

// Label is the version, with a suffix if another build of it ran too.
func (r *Run) Label() string { return filepath.Base(cmp.Or(r.From, r.Dir)) }

// Path returns where a result's history and evidence are.
func (r *Run) Path(result Result) string {
	return filepath.Join(r.Dir, filepath.FromSlash(result.Folder))
}

// HistoryPath returns the path of a result's history.
func (r *Run) HistoryPath(result Result) string {
	return filepath.Join(r.Path(result), history.FileName)
}

// Of returns the runs of one scenario.
func (r *Run) Of(name string) []Result {
	return where(r.Results, func(result Result) bool { return result.Name == name })
}

// Only returns a copy of the run with the results of one scenario.
func (r *Run) Only(name string) *Run {
	only := new(*r)
	if only.Results = r.Of(name); r.Repeats != nil {
		only.Repeats = r.Repeats.Only(name)
	}
	return only
}

// Save replaces results.json atomically.
func (r *Run) Save() error {
	r.Format = Format
	if r.Results == nil {
		r.Results = []Result{}
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	path := filepath.Join(r.Dir, FileName)
	if err := os.WriteFile(path+".new", append(text, '\n'), 0o644); err != nil {
		_ = os.Remove(path + ".new") // a full disk leaves half of it
		return err
	}
	return os.Rename(path+".new", path)
}

// ErrNoResults means that a folder holds no results.
var ErrNoResults = errors.New("holds no results")

// Load reads the results of every binary in a results folder, or in one release's folder, oldest version first. It
// returns what it could read along with any error, because a failure there outranks the error.
func Load(out string) ([]*Run, error) {
	out, err := absolute(out)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(out)
	if err != nil {
		return nil, err
	}
	dirs := []string{out}
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(out, entry.Name()))
	}
	var runs []*Run
	var errs error
	for i, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, FileName)); err != nil {
			if i > 0 && entries[i-1].IsDir() && release.IsVersion(entries[i-1].Name()) {
				errs = errors.Join(errs, fmt.Errorf("%s has no %s", dir, FileName))
			}
			continue
		}
		if run, err := loadRun(dir); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", filepath.Join(dir, FileName), err))
		} else {
			runs = append(runs, run)
		}
	}
	if len(runs) == 0 && errs == nil {
		return nil, fmt.Errorf("%s %w", out, ErrNoResults)
	}
	slices.SortStableFunc(runs, func(a, b *Run) int { return a.Nomad.Version.Compare(b.Nomad.Version) })
	return runs, errs
}

// absolute refuses an empty path, so that an unset variable in a script does not mean the working folder.
func absolute(path string) (string, error) {
	if path == "" {
		return "", errors.New("the name of the results folder is empty")
	}
	return filepath.Abs(path)
}

func loadRun(dir string) (*Run, error) {
	file, err := userfile.Open(filepath.Join(dir, FileName))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	run, decoder := &Run{Dir: dir}, json.NewDecoder(file)
	if err := decoder.Decode(run); err != nil {
		return nil, fmt.Errorf("it is truncated or damaged: %w", err)
	} else if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("it is damaged: there is more after its end")
	}
	if run.Format != Format {
		return nil, fmt.Errorf("it has format %d, and this nomad-e2e reads format %d", run.Format, Format)
	}
	if err := run.validate(); err != nil {
		return nil, err
	}
	return run, nil
}

func (r *Run) validate() error {
	if _, err := release.ParseVersion(string(r.Nomad.Version)); err != nil || r.Nomad.SHA256 == "" && r.Target != Existing {
		return errors.New("it does not say which Nomad was tested")
	}
	for _, result := range r.Results {
		if !slices.Contains(All, result.Verdict) {
			return fmt.Errorf("%s has the unknown verdict %q", cmp.Or(result.Name, "an entry"), result.Verdict)
		}
		if result.Folder != "" && !filepath.IsLocal(result.Folder) {
			return fmt.Errorf("the folder of %s lies outside the results", result.Name)
		}
	}
	if r.Repeats == nil {
		return nil
	}
	r.Repeats.Dir = filepath.Join(r.Dir, RepeatsFolder)
	return r.Repeats.validate()
}
