//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// hangTimeout is longer than any of the harness's own time-outs that an injected failure can trigger.
const hangTimeout = 3 * time.Minute

// failureTest collects what goes wrong in runs with an injected failure. baseline is a run without one.
type failureTest struct {
	*session
	baseline metered
	wrong    []string
}

func (s *session) newFailureTest() (*failureTest, error) {
	baseline, err := s.runGreen(coreProfile...)
	return &failureTest{session: s, baseline: baseline}, err
}

func (f *failureTest) errorf(r *run, format string, args ...any) {
	f.wrong = append(f.wrong, filepath.Base(r.dir)+": "+fmt.Sprintf(format, args...))
}

// judge waits for a started run, and compares its verdicts and exit status with the baseline's.
func (f *failureTest) judge(r *run) (*verdict.Run, error) {
	watchdog := time.AfterFunc(hangTimeout, func() { _ = r.Process.Kill() }) // it may have just ended
	results, err := r.wait()
	if !watchdog.Stop() {
		f.errorf(r, "it hung")
	}
	if err != nil {
		return nil, err
	}
	judged := 0
	for _, result := range results.Results {
		if result.Verdict == f.baseline.Of(result.Name)[0].Verdict {
			judged++
		} else if result.Verdict != verdict.Error {
			f.errorf(r, "%s is %s", result.Name, result.Verdict)
		}
	}
	allJudged := judged == len(f.baseline.Results)
	if status := r.ProcessState.ExitCode(); status == 1 || status == 0 && !allJudged {
		f.errorf(r, "it exited %d", status)
	}
	gate := exec.Command(f.harness, "gate", "--profile", "core", r.out)
	if _ = gate.Run(); gate.ProcessState.ExitCode() == 1 || gate.ProcessState.Success() && !allJudged {
		f.errorf(r, "the gate exited %d", gate.ProcessState.ExitCode())
	}
	return results, nil
}

// conclude also reports what is left after one more run, which should clean up.
func (f *failureTest) conclude(what string) error {
	runDirs, _ := filepath.Glob(filepath.Join(f.dir, "nomad-e2e-run-*"))
	if _, err := f.runGreen("run", "--run", "/static_port$"); err != nil {
		return err
	}
	left, _ := filepath.Glob(filepath.Join(f.dir, "nomad-e2e-*"))
	for _, dir := range runDirs {
		cgroups, err := exec.Command("find", "/sys/fs/cgroup", "-name", filepath.Base(dir), "-prune").Output()
		if err != nil {
			return err
		}
		left = append(left, strings.Fields(string(cgroups))...)
	}
	f.check(len(f.wrong)+len(left) == 0, "%s: wrong %q, left behind %q", what, f.wrong, left)
	return nil
}

func soakKills(s *session) error {
	f, err := s.newFailureTest()
	if err != nil {
		return err
	}
	for range s.repeats(50) {
		r := s.newRun(coreProfile...)
		if err := r.start(); err != nil {
			return err
		}
		time.Sleep(rand.N(f.baseline.wall))
		all, own := descendants(r.Process.Pid), harnessProcesses(r.Process.Pid)
		_ = syscall.Kill(own[rand.N(len(own))], syscall.SIGKILL) // the run may be over
		if _, err := f.judge(r); err != nil {
			return err
		}
		err = cluster.Poll(s.ctx, "its processes to end", func(context.Context) error {
			if i := slices.IndexFunc(all, func(pid int) bool { return commandLine(pid) != "" }); i >= 0 {
				return fmt.Errorf("%q still runs", commandLine(all[i]))
			}
			return nil
		})
		if err != nil {
			f.errorf(r, "%v", err)
		}
	}
	return f.conclude(fmt.Sprintf("one of the harness's processes killed at %d random moments", s.repeats(50)))
}

// onSmallDisk runs a command with its results on a private tmpfs of the given size, and then copies them out.
const onSmallDisk = `size=$1; out=$NOMAD_E2E_OUT; shift
mkdir "$out.disk" && mount -t tmpfs -o "size=$size" tmpfs "$out.disk" || exit 1
NOMAD_E2E_OUT=$out.disk "$@"; status=$?
cp -r "$out.disk" "$out"; exit $status`

func soakDisk(s *session) error {
	if os.Geteuid() != 0 {
		s.check(false, "a full disk: not tried, since it takes root")
		return nil
	}
	f, err := s.newFailureTest()
	if err != nil {
		return err
	}
	sizes := []string{"4k", "16k", "64k", "128k", "256k", "384k", "512k", "768k"}
	for _, size := range sizes {
		r := s.newRun(coreProfile...)
		if r.Path, err = exec.LookPath("unshare"); err != nil {
			return err
		}
		r.Args = append([]string{"unshare", "--mount", "sh", "-c", onSmallDisk, "sh", size}, r.Args...)
		if err := r.start(); err != nil {
			return err
		}
		if _, err := f.judge(r); err != nil {
			return err
		}
	}
	return f.conclude(fmt.Sprint("results on disks of ", sizes))
}

func soakAgents(s *session) error {
	f, err := s.newFailureTest()
	if err != nil {
		return err
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		r := s.newRun(coreProfile...)
		if err := r.start(); err != nil {
			return err
		}
		// These hit two different clusters, since a cluster starts its clients only once its server is up.
		for _, host := range []string{"s1", "c1"} {
			if err := signalAtStart(s.ctx, r.Process.Pid, host, signal); err != nil {
				return err
			}
		}
		results, err := f.judge(r)
		if err != nil {
			return err
		}
		if n := (tally{}).add(results.Results).count(verdict.Error); n != 2 {
			f.errorf(r, "%d scenarios are error, where two agents were %s", n, signal)
		}
	}
	return f.conclude("a server and a client killed, and frozen, at their start")
}

func signalAtStart(ctx context.Context, harness int, host string, signal syscall.Signal) error {
	return cluster.Poll(ctx, "the agent "+host, func(context.Context) error {
		for _, pid := range descendants(harness) {
			if strings.Contains(commandLine(pid), "\x00agent\x00") && strings.Contains(read(fmt.Sprint("/proc/", pid, "/root/run/nomad/config/agent.hcl")), `= "`+host+`"`) {
				return syscall.Kill(pid, signal)
			}
		}
		return os.ErrNotExist
	})
}
