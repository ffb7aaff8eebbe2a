//go:build linux

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

// At the end s1 runs, c1 has been restarted and is cut off with a drain_on_shutdown that cannot finish, and c2 is dead.
const coveredRepro = `# Agents run.
cluster clients=dc1,dc1
nomad node status
on c1 nomad version
stop c1
start c1
kill c2
partition c1

-- agent/c1.hcl --
leave_on_terminate = true
client {
  drain_on_shutdown { deadline = "2m" }
}
`

func TestCoverageIsCollected(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	covered, file := filepath.Join(dir, "covered"), filepath.Join(dir, "agents.txtar")
	must.NoError(t, os.CopyFS(dir, os.DirFS("testdata/covered")))
	// The harness knows a Nomad by the path of its module.
	succeed(t, exec.Command("go", "-C", dir, "mod", "init", "github.com/hashicorp/nomad"))
	succeed(t, exec.Command("go", "-C", dir, "build", "-cover", "-buildvcs=false", "-ldflags=-X main.nomad="+nomad, "-o", covered))
	must.NoError(t, os.WriteFile(file, []byte(coveredRepro), 0o644))

	r := newRun(t, command, "repro", file, "--nomad", covered)
	must.Zero(t, r.status())
	r.mustNotHold("GOCOVERDIR")
	r.mustNotHold("Caught signal: terminated")

	figures := newRun(t, command, "coverage", r.out, "--only", "marks.go", "--unreached")
	must.Zero(t, figures.status())
	must.StrContains(t, figures.output(), "In 1 scenario an agent was killed")
	must.StrHasSuffix(t, "marks.go\n  unused: never called (6)", figures.output())

	changes := newRun(t, command, "coverage", r.out, "--diff", "-")
	changes.Stdin = strings.NewReader("--- a/marks.go\n+++ b/marks.go\n@@ -4,0 +5,2 @@\n+func ranAsCLI() { _ = 0 }\n+func unused()   { _ = 0 }\n")
	must.Zero(t, changes.status())
	must.StrContains(t, changes.output(), "Not reached:\n  marks.go: 6\n")
	must.StrContains(t, changes.output(), "nomad-e2e repro "+file)

	notADiff := newRun(t, command, "coverage", r.out, "--diff", file)
	must.Eq(t, 2, notADiff.status())
	must.StrContains(t, notADiff.output(), "it is not a")
}
