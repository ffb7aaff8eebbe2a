package explore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// failure is a plan with a rule that it broke.
type failure struct {
	written
	violation verdict.Violation
	// lastOp is the index of the last op before the violation.
	lastOp int
}

// explains reports whether two violations are of one kind, and other has all the signs of v. A known defect explains only
// itself, so that no new bug is filed under it, or shrunk into it.
func explains(v, other verdict.Violation) bool {
	return v.Check == other.Check && v.Kind == other.Kind && v.Function == other.Function && v.Role == other.Role &&
		history.Value(v.Known) == history.Value(other.Known) &&
		!slices.ContainsFunc(v.Signs, func(sign string) bool { return !slices.Contains(other.Signs, sign) })
}

// covers reports whether a violation would add nothing to another.
func covers(v, other verdict.Violation) bool {
	return explains(v, other) || v.Known != nil && other.Known != nil && *v.Known == *other.Known
}

// finding is a group of similar violations, with the shortest plan for them so far.
type finding struct {
	failure
	// seen counts how often the search hit it.
	seen int
	// shown and tried count the runs of the final file.
	shown, tried int
	// result is of the latest run of the final file that showed it, or else of the search. Its folder is kept.
	result verdict.Result
	// path is that of its file, which is written once nothing more will be tried.
	path string
}

func (f *finding) done() bool { return f.path != "" }

func (f *finding) known() bool { return f.violation.Known != nil }

func (f *finding) name() string {
	return strings.Join(append([]string{f.violation.Check}, f.violation.Signs...), "_")
}

func (f *finding) frequency() string {
	if f.tried == 0 {
		return "not run again"
	}
	return fmt.Sprintf("showed in %d of %d more runs", f.shown, f.tried)
}

// save writes the finding as a repro file that says what is wrong.
func (f *finding) save(nomad release.Version, seed uint64) error {
	v, file := f.violation, f.file
	lines := []string{v.Check + ": " + v.Message, "", "The rule: " + v.Rule,
		fmt.Sprintf("Found on Nomad %s with the seed %d; it %s.", nomad, seed, strings.Replace(f.frequency(), "not run", "was not run", 1)),
		"Kind: " + v.Kind, "Signs: " + strings.Join(v.Signs, ", ")}
	if f.known() {
		lines = append(lines, "It is a known defect: "+v.Known.String())
	}
	file.Comment = strings.Join(lines, "\n")
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(f.path, file.Format(), 0o644)
}
