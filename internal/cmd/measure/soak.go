//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

var soakParts = []part{
	{"core", soakCore}, {"catalogue", soakCatalogue}, {"races", soakRaces},
	{"kills", soakKills}, {"disk", soakDisk}, {"agents", soakAgents}, {"stock", soakStock}, {"rootless", soakRootless},
}

func soakCore(l *lab) error {
	seen := tally{}
	for _, spinners := range []int{0, runtime.NumCPU()} {
		ctx, stop := context.WithCancel(l.ctx)
		for range spinners {
			spinner := exec.CommandContext(ctx, "sh", "-c", "while :; do :; done")
			spinner.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			go func() { _ = spinner.Run() }() // it ends only by the kill
		}
		m, err := l.complete(append(coreProfile, "--count", fmt.Sprint(l.repeats(100)))...)
		if stop(); err != nil {
			return err
		}
		l.tell("%d runs beside %d busy loops: %d error", len(m.Results), spinners, tally{}.add(m.Results).count(verdict.Error))
		seen.add(m.Results)
	}
	runs, errors, wrong := seen.count(verdict.All...), seen.count(verdict.Error), seen.unsteady(verdict.Error)
	l.hold(len(wrong) == 0, "the core scenarios, %d runs: wrong verdicts in %v", runs, wrong)
	l.hold(100*errors < runs, "%d of them error (target under 1%%)", errors)
	return nil
}

func soakCatalogue(l *lab) error {
	seen := tally{}
	for range l.repeats(10) {
		m, err := l.complete("run")
		if err != nil {
			return err
		}
		seen.add(m.Results)
		l.catalogue = m
	}
	l.hold(len(seen.unsteady()) == 0, "the catalogue, %d times: verdicts differ in %v", l.repeats(10), seen.unsteady())
	return nil
}

// races are the scenarios that have to provoke one, each with a release that has it.
var races = []struct{ scenario, release string }{
	{"Reconnect/reconcile_strategy", "1.9.7"}, {"Drain/drain_max_parallel", "1.9.7"}, {"SystemDC/system_health_lost", "1.11.2"},
	{"VolumeMount/sticky_hides_missing_volume", "1.11.3"}, {"Repro/drain_misses_stop", "1.11.3"}, {"Repro/forced_drain_waits", "1.11.3"},
}

func soakRaces(l *lab) error {
	for _, race := range races {
		m, err := l.complete("run", "--nomad", race.release, "--run", "^"+race.scenario+"$", "--count", fmt.Sprint(l.repeats(20)))
		if err != nil {
			return err
		}
		caught := tally{}.add(m.Results).count(verdict.Known)
		l.hold(20*caught >= 19*len(m.Results), "%s on %s: caught in %d runs of %d (target 19 of 20)", race.scenario, race.release, caught, len(m.Results))
	}
	return nil
}

func soakStock(l *lab) error {
	r, err := l.newRun("run", "--timers", runner.StockTimers)
	if err != nil {
		return err
	}
	return l.compareWithUsual("with stock timers", r)
}

func soakRootless(l *lab) error {
	const nobody = 65534
	r, err := l.newRun("run")
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		// That user can reach neither our programs nor our downloads.
		previous, _ := release.Version(release.Default).Previous()
		for flag, version := range map[string]string{"--nomad": release.Default, "--upgrade-from": string(previous)} {
			binary, err := release.Get(l.ctx, os.Getenv("NOMAD_E2E_SOURCE"), version)
			if err != nil {
				return err
			}
			r.Args = append(r.Args, flag, filepath.Join(r.dir, version))
			if err := exec.Command("install", binary.Path, filepath.Join(r.dir, version)).Run(); err != nil {
				return err
			}
		}
		r.Path, r.Dir, r.Env = filepath.Join(r.dir, "nomad-e2e"), r.dir, append(r.Env, "TMPDIR="+r.dir)
		r.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if err := exec.Command("install", l.harness, r.Path).Run(); err != nil {
			return err
		}
		if err := os.Chown(r.dir, nobody, nobody); err != nil {
			return err
		}
	}
	return l.compareWithUsual("without root", r)
}

func (l *lab) compareWithUsual(how string, r *run) error {
	usual, err := l.usual()
	if err != nil {
		return err
	}
	m, err := r.complete()
	if err != nil {
		return err
	}
	differ := tally{}.add(slices.Concat(usual.Results, m.Results)).unsteady(verdict.Unsupported)
	l.hold(len(differ) == 0, "the catalogue %s, in %.0fs with %d unsupported: verdicts differ in %v",
		how, m.wall.Seconds(), tally{}.add(m.Results).count(verdict.Unsupported), differ)
	return nil
}

// usual returns a run of the catalogue with the default settings.
func (l *lab) usual() (m metered, err error) {
	if l.catalogue.Run == nil {
		l.catalogue, err = l.complete("run")
	}
	return l.catalogue, err
}
