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

// hang is longer than the harness waits for anything that a mishap can hold up.
const hang = 3 * time.Minute

// mishaps collects what is wrong with runs of the core profile that met with one.
type mishaps struct {
	*lab
	sound metered
	wrong []string
}

func (l *lab) newMishaps() (*mishaps, error) {
	sound, err := l.green(coreProfile...)
	return &mishaps{lab: l, sound: sound}, err
}

func (m *mishaps) complain(r *run, format string, args ...any) {
	m.wrong = append(m.wrong, filepath.Base(r.dir)+": "+fmt.Sprintf(format, args...))
}

// judge waits for a run that has been started, and holds its verdicts and its exit status against those of a sound one.
func (m *mishaps) judge(r *run) (*verdict.Run, error) {
	watchdog := time.AfterFunc(hang, func() { _ = r.Process.Kill() }) // it may have just ended
	results, err := r.wait()
	if !watchdog.Stop() {
		m.complain(r, "it hung")
	}
	if err != nil {
		return nil, err
	}
	judged := 0
	for _, result := range results.Results {
		if result.Verdict == m.sound.Of(result.Name)[0].Verdict {
			judged++
		} else if result.Verdict != verdict.Error {
			m.complain(r, "%s is %s", result.Name, result.Verdict)
		}
	}
	whole := judged == len(m.sound.Results)
	if status := r.ProcessState.ExitCode(); status == 1 || status == 0 && !whole {
		m.complain(r, "it exited %d", status)
	}
	gate := exec.Command(m.harness, "gate", "--profile", "core", r.out)
	if _ = gate.Run(); gate.ProcessState.ExitCode() == 1 || gate.ProcessState.Success() && !whole {
		m.complain(r, "the gate exited %d", gate.ProcessState.ExitCode())
	}
	return results, nil
}

// conclude also looks for what is left once a sound run has swept up.
func (m *mishaps) conclude(what string) error {
	claims, _ := filepath.Glob(filepath.Join(m.dir, "nomad-e2e-run-*"))
	if _, err := m.green("run", "--run", "/static_port$"); err != nil {
		return err
	}
	left, _ := filepath.Glob(filepath.Join(m.dir, "nomad-e2e-*"))
	for _, claim := range claims {
		cgroups, err := exec.Command("find", "/sys/fs/cgroup", "-name", filepath.Base(claim), "-prune").Output()
		if err != nil {
			return err
		}
		left = append(left, strings.Fields(string(cgroups))...)
	}
	m.hold(len(m.wrong)+len(left) == 0, "%s: wrong %q, left behind %q", what, m.wrong, left)
	return nil
}

func soakKills(l *lab) error {
	m, err := l.newMishaps()
	if err != nil {
		return err
	}
	for range l.repeats(50) {
		r, err := l.newRun(coreProfile...)
		if err == nil {
			err = r.start()
		}
		if err != nil {
			return err
		}
		time.Sleep(rand.N(m.sound.wall))
		all, own := descendants(r.Process.Pid), harnessProcesses(r.Process.Pid)
		_ = syscall.Kill(own[rand.N(len(own))], syscall.SIGKILL) // the run may be over
		if _, err := m.judge(r); err != nil {
			return err
		}
		err = cluster.Poll(l.ctx, "its processes to end", func(context.Context) error {
			if i := slices.IndexFunc(all, func(pid int) bool { return commandLine(pid) != "" }); i >= 0 {
				return fmt.Errorf("%q still runs", commandLine(all[i]))
			}
			return nil
		})
		if err != nil {
			m.complain(r, "%v", err)
		}
	}
	return m.conclude(fmt.Sprintf("one of the harness's processes killed at %d random moments", l.repeats(50)))
}

// onSmallDisk runs a command with its results on a disk of some size, which only it sees, and copies them out afterwards.
const onSmallDisk = `size=$1; out=$NOMAD_E2E_OUT; shift
mkdir "$out.disk" && mount -t tmpfs -o "size=$size" tmpfs "$out.disk" || exit 1
NOMAD_E2E_OUT=$out.disk "$@"; status=$?
cp -r "$out.disk" "$out"; exit $status`

func soakDisk(l *lab) error {
	if os.Geteuid() != 0 {
		l.hold(false, "a full disk: not tried, since it takes root")
		return nil
	}
	m, err := l.newMishaps()
	if err != nil {
		return err
	}
	sizes := []string{"4k", "16k", "64k", "128k", "256k", "384k", "512k", "768k"}
	for _, size := range sizes {
		r, err := l.newRun(coreProfile...)
		if err != nil {
			return err
		}
		if r.Path, err = exec.LookPath("unshare"); err != nil {
			return err
		}
		r.Args = append([]string{"unshare", "--mount", "sh", "-c", onSmallDisk, "sh", size}, r.Args...)
		if err := r.start(); err != nil {
			return err
		}
		if _, err := m.judge(r); err != nil {
			return err
		}
	}
	return m.conclude(fmt.Sprint("results on disks of ", sizes))
}

func soakAgents(l *lab) error {
	m, err := l.newMishaps()
	if err != nil {
		return err
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		r, err := l.newRun(coreProfile...)
		if err == nil {
			err = r.start()
		}
		if err != nil {
			return err
		}
		// They are in two clusters, since a cluster's clients start only once its server is up.
		for _, host := range []string{"s1", "c1"} {
			if err := signalAtStart(l.ctx, r.Process.Pid, host, signal); err != nil {
				return err
			}
		}
		results, err := m.judge(r)
		if err != nil {
			return err
		}
		if n := (tally{}).add(results.Results).count(verdict.Error); n != 2 {
			m.complain(r, "%d scenarios are error, where two agents were %s", n, signal)
		}
	}
	return m.conclude("a server and a client killed, and frozen, at their start")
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
