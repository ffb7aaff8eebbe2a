//go:build linux

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// otherBuild writes a binary of the same version with another hash.
func otherBuild(t *testing.T, path string) {
	succeed(t, exec.Command("sh", "-c", `cp "$0" "$1.new" && echo >>"$1.new" && mv "$1.new" "$1"`, nomad, path))
}

func TestResultsAreOfWhatAWrapperStarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	wrapper, current := filepath.Join(dir, "wrapper"), filepath.Join(dir, "current")
	must.NoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\nexec "+current+` "$@"`), 0o755))
	must.NoError(t, os.Symlink(nomad, current))
	r := newRun(t, command, "run", "--nomad", wrapper, "--run", "/missing_volume")
	must.Zero(t, r.status())
	hash, err := release.Hash(nomad)
	must.NoError(t, err)
	must.Eq(t, hash, r.results().Nomad.SHA256)

	// The gate has no verdict either way, since only one scenario ran.
	gate := func(binary string) string {
		g := newRun(t, command, "gate", r.out, "--nomad", binary)
		g.status()
		return g.output()
	}
	must.StrNotContains(t, gate(wrapper), "another binary")
	must.StrNotContains(t, gate(nomad), "another binary")
	otherBuild(t, current)
	must.StrContains(t, gate(wrapper), "another binary")
}

func TestABinaryThatIsRebuiltGetsNoVerdict(t *testing.T) {
	t.Parallel()
	for _, wrapped := range []bool{false, true} {
		binary := filepath.Join(t.TempDir(), "nomad")
		succeed(t, exec.Command("cp", nomad, binary))
		named := binary
		if wrapped {
			named += ".sh"
			must.NoError(t, os.WriteFile(named, []byte("#!/bin/sh\n"+binary+` "$@"`), 0o755))
		}
		r := newRun(t, outsiderTest, "-test.run", "Ending/passes", "-test.count", "2")
		r.Env = append(r.Env, "NOMAD_E2E_RELEASE="+named)
		must.NoError(t, r.Start())
		r.awaitBusy()
		otherBuild(t, binary)
		must.NoError(t, os.Remove(r.log+".busy"))
		must.Eq(t, 1, r.status())

		// The first run's agents had started by then, and the second's had not.
		must.Len(t, 2, r.results().Results)
		for _, result := range r.results().Results {
			must.Eq(t, verdict.Error, result.Verdict)
			must.StrContains(t, result.Reason, release.ErrChanged.Error())
		}
	}
}
