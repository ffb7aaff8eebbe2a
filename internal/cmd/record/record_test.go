package main

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../" + name)
	must.NoError(t, err)
	return string(text)
}

func TestPromisesAreUpToDate(t *testing.T) {
	must.Eq(t, promises(), read(t, promisesPath), must.Sprint("run make promises"))
}

func TestCatalogueIsWellFormed(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range catalogue {
		name := path.Base(c.Name)
		if path.Dir(c.Name) == e2e.Repro.Name {
			name = c.Name // a repro file may be named after a scenario
		}
		test.False(t, seen[name], test.Sprintf("%s is not unique", c.Name))
		seen[name] = true
		test.StrHasSuffix(t, ".", c.Rule)
	}
	for _, family := range e2e.Families() {
		test.StrContains(t, read(t, "e2e/e2e_test.go"), "func Test"+family.Name+"(")
	}
}

func TestKnownDefectsMatchTheTable(t *testing.T) {
	defects, err := verdict.ParseDefects(nomade2e.KnownDefects, runner.Names(catalogue))
	must.NoError(t, err)
	for _, d := range defects {
		test.True(t, d.Checks != nil && d.Kinds != nil, test.Sprintf("the entry %q would excuse too much", d.Reason))
	}
	bugs, err := readBugs("../../../" + bugsPath)
	must.NoError(t, err)
	for _, b := range bugs {
		must.SliceContains(t, runner.Names(catalogue), b.scenario)
		listed := func(v string) bool {
			return len(defects.On(release.Version(v)).Naming(b.scenario)) > 0
		}
		for _, v := range b.fails {
			test.True(t, listed(v), test.Sprintf("%s fails on %s, and is not listed", b.scenario, v))
		}
		if slices.Contains(b.fails, release.Default) {
			test.True(t, listed("2.0.1-dev"), test.Sprintf("%s has no known fix, so it must stay known", b.scenario))
		}
	}
}

func TestCompare(t *testing.T) {
	bugs := []bug{{"Drain/a", []string{"1.6.3"}, []string{"1.11.3"}}}
	known := []verdict.Violation{{Known: &verdict.Note{}}}
	for name, c := range map[string]struct {
		version    release.Version
		result     verdict.Result
		complaints string
	}{
		"fails as listed":    {"1.6.3", verdict.Result{Verdict: verdict.Known, RuleVerdict: verdict.Fail, Violations: known}, ""},
		"holds as listed":    {"1.11.3", verdict.Result{Verdict: verdict.Pass, RuleVerdict: verdict.Pass}, ""},
		"should have failed": {"1.6.3", verdict.Result{Verdict: verdict.Pass, RuleVerdict: verdict.Pass}, "fails on 1.6.3"},
		"should have held":   {"1.11.3", verdict.Result{Verdict: verdict.Known, RuleVerdict: verdict.Fail, Violations: known}, "holds on 1.11.3"},
		"unlisted invariant": {"1.11.3", verdict.Result{Verdict: verdict.Fail, RuleVerdict: verdict.Pass, Violations: []verdict.Violation{{}}}, "FAIL: Drain/a"},
	} {
		t.Run(name, func(t *testing.T) {
			c.result.Name = "Drain/a"
			_, disagreements := compare(bugs, []*verdict.Run{{Nomad: release.Binary{Version: c.version}, Results: []verdict.Result{c.result}}})
			must.Eq(t, c.complaints != "", slices.ContainsFunc(disagreements, func(err error) bool { return strings.Contains(err.Error(), c.complaints) }))
		})
	}
}
