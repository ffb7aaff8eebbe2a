package coverage

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// source is the folder of testdata/program.txtar, and program its build. The package helper is not instrumented.
var source, program string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "coverage-test")
	if err != nil {
		log.Fatal(err)
	}
	source, program = filepath.Join(dir, "source"), filepath.Join(dir, "nomad")
	status := 1
	if err := errors.Join(unpack(), build(program, "-cover", "-coverpkg=.,./scheduler,./client/...,github.com/hashicorp/nomad/api")); err != nil {
		log.Print(err)
	} else {
		status = m.Run()
	}
	_ = os.RemoveAll(dir) // it is a temporary folder
	os.Exit(status)
}

func unpack() error {
	archive, err := txtar.ParseFile("testdata/program.txtar")
	if err != nil {
		return err
	}
	files, err := txtar.FS(archive)
	if err != nil {
		return err
	}
	return os.CopyFS(source, files)
}

func build(path string, flags ...string) error {
	_, err := output(exec.Command("go", append([]string{"-C", source, "build", "-trimpath", "-buildvcs=false", "-o", path}, flags...)...))
	return err
}

// played is a scenario that runs the program once for each of its arguments, as if on a host each.
type played struct {
	name    string
	seconds float64
	args    string
}

// collect runs scenarios on a binary, and returns the run after its folder has been moved.
func collect(t *testing.T, binary string, scenarios ...played) *verdict.Run {
	t.Helper()
	nomad, err := release.Inspect(context.Background(), binary)
	must.NoError(t, err)
	run := &verdict.Run{Nomad: nomad, Dir: filepath.Join(t.TempDir(), "a, b"), Target: verdict.Local}
	must.NoError(t, os.Mkdir(run.Dir, 0o755))
	collector, err := NewCollector(t.Context(), binary, run.Dir)
	must.NoError(t, err)
	for _, s := range scenarios {
		var dirs []string
		for arg := range strings.FieldsSeq(s.args) {
			dir := t.TempDir()
			runIn(t, dir, binary, arg)
			dirs = append(dirs, dir)
		}
		result := verdict.Result{Name: s.name, Folder: s.name, Seconds: s.seconds, Verdict: verdict.Pass, Rerun: "rerun " + s.name}
		must.NoError(t, os.MkdirAll(run.Path(result), 0o755))
		must.NoError(t, collector.Add(dirs, 0, run.Path(result)))
		run.Results, run.Catalogue = append(run.Results, result), append(run.Catalogue, s.name)
	}
	must.NoError(t, errors.Join(collector.Save(), collector.Close()))
	moved := filepath.Join(t.TempDir(), "9.9.9")
	must.NoError(t, os.Rename(run.Dir, moved))
	run.Dir, run.Nomad.Path = moved, "/my build/nomad"
	return run
}

func runIn(t *testing.T, dir, binary, arg string) {
	t.Helper()
	cmd := exec.Command(binary, arg)
	cmd.Env = []string{Variable + "=" + dir}
	printed, err := cmd.CombinedOutput()
	must.NoError(t, err)
	must.Eq(t, "", string(printed))
}

// usual reaches all of Place but its lines 8 and 16, and the end of 18.
func usual(t *testing.T) *Coverage {
	t.Helper()
	c, err := Load(collect(t, program,
		played{"A/slow", 60, "batch system service"}, played{"A/batch", 2, "batch"}, played{"Generated/system+1", 3, "system"}, played{"B/api", 5, "api"}))
	must.NoError(t, err)
	return c
}

// added returns a diff that adds some of a file's lines, each in a hunk of its own.
func added(t *testing.T, path string, numbers ...int) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(source, path))
	must.NoError(t, err)
	text := fmt.Sprintf("diff --git a/%s b/%[1]s\n--- a/%[1]s\n+++ b/%[1]s\n", path)
	for i, n := range numbers {
		text += fmt.Sprintf("@@ -%d,0 +%d @@\n+%s\n", n-1-i, n, strings.Split(string(content), "\n")[n-1])
	}
	return text
}

func changes(t *testing.T, c *Coverage, text string) string {
	t.Helper()
	d, err := ReadDiff(strings.NewReader(text))
	must.NoError(t, err)
	return c.Changes(d, c.run.Catalogue)
}
