//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// buildWith returns a script that starts every agent with more configuration, which stands in for a build that has changed.
func buildWith(t *testing.T, hcl string) string {
	dir := t.TempDir()
	wrapper, config := filepath.Join(dir, "nomad"), filepath.Join(dir, "more.hcl")
	must.NoError(t, os.WriteFile(config, []byte(hcl), 0o644))
	must.NoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\n[ \"$1\" != agent ] || set -- \"$@\" -config "+config+"\nexec "+nomad+` "$@"`), 0o755))
	return wrapper
}

func TestAChangeThatBreaksNoRuleIsConfirmedRefusedAndAccepted(t *testing.T) {
	t.Parallel()
	const scenario = "--run=/missing_volume$"
	changed := buildWith(t, "client {\n  reserved {\n    memory = 7\n  }\n}\n")
	older, newer := newRun(t, command, "run", scenario), newRun(t, command, "run", scenario, "--nomad", changed)
	must.Zero(t, older.status())
	must.Zero(t, newer.status())
	harness := func(want int, args ...string) string {
		r := newRun(t, command, args...)
		must.Eq(t, want, r.status())
		return r.output()
	}
	harness(0, "compare", older.out, older.out)

	// The printed command settles the difference, and leaves the baseline as it was.
	settle := regexp.MustCompile(`(?m)^nomad-e2e (run .*)`).FindStringSubmatch(harness(2, "compare", older.out, newer.out))
	must.Zero(t, newRun(t, "sh", "-c", command+" "+settle[1]).status())
	must.StrContains(t, harness(1, "compare", older.out, newer.out), "+ reserves 0 MHz, 7 MB")
	must.Len(t, 1, older.results().Results)
	repeats, err := verdict.ReadBinary(newer.out)
	must.NoError(t, err)
	must.Len(t, compare.Runs-1, repeats.Repeats.Results)
	must.FileContains(t, filepath.Join(newer.out, "changes.html"), `class="sides"`)

	// The gate has no verdict once the change is accepted, since the profile's other scenarios did not run.
	gate := []string{"gate", newer.out, "--nomad", changed, "--baseline", older.out}
	_, entry, _ := strings.Cut(harness(1, gate...), "\ndefects:")
	entry, _, _ = strings.Cut(entry, "In full")
	known := filepath.Join(t.TempDir(), "known.yaml")
	must.NoError(t, os.WriteFile(known, []byte("defects:"+entry), 0o644))
	must.StrContains(t, harness(2, append(gate, "--known", known)...), "This change is intended.")
	harness(0, "compare", older.out, newer.out, "--known", known)
}

func TestAGeneratedViolationIsCutDownToItsJob(t *testing.T) {
	t.Parallel()
	// Of its thirty jobs, those that change a spread meet a known defect.
	r := newRun(t, command, "run", "--profile=release", "--run=Generated/fields_of_placement$", "--strict")
	must.One(t, r.status())
	result := r.results().Results[0]
	must.Len(t, len(result.Violations), result.Repros)

	first := result.Repros[0]
	again := newRun(t, command, "repro", filepath.Join(r.results().Path(result), first.File))
	must.One(t, again.status())
	shown := again.results().Results[0].Violations
	must.Len(t, 1, shown)
	must.Eq(t, first.Job+" diff-omits-change", shown[0].Job+" "+shown[0].Kind)
}
