package report

import (
	"encoding/json"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const hostileValue = "<script>alert(1)</script> \"a\": #b \\ ``` \x1b[2J é"

func comparisonOf(t *testing.T, runs int) verdict.Comparison {
	out := t.TempDir()
	in := func(scenario, value string, more bool) compare.Difference {
		return compare.Difference{Shift: compare.Shift{Aspect: "task events", Value: value, More: more}, Scenario: scenario, Job: "web", Runs: runs}
	}
	return verdict.Comparison{
		Old: newRun(out, "1.9.7"), New: newRun(out, "1.11.3"), Scenarios: 2,
		Changes: compare.Group([]compare.Difference{in("Drain/a.b", "Killed", false), in("Drain/a.b", hostileValue, true), in("Generated/c", "Killed", false), in("Generated/c", hostileValue, true)}),
	}
}

func changesPage(t *testing.T, c verdict.Comparison) string {
	t.Helper()
	dir := t.TempDir()
	_, err := WriteComparison(c, dir)
	must.NoError(t, err)
	return read(t, dir, ChangesName)
}

func TestTheEntryToPasteSaysWhatChanged(t *testing.T) {
	defects, err := verdict.ParseDefects([]byte("defects:\n"+acceptEntry(comparisonOf(t, compare.Runs).Changes[0])), []string{"Drain/a.b", "Generated/c"})
	must.NoError(t, err)
	must.Eq(t, "task events", defects[0].Shifts[0].Aspect)
	must.Eq(t, [][]string{{"Killed"}, {hostileValue}, {"Drain/a.b", "Generated/c"}}, [][]string{defects[0].Shifts[0].Was, defects[0].Shifts[0].Now, defects[0].ShowsIn})
}

func TestAnOpenComparisonSaysHowToSettleIt(t *testing.T) {
	text := ComparisonText(comparisonOf(t, 1))
	must.StrContains(t, text, "UNDECIDED")
	must.StrContains(t, text, `--profile release --run '^(Drain/a\.b|Generated/c)$'`)
	must.StrNotContains(t, ComparisonText(comparisonOf(t, compare.Runs)), "nomad-e2e run")
}

func TestTheCommandThatSettlesNamesEveryShardOfTheBaseline(t *testing.T) {
	c := comparisonOf(t, 1)
	c.Old = verdict.MergeByBinary([]*verdict.Run{newRun("/old/1", "1.9.7"), newRun("/old/10", "1.9.7"), newRun("/old/2", "1.9.7")})[0]
	must.StrContains(t, ComparisonText(c), "--baseline /old --out")
}

func TestAChangeNamesTheDefectsOfBothBinaries(t *testing.T) {
	c := comparisonOf(t, compare.Runs)
	for run, reason := range map[*verdict.Run]string{c.Old: "It is mended.", c.New: "It is new."} {
		run.Results = []verdict.Result{{Name: "Drain/a.b", Violations: []verdict.Violation{{Known: &verdict.Note{Reason: reason}}}}}
	}
	must.StrContains(t, ComparisonText(c), "only 1.11.3 shows a known defect: It is new.\n    where only 1.9.7 shows a known defect: It is mended.")

	page := changesPage(t, c)
	must.StrContains(t, page, "It is new.")
	must.StrContains(t, page, "It is mended.")
}

func TestAValueStaysText(t *testing.T) {
	c := comparisonOf(t, compare.Runs)
	must.StrNotContains(t, ComparisonText(c), "\x1b")

	page := changesPage(t, c)
	must.StrContains(t, page, "&lt;script&gt;alert(1)")
	must.StrNotContains(t, page, "<script>alert")

	text, err := ComparisonJSON(c)
	must.NoError(t, err)
	var parsed struct {
		Answer  string
		Changes []struct{ Now []string }
	}
	must.NoError(t, json.Unmarshal(text, &parsed))
	must.Eq(t, "changed", parsed.Answer)
	must.Eq(t, []string{hostileValue}, parsed.Changes[0].Now)
}

func TestTheEntryOfAChangeInWhatRunsHasItsJobsAndEffects(t *testing.T) {
	in := func(aspect, value string) compare.Difference {
		return compare.Difference{Shift: compare.Shift{Aspect: aspect, Value: value}, Scenario: "Drain/a", Job: "web in team", JobType: "batch"}
	}
	change := compare.Group([]compare.Difference{in("allocations", "run/running"), in("task events", hostileValue)})[0]
	defects, err := verdict.ParseDefects([]byte("defects:\n"+acceptEntry(change)), nil)
	must.NoError(t, err)
	must.Eq(t, []compare.Shifts{{Aspect: "allocations", Was: []string{"run/running"}}, {Aspect: "task events", Was: []string{hostileValue}}}, defects[0].Shifts)
	must.Eq(t, []string{"web in team"}, defects[0].ChangedJobs)
}
