package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

const someUnsupported = `[
	{"name": "Drain/force", "verdict": "pass"},
	{"name": "Upgrade/a.b", "verdict": "unsupported", "lacks": "target"},
	{"name": "Upgrade/c", "verdict": "unsupported", "lacks": "target"},
	{"name": "Update/new", "verdict": "unsupported", "lacks": "release"}]`

func TestAReleaseIsComparedWithItsBaselineOnLocalClusters(test *testing.T) {
	t := newFixture(test)
	baseline := storedBaseline(test)
	must.Eq(t, ship, t.run("-profile", "release", "-baseline", baseline))
	must.Eq(t, baseline, t.call("local").flag("--baseline"))
	must.SliceNotContains(t, t.call("local").Args, "--run")
	must.SliceNotContains(t, t.call("hosts").Args, "--baseline")
}

func storedBaseline(t *testing.T) string {
	baseline := t.TempDir()
	must.NoError(t, os.WriteFile(filepath.Join(baseline, "results.json"), []byte(`{"format": 1, "nomad": {"version": "1.9.7", "sha256": "a"}}`), 0o644))
	return baseline
}

func TestBothLegsAndTheGate(test *testing.T) {
	t := newFixture(test)
	t.set("hosts.results", someUnsupported)
	baseline := storedBaseline(test)
	t.env = append(t.env, "NOMAD_E2E_STRICT=1", "NOMAD_E2E=1", "NOMAD_E2E_INVENTORY=other.json", "NOMAD_ADDR=production", "NOMAD_TEST_SKIPCLEANUP=1")
	must.Eq(t, ship, t.run("-profile", "core", "-baseline", baseline))
	t.mustHaveDestroyed()
	must.Eq(t, t.nomad+" stock 125\n", t.read(t.cloud, "inputs"))

	hosts, local, gate := t.call("hosts"), t.call("local"), t.call("gate")
	must.Len(t, 2, hosts.Machines)
	must.StrContains(t, hosts.Inventory, "for-no-other-eyes")
	must.SliceEmpty(t, local.Machines)
	must.SliceNotContains(t, local.Args, "--inventory")
	chosen := regexp.MustCompile(local.flag("--run"))
	names := []string{"Drain/force", "Upgrade/a.b", "Upgrade/a_b", "Upgrade/c", "Upgrade/cd", "Update/new"}
	must.Eq(t, []string{"Upgrade/a.b", "Upgrade/c"}, slices.DeleteFunc(names, func(name string) bool { return !chosen.MatchString(name) }))
	must.SliceContainsSubset(t, gate.Args, []string{hosts.flag("--out"), local.flag("--out")})
	must.Eq(t, t.nomad, gate.flag("--nomad"))
	must.Eq(t, baseline, gate.flag("--baseline"))
	for _, c := range []call{hosts, local, gate} {
		must.Eq(t, "core", c.flag("--profile"))
		must.SliceContainsAll(t,
			[]string{"NOMAD_E2E_RELEASE=" + t.nomad, "NOMAD_E2E_OUT=" + t.out, "NOMAD_E2E_STRICT=1", "NOMAD_E2E_TIMERS=stock"},
			slices.DeleteFunc(c.Env, func(pair string) bool { return !strings.HasPrefix(pair, "NOMAD_") }))
	}

	must.StrContains(t, t.read(t.out, "terraform.log"), "Destroy complete")
	must.Eq(t, "the gate's answer\n", t.read(t.out, "gate.txt"))
	must.StrContains(t, t.read(t.out, "summary.md"), "The gate's page")
	must.StrNotContains(t, t.read(t.console), "for-no-other-eyes")
	must.NoError(t, filepath.WalkDir(t.out, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			must.StrNotContains(t, t.read(path), "for-no-other-eyes")
		}
		return err
	}))
	inRoot, err := os.ReadDir("testdata/root")
	must.NoError(t, err)
	must.Len(t, 1, inRoot)

	must.Eq(t, noVerdict, t.run())
	must.StrContains(t, t.read(t.console), "already holds results")
}

