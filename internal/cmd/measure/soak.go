//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

var soakParts = []part{
	{"core", soakCore}, {"catalogue", soakCatalogue}, {"races", soakRaces},
	{"kills", soakKills}, {"disk", soakDisk}, {"agents", soakAgents}, {"stock", soakStock}, {"rootless", soakRootless},
}

func soakCore(s *session) error {
	seen := tally{}
	for _, spinners := range []int{0, runtime.NumCPU()} {
		ctx, stop := context.WithCancel(s.ctx)
		for range spinners {
			spinner := exec.CommandContext(ctx, "sh", "-c", "while :; do :; done")
			spinner.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			go func() { _ = spinner.Run() }() // it ends only by the kill
		}
		m, err := s.newRun(append(coreProfile, "--count", fmt.Sprint(s.repeats(100)))...).execute()
		if stop(); err != nil {
			return err
		}
		s.info("%d runs beside %d busy loops: %d error", len(m.Results), spinners, tally{}.add(m.Results).count(verdict.Error))
		seen.add(m.Results)
	}
	runs, errors, wrong := seen.count(verdict.All...), seen.count(verdict.Error), seen.unstable(verdict.Error)
	s.check(len(wrong) == 0, "the core scenarios, %d runs: wrong verdicts in %v", runs, wrong)
	s.check(100*errors < runs, "%d of them error (target under 1%%)", errors)
	return nil
}

func soakCatalogue(s *session) error {
	seen, asJudged := tally{}, tally{}
	for range s.repeats(10) {
		m, err := s.newRun("run").execute()
		if err != nil {
			return err
		}
		seen.add(withoutRaces(s.defects, m.Results))
		asJudged.add(m.Results)
		s.catalogue = m
	}
	s.info("with the listed races, verdicts differ in %v", asJudged.unstable())
	s.check(len(seen.unstable()) == 0, "the catalogue, %d times: verdicts differ in %v", s.repeats(10), seen.unstable())
	return nil
}

// withoutRaces turns known into pass where only intermittent defects showed. Whether those show is up to Nomad.
func withoutRaces(defects verdict.Defects, results []verdict.Result) []verdict.Result {
	certain := func(v verdict.Violation) bool { return !defects.IsRace(v) }
	results = slices.Clone(results)
	for i, r := range results {
		if r.Verdict == verdict.Known && !slices.ContainsFunc(r.Violations, certain) {
			results[i].Verdict = verdict.Pass
		}
	}
	return results
}

// races lists the scenarios whose bug is a race, each with a release that has the bug.
var races = []struct{ scenario, release string }{
	{"Reconnect/reconcile_strategy", "1.9.7"}, {"Drain/drain_max_parallel", "1.9.7"}, {"SystemDC/system_health_lost", "1.11.2"},
	{"VolumeMount/sticky_hides_missing_volume", "1.11.3"}, {"Repro/drain_misses_stop", "1.11.3"}, {"Repro/forced_drain_waits", "1.11.3"},
}

func soakRaces(s *session) error {
	for _, race := range races {
		m, err := s.newRun("run", "--nomad", race.release, "--run", "^"+race.scenario+"$", "--count", fmt.Sprint(s.repeats(20))).execute()
		if err != nil {
			return err
		}
		caught := tally{}.add(m.Results).count(verdict.Known)
		s.check(20*caught >= 19*len(m.Results), "%s on %s: caught in %d runs of %d (target 19 of 20)", race.scenario, race.release, caught, len(m.Results))
	}
	return nil
}

func soakStock(s *session) error {
	return s.compareWithDefault("with stock timers", s.newRun("run", "--timers", runner.StockTimers))
}

func soakRootless(s *session) error {
	const nobody = 65534
	r := s.newRun("run")
	if os.Geteuid() == 0 {
		// The user nobody cannot read root's programs or download cache, so copy them into the run's folder.
		if err := os.Mkdir(r.dir, 0o700); err != nil {
			return err
		}
		previous, _ := release.Version(release.Default).Previous()
		for flag, version := range map[string]string{"--nomad": release.Default, "--upgrade-from": string(previous)} {
			binary, err := release.Get(s.ctx, os.Getenv("NOMAD_E2E_SOURCE"), version)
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
		if err := exec.Command("install", s.harness, r.Path).Run(); err != nil {
			return err
		}
		if err := os.Chown(r.dir, nobody, nobody); err != nil {
			return err
		}
	}
	return s.compareWithDefault("without root", r)
}

func (s *session) compareWithDefault(how string, r *run) (err error) {
	if s.catalogue.Run == nil {
		if s.catalogue, err = s.newRun("run").execute(); err != nil {
			return err
		}
	}
	m, err := r.execute()
	if err != nil {
		return err
	}
	differ := tally{}.add(withoutRaces(s.defects, slices.Concat(s.catalogue.Results, withoutUnchecked(s.catalogue.Results, m.Results)))).unstable(verdict.Unsupported)
	s.check(len(differ) == 0, "the catalogue %s, in %.0fs with %d unsupported: verdicts differ in %v",
		how, m.wall.Seconds(), tally{}.add(m.Results).count(verdict.Unsupported), differ)
	return nil
}

// withoutUnchecked leaves out a pass that lists as unchecked all that is broken in the usual run.
func withoutUnchecked(usual, results []verdict.Result) []verdict.Result {
	return slices.DeleteFunc(slices.Clone(results), func(r verdict.Result) bool {
		checked := func(v verdict.Violation) bool {
			return !slices.ContainsFunc(r.Unchecked, func(u history.Unchecked) bool { return u.Check == v.Check })
		}
		return r.Verdict == verdict.Pass && !slices.ContainsFunc(usual, func(other verdict.Result) bool {
			return other.Name == r.Name && slices.ContainsFunc(other.Violations, checked)
		})
	})
}

// tally counts each scenario's verdicts.
type tally map[string]map[verdict.Verdict]int

func (t tally) add(results []verdict.Result) tally {
	for _, r := range results {
		if t[r.Name] == nil {
			t[r.Name] = map[verdict.Verdict]int{}
		}
		t[r.Name][r.Verdict]++
	}
	return t
}

func (t tally) count(verdicts ...verdict.Verdict) (n int) {
	for _, counts := range t {
		for _, v := range verdicts {
			n += counts[v]
		}
	}
	return n
}

// unstable lists the scenarios that had a red verdict, or more than one verdict, apart from the ignored ones.
func (t tally) unstable(ignored ...verdict.Verdict) []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		counts := maps.Clone(t[name])
		for _, v := range ignored {
			delete(counts, v)
		}
		if len(counts) > 1 || counts[verdict.Fail]+counts[verdict.Fixed]+counts[verdict.Error] > 0 {
			names = append(names, fmt.Sprint(name, " ", t[name]))
		}
	}
	return names
}
