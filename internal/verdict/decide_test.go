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
	none := history.Record{Checks: &history.Checks{}}
	own := history.Record{Checks: &history.Checks{Made: []string{"x"}, Broken: []history.Breach{{Check: "x", Kind: "too-few"}}}}
	client := history.Record{Node: &history.Node{ID: "n", Attributes: map[string]string{"nomad.version": "1.11.3", "os.cgroups.version": "2"}}}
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

		"listed by kind":              {history: crashed, listed: "check: no-panic, kind: crash", want: Known, rule: Pass},
		"listed for another kind":     {history: crashed, listed: "check: no-panic, kind: recovered", want: Fail, rule: Pass},
		"listed by role":              {history: crashed, listed: "check: no-panic, agent: server", want: Known, rule: Pass},
		"listed by agent":             {history: crashed, listed: "check: no-panic, agent: s1", want: Known, rule: Pass},
		"listed for another role":     {history: crashed, listed: "check: no-panic, agent: client", want: Fail, rule: Pass},
		"listed by job and function":  {history: recorded(t, recovered, none), listed: "check: no-panic, job: w*, function: Select", want: Known, rule: Pass},
		"listed for another job":      {history: recorded(t, recovered, none), listed: "check: no-panic, job: db", want: Fail, rule: Pass},
		"listed for another function": {history: recorded(t, recovered, none), listed: "check: no-panic, function: elect", want: Fail, rule: Pass},
		"listed, but with no stack":   {history: recorded(t, panicked, none), listed: "check: no-panic, function: Select", want: Fail, rule: Pass},
		"listed for other signs":      {history: crashed, listed: "check: no-panic, kind: crash, signs: [drained]", want: Fail, rule: Pass},
		"says narrows nothing here":   {history: crashed, listed: "check: no-panic, says: other, signs: [drained]", want: Known, rule: Pass},
		"a second panic":              {history: recorded(t, recovered, panicked), listed: "check: no-panic, kind: recovered", want: Fail, rule: Pass},
		"own check, from the history": {history: recorded(t, own), want: Fail, rule: Fail},
		"own check, listed by kind":   {history: recorded(t, own), listed: "check: x, kind: too-few", want: Known, rule: Fail},
		"own check of another kind":   {history: recorded(t, own), listed: "check: x, kind: too-many", want: Fail, rule: Fail},
		"own check of that name":      {history: recorded(t, own), listed: "scenario: '*', shows_in: Drain/b, check: x", want: Fail, rule: Fail},
		"the history has more":        {found: x, history: recorded(t, own), listed: "check: x, kind: too-few", want: Fail, rule: Fail},

		"absent where it shows":   {history: clean, listed: "scenario: '*', shows_in: Drain/a, check: no-panic", want: Fixed, rule: Pass},
		"absent elsewhere":        {history: clean, listed: "scenario: '*', shows_in: Drain/b, check: no-panic", want: Pass, rule: Pass},
		"absent with new clients": {history: recorded(t, client), listed: "check: x, clients: < 1.11", want: Pass, rule: Pass},
		"absent with old clients": {history: recorded(t, client), listed: "check: x, clients: < 2", want: Fixed, rule: Pass},
		"absent on other cgroups": {history: recorded(t, client), listed: "check: x, cgroups: 1", want: Pass, rule: Pass},
		"absent on its cgroups":   {history: recorded(t, client), listed: "check: x, cgroups: 2", want: Fixed, rule: Pass},
		"shown on other cgroups":  {found: x, history: recorded(t, client), listed: "check: x, cgroups: 1", want: Fail, rule: Fail},
		"listed, and absent":      {history: clean, listed: "check: x", want: Fixed, rule: Pass},
		"intermittent, absent":    {history: clean, listed: "check: x, intermittent: true", want: Pass, rule: Pass},
		"listed as unsupported":   {history: clean, listed: "check: unsupported", want: Pass, rule: Pass},
		"listed, and unchecked":   {found: Result{Unchecked: []invariant.Unchecked{{Check: "x"}}}, history: clean, listed: "check: x", want: Pass, rule: Pass},
		"absent, another failed":  {found: Result{Violations: broken("y"), Checks: []string{"x", "y"}}, history: clean, listed: "check: x", want: Fail, rule: Fail},

		"unsupported":                     {found: Result{Lacks: TargetLacks, Reason: "root"}, listed: "check: x", want: Unsupported, rule: Unsupported},
		"unsupported after a panic":       {found: Result{Lacks: TargetLacks, Reason: "root"}, history: crashed, want: Fail, rule: Unsupported},
		"the history says that it failed": {history: recorded(t, gaveUp), want: Error, rule: Error},
		"a step failed":                   {found: Result{Reason: "timed out"}, history: clean, listed: "check: x", want: Error, rule: Error},
		"a step failed after a panic":     {found: Result{Reason: "timed out"}, history: crashed, want: Fail, rule: Error},
		"a step failed after a known":     {found: Result{Reason: "timed out", Violations: broken("x")}, history: clean, listed: "check: x", want: Error, rule: Fail},
		"a known panic, survived":         {found: Result{Reason: "timed out"}, history: recorded(t, recovered, died), listed: "check: no-panic", want: Error, rule: Error},
		"a known panic, fatal":            {found: Result{Reason: "s1 ended"}, history: recorded(t, panicked, died), listed: "check: no-panic", want: Known, rule: Error},
		"an exit with no panic":           {found: Result{Reason: "s1 ended"}, history: recorded(t, died), listed: "check: no-panic", want: Error, rule: Error},
		"the machine failed":              {found: Result{Untrusted: true, Violations: broken("x")}, history: crashed, want: Error, rule: Error},
		"no history":                      {want: Error, rule: Error},
		"a gap":                           {history: recorded(t, gap), want: Error, rule: Error},
		"a gap blames nobody":             {found: x, history: recorded(t, gap, panicked), want: Error, rule: Error},
		"cut short":                       {history: cutShort(clean), listed: "check: x", want: Error, rule: Error},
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
	must.SliceEmpty(t, defects.absentFrom(Result{Name: scenario, RuleVerdict: Fail, Violations: broken("first"), Checks: []string{"first"}}, nil))
	must.Len(t, 1, defects.absentFrom(Result{Name: scenario, RuleVerdict: Fail, Violations: broken("first"), Checks: []string{"first", "second"}}, nil))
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