func TestNoLocalLegWhereTheHostsRanEverything(test *testing.T) {
	t := newFixture(test)
	t.set("hosts.results", `[{"name": "Drain/force", "verdict": "pass"}]`)
	t.env = append(t.env, "NOMAD_E2E_TIMERS=fast")
	must.Eq(t, ship, t.run())
	must.FileNotExists(t, filepath.Join(t.cloud, "local"))
	must.StrContains(t, t.read(t.cloud, "inputs"), " fast ")
}

func TestDestroysAfterAFailure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		files  map[string]string
		status int
		says   string
	}{
		"half an apply":  {map[string]string{"fail-apply": ""}, noVerdict, "provisioning failed: local-exec provisioner error"},
		"a broken rule":  {map[string]string{"hosts.status": "1", "gate.status": "1"}, doNotShip, "The gate's page"},
		"a crashed run":  {map[string]string{"hosts.status": "137"}, noVerdict, "the hosts leg was cut short"},
		"a crashed gate": {map[string]string{"gate.status": "137"}, noVerdict, "the gate gave no answer"},
	} {
		t.Run(name, func(test *testing.T) {
			t := newFixture(test)
			for name, text := range c.files {
				t.set(name, text)
			}
			must.Eq(t, c.status, t.run())
			t.mustHaveDestroyed()
			must.StrContains(t, t.read(t.out, "summary.md"), c.says)
		})
	}
}

func TestDestroysAtTheTimeLimit(test *testing.T) {
	t := newFixture(test)
	t.set("hold-hosts", "")
	must.Eq(t, noVerdict, t.run("-limit", "8s"))
	must.StrContains(t, t.read(t.console), "the time limit of 8s was reached")
	// On a slow machine the limit comes earlier in the run, and this holds all the same.
	must.SliceEmpty(t, machines(t.cloud))
	must.DirNotExists(t, t.state)
}

func TestDestroysAfterASignal(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		for hold, reached := range map[string]string{"hold-apply": "applying", "hold-hosts": "hosts"} {
			t.Run(signal.String()+"/"+reached, func(test *testing.T) {
				t := newFixture(test)
				t.set(hold, "")
				t.set("hold-destroy", "")
				t.set("hosts.results", someUnsupported)
				t.start()
				t.await(reached)
				// An impatient user: again and again, until well into the destroy.
				t.until(func() bool {
					t.signalGroup(signal)
					return exists(filepath.Join(t.cloud, "destroying"))
				})
				t.signalGroup(signal)
				t.unset("hold-destroy")
				must.Eq(t, noVerdict, t.wait())
				t.mustHaveDestroyed()
				must.StrContains(t, t.read(t.out, "summary.md"), "the run was interrupted")
				must.FileNotExists(t, filepath.Join(t.cloud, "local"))
			})
		}
	}
}

func TestAnInterruptionHidesNoFailure(test *testing.T) {
	t := newFixture(test)
	t.set("hold-hosts", "")
	t.set("gate.status", "1")
	t.start()
	t.await("hosts")
	must.NoError(t, t.cmd.Process.Signal(syscall.SIGTERM))
	must.Eq(t, doNotShip, t.wait())
	t.mustHaveDestroyed()
}

func TestDestroysWhenItsGroupIsKilledAndNobodyReadsItsOutput(test *testing.T) {
	t := newFixture(test)
	t.set("hold-hosts", "")
	t.cmd = t.command()
	output, err := t.cmd.StdoutPipe()
	must.NoError(t, err)
	must.NoError(t, t.cmd.Start())
	t.await("hosts")
	must.NoError(t, output.Close())
	t.signalGroup(syscall.SIGKILL)
	t.wait()
	t.until(func() bool { return exists(filepath.Join(t.out, "summary.md")) })
	t.mustHaveDestroyed()
}

func TestAFailedDestroyKeepsTheStateAndSaysHowToFinish(t *testing.T) {
	t.Parallel()
	for gate, want := range map[int]int{ship: noVerdict, doNotShip: doNotShip} {
		t.Run("gate "+strconv.Itoa(gate), func(test *testing.T) {
			t := newFixture(test)
			t.set("fail-destroy", "")
			t.set("gate.status", strconv.Itoa(gate))
			must.Eq(t, want, t.run())
			must.Len(t, 1, machines(t.cloud))
			must.DirMode(t, t.state, fs.ModeDir|0o700)

			must.Error(t, t.finish())
			t.unset("fail-destroy")
			must.NoError(t, t.finish())
			t.mustHaveDestroyed()
		})
	}
}

