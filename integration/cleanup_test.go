//go:build linux

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// machine describes what a run must never change: the links, the mounts and the firewall.
func machine(t *testing.T) string {
	links, err := net.Interfaces()
	must.NoError(t, err)
	mounts, err := os.ReadFile("/proc/self/mounts")
	must.NoError(t, err)
	rules, _ := exec.Command("iptables", "-t", "raw", "-S").Output() // only root may look
	return fmt.Sprint(links, string(mounts), string(rules))
}

// footprint is what a busy run has on the machine.
type footprint struct {
	processes []string // their folders in /proc
	cgroups   []struct{ Path string }
}

func descendants(pid string) []string {
	found := []string{"/proc/" + pid}
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			found = append(found, descendants(child)...)
		}
	}
	return found
}

// startBusy starts a run, and waits until it has a task running and a partition in force.
func (r *run) startBusy() (f footprint) {
	must.NoError(r.t, r.Start())
	eventually(r.t, func() error {
		_, err := os.Stat(r.log + ".busy")
		return err
	})
	f.processes = descendants(fmt.Sprint(r.Process.Pid))
	must.Greater(r.t, 8, len(f.processes))
	lists, _ := filepath.Glob(r.tmp + "/nomad-e2e-run-*/cgroups.json")
	for _, list := range lists {
		text, err := os.ReadFile(list)
		must.NoError(r.t, errors.Join(err, json.Unmarshal(text, &f.cgroups)))
	}
	must.Eq(r.t, os.Geteuid() == 0, len(f.cgroups) > 0)
	return f
}

func (r *run) carryOn() { must.NoError(r.t, os.Remove(r.log+".busy")) }

func (f footprint) processesGone() error {
	for _, dir := range f.processes {
		// A zombie has no command line, and is for the machine's init to reap.
		if command, _ := os.ReadFile(dir + "/cmdline"); len(command) > 0 {
			return fmt.Errorf("%s still runs %q", dir, command)
		}
	}
	return nil
}

func (f footprint) filesGone(r *run) error {
	left, _ := filepath.Glob(r.tmp + "/nomad-e2e-*")
	for _, group := range f.cgroups {
		if _, err := os.Stat(group.Path); err == nil {
			left = append(left, group.Path)
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("left behind: %v", left)
	}
	return nil
}

func TestNothingIsLeftBehind(t *testing.T) {
	before := machine(t)
	signal := func(sig syscall.Signal, group int) func(*run) {
		return func(r *run) { must.NoError(r.t, syscall.Kill(group*r.Process.Pid, sig)) }
	}
	for name, c := range map[string]struct {
		command     []string
		end         func(*run)
		status      int
		interrupted bool
	}{
		"a pass":             {[]string{outsiderTest, "-test.run", "Ending/passes"}, (*run).carryOn, 0, false},
		"a failure":          {[]string{outsiderTest, "-test.run", "Ending/fails"}, (*run).carryOn, 1, false},
		"a panic":            {[]string{outsiderTest, "-test.run", "Ending/crashes"}, (*run).carryOn, 2, true},
		"a time-out":         {[]string{outsiderTest, "-test.run", "Ending/passes", "-test.timeout", "30s"}, func(*run) {}, 1, true},
		"Ctrl-C":             {[]string{outsiderTest, "-test.run", "Ending/passes"}, signal(syscall.SIGINT, -1), 1, true},
		"kill -9 of go test": {[]string{"go", "test", "-race", "-run", "Ending/passes", "."}, signal(syscall.SIGKILL, 1), -1, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, c.command[0], c.command[1:]...)
			f := r.startBusy()
			must.Eq(t, before, machine(t))
			c.end(r)
			must.Eq(t, c.status, r.status())
			eventually(t, f.processesGone)
			must.NoError(t, f.filesGone(r))
			must.Eq(t, before, machine(t))
			must.Eq(t, c.interrupted, r.results().Interrupted)
			must.StrNotContains(t, r.output(), "DATA RACE")
		})
	}
}

func TestNextRunSweepsUpAfterAKill(t *testing.T) {
	killed := newRun(t, outsiderTest, "-test.run", "Ending/passes")
	f := killed.startBusy()
	sweep := func() {
		next := newRun(t, outsiderTest, "-test.run", "Plain")
		next.Env = append(next.Env, "TMPDIR="+killed.tmp)
		must.Zero(t, next.status())
	}

	// A run beside a live one leaves it alone.
	sweep()
	must.Error(t, f.filesGone(killed))
	must.Error(t, f.processesGone())

	must.NoError(t, killed.Process.Kill())
	killed.status()
	eventually(t, f.processesGone)
	must.Error(t, f.filesGone(killed))
	sweep()
	must.NoError(t, f.filesGone(killed))
}

func TestKeep(t *testing.T) {
	r := newRun(t, command, "run", "--keep", "--run", "/missing_volume")
	must.Zero(t, r.status())
	must.Eq(t, verdict.Pass, r.results().Results[0].Verdict)
	kept, _ := filepath.Glob(r.tmp + "/nomad-e2e-kept-*/*/s1/data/server")
	must.Len(t, 1, kept)
}
