//go:build linux

// Package integration tests the harness from outside, as its users run it, on real clusters.
package integration

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const module = "github.com/nomade2e/nomad-e2e"

// All of these lie in one folder that any user can read.
var (
	outsider     string // the folder of a module that imports ours
	outsiderTest string // its test binary
	command      string
	nomad        string
)

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		return
	}
	if dir := os.Getenv(preparedVariable); dir != "" {
		locate(dir)
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "integration-")
	status := 1
	if err == nil {
		err = prepare(dir)
	}
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

func locate(dir string) {
	outsider, outsiderTest = filepath.Join(dir, "outsider"), filepath.Join(dir, "outsider.test")
	command, nomad = filepath.Join(dir, "nomad-e2e"), filepath.Join(dir, "nomad")
}

func prepare(dir string) error {
	locate(dir)
	root, err := filepath.Abs("..")
	if err != nil {
		return err
	}
	binary, err := release.Get(context.Background(), os.Getenv("NOMAD_E2E_SOURCE"), release.Default)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(dir, 0o755), os.CopyFS(outsider, os.DirFS("testdata/outsider"))); err != nil {
		return err
	}
	for _, step := range [][]string{
		{"cp", binary.Path, nomad},
		{"cp", root + "/go.mod", root + "/go.sum", outsider},
		{"go", "-C", outsider, "mod", "edit", "-module", "example.com/outsider", "-require", module + "@v0.0.0", "-replace", module + "=" + root},
		{"go", "-C", outsider, "test", "-race", "-c", "-o", outsiderTest},
		{"go", "build", "-o", command, module + "/cmd/nomad-e2e"},
	} {
		if output, err := exec.Command(step[0], step[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", step, err, output)
		}
	}
	return nil
}

// run is a program with a temporary folder and a results folder of its own.
type run struct {
	*exec.Cmd
	t             *testing.T
	tmp, out, log string
}

func newRun(t *testing.T, program string, args ...string) *run {
	t.Helper()
	dir, err := os.MkdirTemp(filepath.Dir(nomad), "")
	must.NoError(t, err)
	r := &run{Cmd: exec.CommandContext(t.Context(), program, args...), t: t, tmp: dir + "/tmp", out: dir + "/out", log: dir + "/log"}
	log, err := os.Create(r.log)
	must.NoError(t, errors.Join(err, os.Chmod(dir, 0o777), os.Mkdir(r.tmp, 0o777), os.Chmod(r.tmp, 0o777)))
	t.Cleanup(func() {
		if log.Close(); t.Failed() {
			t.Log(r.output())
		}
	})
	r.Dir, r.Stdout, r.Stderr, r.SysProcAttr = outsider, log, log, &syscall.SysProcAttr{Setpgid: true}
	r.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "NOMAD_") })
	r.Env = append(r.Env, "TMPDIR="+r.tmp, "NOMAD_E2E_OUT="+r.out, "NOMAD_E2E_RELEASE="+nomad, "BUSY_FILE="+r.log+".busy")
	return r
}

func (r *run) output() string {
	text, _ := os.ReadFile(r.log)
	return string(bytes.TrimSpace(text))
}

// status runs the program, or waits for it if it has been started.
func (r *run) status() int {
	if r.Process == nil {
		must.NoError(r.t, r.Start())
	}
	_ = r.Wait() // the status says the same
	return r.ProcessState.ExitCode()
}

func (r *run) results() *verdict.Run {
	runs, err := verdict.Load(r.out)
	must.NoError(r.t, err)
	return runs[0]
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.ErrorFunc(check), wait.Timeout(3*time.Minute), wait.Gap(20*time.Millisecond)))
}

// mustNotHold fails if a text is in what the program printed, or in any file of its results.
func (r *run) mustNotHold(text string) {
	r.t.Helper()
	test.StrNotContains(r.t, r.output(), text)
	_ = filepath.WalkDir(r.out, func(path string, _ fs.DirEntry, _ error) error { // there may be no results
		content, _ := os.ReadFile(path) // a folder has none
		if i := strings.Index(string(content), text); i >= 0 {
			r.t.Errorf("%s holds %.40s", path, content[i:])
		}
		return nil
	})
}

// awaitBusy waits until a scenario of the outsider's is waiting to be looked at.
func (r *run) awaitBusy() {
	r.t.Helper()
	eventually(r.t, func() error {
		_, err := os.Stat(r.log + ".busy")
		return err
	})
}