func TestDestroyFlag(t *testing.T) {
	t.Parallel()
	t.Run("stops a run that goes on", func(test *testing.T) {
		t := newFixture(test)
		t.set("hold-hosts", "")
		t.start()
		t.await("hosts")
		must.NoError(t, t.command("-destroy", t.state).Run())
		t.mustHaveDestroyed()
		must.Eq(t, noVerdict, t.wait())
	})
	t.Run("follows a killed run", func(test *testing.T) {
		t := newFixture(test)
		t.set("hold-hosts", "")
		t.start()
		t.await("hosts")
		var w workspace
		must.NoError(t, json.Unmarshal([]byte(t.read(t.state, workspaceName)), &w))
		must.NoError(t, syscall.Kill(-w.Owner, syscall.SIGKILL))
		must.Eq(t, noVerdict, t.wait())
		must.Len(t, 2, machines(t.cloud))
		must.NoError(t, t.command("-destroy", t.state).Run())
		t.mustHaveDestroyed()
	})
	t.Run("leaves other folders alone", func(test *testing.T) {
		t := newFixture(test)
		must.Eq(t, noVerdict, t.run("-destroy", t.cloud))
		must.DirExists(t, t.cloud)
	})
}

func TestMistakesProvisionNothing(t *testing.T) {
	t.Parallel()
	for says, mistake := range map[string]func(*fixture) []string{
		"unknown profile":         func(*fixture) []string { return []string{"-profile", "all"} },
		"within two hours":        func(*fixture) []string { return []string{"-limit", "3h"} },
		"not a Terraform root":    func(*fixture) []string { return []string{"-root", "testdata"} },
		"the baseline":            func(t *fixture) []string { return []string{"-baseline", t.cloud} },
		"names no folder":         func(*fixture) []string { return []string{"-destroy", ""} },
		"must be a new one":       func(t *fixture) []string { return []string{"-state", t.cloud} },
		"among the results":       func(t *fixture) []string { return []string{"-state", filepath.Join(t.out, "state")} },
		"would be removed":        withEnv(func(t *fixture) string { return "NOMAD_E2E_OUT=" + filepath.Join(t.state, "out") }),
		"takes one release":       withEnv(func(*fixture) string { return "NOMAD_E2E_RELEASE=1.9.7,1.11.3" }),
		"unknown timers":          withEnv(func(*fixture) string { return "NOMAD_E2E_TIMERS=slow" }),
		"missing.yaml":            withEnv(func(*fixture) string { return "NOMAD_E2E_KNOWN=missing.yaml" }),
		"release to upgrade from": withEnv(func(*fixture) string { return "NOMAD_E2E_UPGRADE_FROM=missing" }),
		"No value for required variable": withEnv(func(t *fixture) string {
			t.env = t.env[1:] // without TF_VAR_cloud
			return "TF_VAR_clod=" + t.cloud
		}),
	} {
		t.Run(says, func(test *testing.T) {
			t := newFixture(test)
			must.Eq(t, noVerdict, t.run(mistake(t)...))
			must.StrContains(t, t.read(t.console), says)
			must.StrNotContains(t, t.read(t.console), "nightly: destroying")
			must.FileNotExists(t, filepath.Join(t.cloud, "inputs"))
			must.DirNotExists(t, t.state)
		})
	}
}

func withEnv(pair func(*fixture) string) func(*fixture) []string {
	return func(t *fixture) []string {
		t.env = append(t.env, pair(t))
		return nil
	}
}

func TestTheWorstCaseFitsTwoHoursAndTheLifetime(t *testing.T) {
	destroyed := maxLimit + gracePeriod + destroyLimit + gracePeriod
	must.LessEq(t, 2*time.Hour, destroyed+gateLimit)
	must.Less(t, lifetime(maxLimit), destroyed)
}
