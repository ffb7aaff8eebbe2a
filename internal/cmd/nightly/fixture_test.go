package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// TestMain lets the test binary be the program, and under another name a stand-in for nomad-e2e.
func TestMain(m *testing.M) {
	switch {
	case filepath.Base(os.Args[0]) == "nomad-e2e":
		os.Exit(standIn(os.Getenv("TF_VAR_cloud"), os.Args[1:]))
	case os.Getenv("BE_NIGHTLY") != "":
		main()
	}
	os.Exit(m.Run())
}

// call is what the stand-in saw.
type call struct {
	Args, Env, Machines []string
	Inventory           string
}

func (c call) flag(name string) string {
	if i := slices.Index(c.Args, name); i >= 0 {
		return c.Args[i+1]
	}
	return ""
}

func machines(cloud string) []string {
	paths, _ := filepath.Glob(filepath.Join(cloud, "*.machine"))
	return paths
}

// standIn records its call as hosts, local or gate, and does what the files in cloud say.
func standIn(cloud string, args []string) int {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	read := func(path string) []byte {
		text, _ := os.ReadFile(path)
		return text
	}
	c := call{Args: args, Env: os.Environ(), Machines: machines(cloud)}
	c.Inventory = string(read(c.flag("--inventory")))
	name := "gate"
	if args[0] == "run" {
		name = filepath.Base(c.flag("--out"))
		run := verdict.Run{Nomad: release.Binary{Version: "1.11.3", SHA256: "abc"}, Dir: filepath.Join(c.flag("--out"), "1.11.3")}
		_ = json.Unmarshal(read(filepath.Join(cloud, name+".results")), &run.Results) // none by default
		if os.MkdirAll(run.Dir, 0o755) != nil || run.Save() != nil {
			return 3
		}
	} else {
		fmt.Println("the gate's answer")
		if os.WriteFile(c.flag("--markdown"), []byte("## The gate's page\n"), 0o644) != nil {
			return 3
		}
	}
	text, _ := json.Marshal(c)
	if os.WriteFile(filepath.Join(cloud, name), text, 0o644) != nil {
		return 3
	}
	if _, err := os.Stat(filepath.Join(cloud, "hold-"+name)); err == nil {
		<-interrupted
		return 2
	}
	status, _ := strconv.Atoi(string(read(filepath.Join(cloud, name+".status"))))
	return status
}

// fixture is one run of the program, with real Terraform on testdata/root.
type fixture struct {
	*testing.T
	cloud, out, state, nomad, harness, console string
	env                                        []string
	cmd                                        *exec.Cmd
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	if !onLinux {
		t.Skip("the local leg needs Linux")
	}
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	tr := &fixture{T: t, cloud: in("cloud"), out: in("out"), state: in("the state"), nomad: in("nomad"), harness: in("nomad-e2e"), console: in("console")}
	must.NoError(t, os.Mkdir(tr.cloud, 0o755))
	must.NoError(t, os.Symlink(self(t), tr.harness))
	syscall.ForkLock.RLock() // a fork that inherited the open file would make it "text file busy"
	defer syscall.ForkLock.RUnlock()
	must.NoError(t, os.WriteFile(tr.nomad, []byte("#!/bin/sh\necho Nomad v1.11.3\n"), 0o755))
	tr.env = []string{"TF_VAR_cloud=" + tr.cloud, "NOMAD_E2E_RELEASE=" + tr.nomad, "NOMAD_E2E_OUT=" + tr.out}
	return tr
}

func self(t *testing.T) string {
	path, err := os.Executable()
	must.NoError(t, err)
	return path
}

// bareEnv has none of the developer's own settings.
func bareEnv() []string {
	return []string{"BE_NIGHTLY=1", "GORACE=atexit_sleep_ms=0", "PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}
}

func (t *fixture) set(name, text string) {
	must.NoError(t, os.WriteFile(filepath.Join(t.cloud, name), []byte(text), 0o644))
}

func (t *fixture) unset(name string) { must.NoError(t, os.Remove(filepath.Join(t.cloud, name))) }

func (t *fixture) command(args ...string) *exec.Cmd {
	cmd := exec.Command(self(t.T), append([]string{"-root", "testdata/root", "-harness", t.harness, "-state", t.state}, args...)...)
	cmd.Env = append(bareEnv(), t.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // as a shell would
	return cmd
}

func (t *fixture) start(args ...string) {
	console, err := os.Create(t.console)
	must.NoError(t, err)
	defer console.Close()
	t.cmd = t.command(args...)
	t.cmd.Stdout, t.cmd.Stderr = console, console
	must.NoError(t, t.cmd.Start())
	t.Cleanup(func() {
		_ = t.cmd.Process.Kill() // after a failed assertion; the worker then ends by itself
		if t.Failed() {
			t.Log(t.read(t.console))
		}
	})
}

func (t *fixture) wait() int {
	_ = t.cmd.Wait() // the status says it all
	return t.cmd.ProcessState.ExitCode()
}

func (t *fixture) run(args ...string) int {
	t.start(args...)
	return t.wait()
}

func (t *fixture) signalGroup(signal syscall.Signal) {
	must.NoError(t, syscall.Kill(-t.cmd.Process.Pid, signal))
}

func (t *fixture) until(done func() bool) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.BoolFunc(done), wait.Timeout(2*time.Minute), wait.Gap(20*time.Millisecond)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (t *fixture) await(name string) {
	t.Helper()
	t.until(func() bool { return exists(filepath.Join(t.cloud, name)) })
}

func (t *fixture) read(path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must.NoError(t, err)
	return string(text)
}

func (t *fixture) call(name string) (c call) {
	t.Helper()
	must.NoError(t, json.Unmarshal([]byte(t.read(t.cloud, name)), &c))
	return c
}

func (t *fixture) mustHaveDestroyed() {
	t.Helper()
	must.FileExists(t, filepath.Join(t.cloud, "destroying"))
	must.SliceEmpty(t, machines(t.cloud))
	must.DirNotExists(t, t.state)
}

// finish runs the command that the program printed, in a shell that has none of the run's variables.
func (t *fixture) finish() error {
	_, rest, found := strings.Cut(t.read(t.console), "To finish the job, run:\n")
	must.True(t, found)
	line, _, _ := strings.Cut(rest, "\n")
	cmd := exec.Command("sh", "-c", line)
	cmd.Env, cmd.Dir = bareEnv(), "/"
	return cmd.Run()
}
