//go:build linux

package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestUnstableScenarios(t *testing.T) {
	seen := tally{}
	for name, verdicts := range map[string][]verdict.Verdict{
		"steady": {verdict.Known, verdict.Known}, "racy": {verdict.Pass, verdict.Known},
		"always red": {verdict.Fail, verdict.Fail}, "once in error": {verdict.Pass, verdict.Error},
	} {
		for _, v := range verdicts {
			seen.add([]verdict.Result{{Name: name, Verdict: v}})
		}
	}
	must.Len(t, 3, seen.unstable())
	must.Eq(t, []string{"always red map[fail:2]", "racy map[known:1 pass:1]"}, seen.unstable(verdict.Error))
	must.Eq(t, 8, seen.count(verdict.All...))
}

func TestOnlyAListedRaceMayChangeAVerdict(t *testing.T) {
	race, certain := verdict.Note{Reason: "a race"}, verdict.Note{Reason: "every time"}
	defects := verdict.Defects{{Note: race, Intermittent: true}, {Note: certain}}
	results := []verdict.Result{
		{Name: "a", Verdict: verdict.Pass}, {Name: "a", Verdict: verdict.Known, Violations: []verdict.Violation{{Known: &race}}},
		{Name: "b", Verdict: verdict.Pass}, {Name: "b", Verdict: verdict.Known, Violations: []verdict.Violation{{Known: &race}, {Known: &certain}}},
	}
	must.Eq(t, []string{"b map[known:1 pass:1]"}, tally{}.add(withoutRaces(defects, results)).unstable())
}

func TestAPassIsComparedUnlessWhatBreaksWasUnchecked(t *testing.T) {
	var broken verdict.Violation
	broken.Check = "settles"
	usual := []verdict.Result{{Name: "a", Violations: []verdict.Violation{broken}}}
	for check, kept := range map[string]int{"settles": 0, "no-panic": 1} {
		must.Len(t, kept, withoutUnchecked(usual, []verdict.Result{{Name: "a", Verdict: verdict.Pass, Unchecked: []history.Unchecked{{Check: check}}}}))
	}
}

func TestTheLargeClusterIsAReproFile(t *testing.T) {
	script, err := repro.Parse("scale", []byte(scaleFile(30)))
	must.NoError(t, err)
	must.Len(t, 30, script.Cluster.Clients)
}

func TestRacesAreInTheCatalogue(t *testing.T) {
	timed, err := os.ReadFile(filepath.Join("../../..", secondsPath))
	must.NoError(t, err)
	for _, race := range races {
		must.StrContains(t, string(timed), `"`+race.scenario+`"`)
	}
}

func TestChoose(t *testing.T) {
	parts, err := choose([]string{"soak", "disk", "kills"})
	must.NoError(t, err)
	must.Len(t, 2, parts)
	_, err = choose([]string{"bench", "disk"})
	must.ErrorContains(t, err, `bench has no part "disk"`)
}

func TestMedian(t *testing.T) {
	must.Eq(t, 2, median([]time.Duration{9, 1, 2}))
	must.Eq(t, 3, median([]time.Duration{9, 1, 2, 4}))
}
