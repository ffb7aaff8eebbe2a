package verdict

import (
	"bytes"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

func TestDecide(t *testing.T) {
	clean, crashed := recorded(t), recorded(t, panicked)
	x, xy := Result{Violations: broken("x")}, Result{Violations: broken("x", "y")}
	for name, c := range map[string]struct {
		found      Result
		history    []byte
		listed     string
		strict     bool
		want, rule Verdict
	}{
		"all held":                    {history: clean, want: Pass, rule: Pass},
		"own check":                   {found: x, history: clean, want: Fail, rule: Fail},
		"invariant":                   {history: crashed, want: Fail, rule: Pass},
		"listed":                      {found: x, history: clean, listed: "check: x", want: Known, rule: Fail},
		"listed invariant":            {history: crashed, listed: "scenario: '*', check: no-panic", want: Known, rule: Pass},
		"listed, strict":              {found: x, history: clean, listed: "check: x", strict: true, want: Fail, rule: Fail},
		"one of two listed":           {found: xy, history: clean, listed: "check: x", want: Fail, rule: Fail},
		"both listed":                 {found: xy, history: clean, listed: "check: [x, y]", want: Known, rule: Fail},
		"listed, but invariant":       {found: x, history: crashed, listed: "check: x", want: Fail, rule: Fail},
		"listed for another release":  {found: x, history: clean, listed: "check: x, releases: < 1.11", want: Fail, rule: Fail},
		"listed for another scenario": {found: x, history: clean, listed: "check: x, scenario: Drain/b", want: Fail, rule: Fail},
		"listing expired":             {found: x, history: clean, listed: "check: x, expires: 2020-01-01", want: Fail, rule: Fail},

		"listed, and absent":     {history: clean, listed: "check: x", want: Fixed, rule: Pass},
		"intermittent, absent":   {history: clean, listed: "check: x, intermittent: true", want: Pass, rule: Pass},
		"listed as unsupported":  {history: clean, listed: "check: unsupported", want: Pass, rule: Pass},
		"listed, and unchecked":  {found: Result{Unchecked: []invariant.Unchecked{{Check: "x"}}}, history: clean, listed: "check: x", want: Pass, rule: Pass},
		"absent, another failed": {found: Result{Violations: broken("y"), Checks: []string{"x", "y"}}, history: clean, listed: "check: x", want: Fail, rule: Fail},

		"unsupported":                 {found: Result{Lacks: TargetLacks, Reason: "root"}, listed: "check: x", want: Unsupported, rule: Unsupported},
		"a step failed":               {found: Result{Reason: "timed out"}, history: clean, listed: "check: x", want: Error, rule: Error},
		"a step failed after a panic": {found: Result{Reason: "timed out"}, history: crashed, want: Fail, rule: Error},
		"a step failed after a known": {found: Result{Reason: "timed out", Violations: broken("x")}, history: clean, listed: "check: x", want: Error, rule: Fail},
		"a known panic, survived":     {found: Result{Reason: "timed out"}, history: crashed, listed: "check: no-panic", want: Error, rule: Error},
		"a known panic, fatal":        {found: Result{Reason: "s1 ended"}, history: recorded(t, panicked, died), listed: "check: no-panic", want: Known, rule: Error},
		"an exit with no panic":       {found: Result{Reason: "s1 ended"}, history: recorded(t, died), listed: "check: no-panic", want: Error, rule: Error},
		"the machine failed":          {found: Result{Untrusted: true, Violations: broken("x")}, history: crashed, want: Error, rule: Error},
		"no history":                  {want: Error, rule: Error},
		"a gap":                       {history: recorded(t, gap), want: Error, rule: Error},
		"a gap blames nobody":         {found: x, history: recorded(t, gap, panicked), want: Error, rule: Error},
		"cut short":                   {history: cutShort(clean), listed: "check: x", want: Error, rule: Error},
	} {
		t.Run(name, func(t *testing.T) {
			var log *history.Log
			if c.history != nil {
				var err error
				log, err = history.Read(bytes.NewReader(c.history))
				must.NoError(t, err)
			}
			judge := Judge{entry(t, c.listed), c.strict}
			c.found.Name = scenario
			got := judge.Decide(c.found, "1.11.3", log)
			must.Eq(t, []Verdict{c.want, c.rule}, []Verdict{got.Verdict, got.RuleVerdict})
			must.NotNil(t, got.Violations, must.Sprint("results.json promises a list"))
			must.Eq(t, got, judge.Decide(got, "1.11.3", log))
		})
	}
}

func TestDefectThatWasNotReachedIsNotFixed(t *testing.T) {
	defects := append(entry(t, "check: first"), entry(t, "check: second")...)
	must.SliceEmpty(t, defects.absentFrom(Result{RuleVerdict: Fail, Violations: broken("first"), Checks: []string{"first"}}))
	must.Len(t, 1, defects.absentFrom(Result{RuleVerdict: Fail, Violations: broken("first"), Checks: []string{"first", "second"}}))
}

func TestExitStatus(t *testing.T) {
	for want, runs := range [][][]Verdict{
		0: {{Pass}, {Known}, {Fixed}, {Pass, Unsupported}},
		1: {{Pass, Fail}, {Error, Fail}},
		2: {{}, {Unsupported}, {Pass, Error}},
	} {
		for _, verdicts := range runs {
			var results []Result
			for _, v := range verdicts {
				results = append(results, Result{Verdict: v})
			}
			must.Eq(t, want, ExitStatus(results), must.Sprint(verdicts))
		}
	}
}
