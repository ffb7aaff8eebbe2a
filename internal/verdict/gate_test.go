package verdict

import (
	"fmt"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

var (
	passed       = Result{Name: scenario, Verdict: Pass, RuleVerdict: Pass}
	errored      = Result{Name: scenario, Verdict: Error, Reason: "no agent"}
	targetLacks  = Result{Name: scenario, Verdict: Unsupported, Lacks: TargetLacks, Reason: "no root"}
	releaseLacks = Result{Name: scenario, Verdict: Unsupported, Lacks: ReleaseLacks, Reason: "too old"}
)

func failed(checks ...string) Result {
	return Result{Name: scenario, Verdict: Fail, RuleVerdict: Fail, Violations: broken(checks...), Checks: checks}
}

func known(checks ...string) Result {
	r := failed(checks...)
	r.Verdict = Known
	for i := range r.Violations {
		r.Violations[i].Known = &Note{Reason: "listed"}
	}
	return r
}

func causedBy(cause, check string) Result {
	return with(known(check), func(r *Result) { r.Violations[0].Known.Cause = cause })
}

func about(kind, job, agent string) Result {
	return with(known("x"), func(r *Result) {
		v := &r.Violations[0]
		v.Kind, v.Job, v.Agent, v.Role = kind, job, agent, wording.Either(agent[0] == 's', "server", "client")
	})
}

func with(r Result, change func(*Result)) Result {
	change(&r)
	return r
}

// runOf returns results of the scenario, beside one of another that passed.
func runOf(version release.Version, results ...Result) *Run {
	return &Run{
		Dir: string(version), Nomad: release.Binary{Version: version, SHA256: "of-" + string(version)},
		Results: append([]Result{{Name: "Drain/other", Verdict: Pass}}, results...),
	}
}

func mustDecide(t *testing.T, d Decision, status int, says string) {
	t.Helper()
	var text string
	for _, r := range d.Reasons {
		text += fmt.Sprintf("%s %s: %s\n", r.Topic, r.Scenario, r.Text)
	}
	must.Eq(t, status, d.ExitStatus(), must.Sprint(text))
	must.StrContains(t, text, says)
}

func TestGateOnOneScenario(t *testing.T) {
	type rs = []Result
	madeBoth := with(known("x"), func(r *Result) { r.Checks = []string{"x", "y"} })
	for name, c := range map[string]struct {
		now, baseline    rs
		ours, users      string
		strict, optional bool
		status           int
		says             string
	}{
		"pass":                         {now: rs{passed}},
		"known":                        {now: rs{known("x")}, says: "Known defects Drain/a: listed"},
		"fixed":                        {now: rs{{Name: scenario, Verdict: Fixed, Fixed: []Note{{Reason: "old"}}}}, says: "did not show: old"},
		"the release lacks it":         {now: rs{releaseLacks}},
		"absent":                       {status: 2, says: "did not run"},
		"absent, outside the profile":  {optional: true},
		"error":                        {now: rs{errored}, status: 2, says: "no agent"},
		"error, and a pass":            {now: rs{errored, passed}, status: 2},
		"the target lacks it":          {now: rs{targetLacks}, status: 2, says: "no root"},
		"another target has it":        {now: rs{targetLacks, passed}},
		"fail":                         {now: rs{failed("x")}, status: 1, says: "Failed Drain/a: x: it broke"},
		"fail, outside the profile":    {now: rs{failed("x")}, optional: true, status: 1},
		"fail outranks error":          {now: rs{errored, failed("x")}, status: 1},
		"fail that passed on a repeat": {now: rs{failed("x"), passed}, status: 1, says: "1 of 2 runs"},
		"known, strict gate":           {now: rs{known("x")}, strict: true, status: 1},

		"accepted":                     {now: rs{failed("x")}, users: "check: x, expires: 2999-01-01", says: "Accepted Drain/a: x: because, until 2999-01-01"},
		"accepted by scenario":         {now: rs{failed("x", "y")}, users: "scenario: Drain/a"},
		"accepted in part":             {now: rs{failed("x", "y")}, users: "check: x", status: 1},
		"accepted for another release": {now: rs{failed("x")}, users: "check: x, releases: < 1.11", status: 1},
		"accepted, strict gate":        {now: rs{failed("x")}, users: "check: x", strict: true, status: 1},
		"acceptance expired":           {now: rs{failed("x")}, users: "check: x, expires: 2020-01-01", status: 1, says: "expired on 2020-01-01"},
		"unsupported accepted":         {now: rs{targetLacks}, users: "check: unsupported", says: "Accepted"},
		"which accepts no failure":     {now: rs{failed("x")}, users: "check: unsupported", status: 1},
		"we cannot accept unsupported": {now: rs{targetLacks}, ours: "scenario: Drain/a", status: 2},
		"an error cannot be accepted":  {now: rs{errored}, users: "scenario: Drain/a", status: 2},
		"nor can absence":              {users: "scenario: Drain/a", status: 2},

		"same":                                     {baseline: rs{passed}, now: rs{passed}, says: "Same as the baseline Drain/a: holds"},
		"broken in both":                           {baseline: rs{known("x")}, now: rs{known("x")}, says: "Same as the baseline Drain/a: broken"},
		"fixed since the baseline":                 {baseline: rs{failed("x")}, now: rs{passed}, says: "Fixed Drain/a"},
		"regressed to a known defect":              {baseline: rs{passed}, now: rs{known("x")}, ours: "check: x, releases: '>= 1.11', intermittent: true", status: 1, says: "Regressed Drain/a: x held on 1.9.7"},
		"regressed in a second check":              {baseline: rs{madeBoth}, now: rs{known("x", "y")}, status: 1, says: "y held"},
		"regressed in an invariant":                {baseline: rs{known("x")}, now: rs{known("x", "no-panic")}, status: 1, says: "no-panic held"},
		"the baseline never got there":             {baseline: rs{known("x")}, now: rs{known("y")}, says: "Same"},
		"a race that both have":                    {baseline: rs{passed}, now: rs{causedBy("replaced-at-once", "x")}, ours: "check: x, cause: replaced-at-once, intermittent: true", says: "Notes Drain/a: x held"},
		"another scenario's defect that both have": {baseline: rs{passed}, now: rs{causedBy("replaced-at-once", "x")}, ours: "scenario: '*', shows_in: Drain/b, check: x, cause: replaced-at-once", says: "Notes Drain/a: x held"},
		"a race that did not show":                 {baseline: rs{causedBy("replaced-at-once", "x")}, now: rs{passed}, ours: "check: x, cause: replaced-at-once, intermittent: true", says: "Notes Drain/a: it was broken"},
		"a race that is fixed":                     {baseline: rs{causedBy("replaced-at-once", "x")}, now: rs{passed}, ours: "check: x, cause: replaced-at-once, intermittent: true, releases: < 1.11", says: "Fixed Drain/a"},
		"another race":                             {baseline: rs{passed}, now: rs{causedBy("replaced-at-once", "x")}, ours: "check: x, cause: original-not-linked, intermittent: true", status: 1},
		"the same defect in another way":           {baseline: rs{causedBy("a", "x")}, now: rs{causedBy("a", "no-panic")}, says: "Same"},
		"another defect in the same way":           {baseline: rs{causedBy("a", "x")}, now: rs{causedBy("b", "x")}, status: 1, says: "in a way that it was not"},
		"another kind":                             {baseline: rs{about("too-few", "web", "c1")}, now: rs{about("too-many", "web", "c1")}, status: 1, says: "x (too-many) is broken in a way"},
		"another job":                              {baseline: rs{about("too-few", "web", "c1")}, now: rs{about("too-few", "db", "c1")}, status: 1},
		"a server, and not a client":               {baseline: rs{about("crash", "", "c1")}, now: rs{about("crash", "", "s1")}, status: 1},
		"another client, on another target":        {baseline: rs{about("too-few", "web", "c1")}, now: rs{about("too-few", "e2e-abc234-web", "c2")}, says: "Same"},
		"a baseline that was stored without kinds": {baseline: rs{known("x")}, now: rs{about("too-few", "web", "c1")}, says: "Same"},
		"now the release lacks it":                 {baseline: rs{passed}, now: rs{releaseLacks}, status: 1, says: "now unsupported"},
		"now the target lacks it":                  {baseline: rs{passed}, now: rs{targetLacks}, status: 1},
		"now an error":                             {baseline: rs{passed}, now: rs{errored}, status: 2},
		"regression accepted":                      {baseline: rs{passed}, now: rs{known("x")}, users: "check: x", says: "Accepted"},
		"lack accepted":                            {baseline: rs{passed}, now: rs{releaseLacks}, users: "check: unsupported", says: "Accepted"},
		"a new feature's defect":                   {baseline: rs{releaseLacks}, now: rs{known("x")}},
		"the baseline cannot tell":                 {baseline: rs{errored}, now: rs{known("x", "y")}, users: "check: x", status: 2, says: "whether that is new"},
	} {
		t.Run(name, func(t *testing.T) {
			gate := Gate{Strict: c.strict, Defects: entry(t, c.users)}
			for i := range gate.Defects {
				gate.Defects[i].FromUser = true
			}
			now := runOf("1.11.2", c.now...)
			for _, r := range now.Results {
				for i := range r.Violations {
					v := r.Violations[i]
					gate.Defects.On("1.11.2").markKnown(scenario, &v, nil)
					r.Violations[i].userEntry = v.userEntry
				}
			}
			gate.Defects = append(gate.Defects, entry(t, c.ours)...)
			if !c.optional {
				gate.Required = []string{scenario}
			}
			if c.baseline != nil {
				gate.Baseline = []*Run{runOf("1.9.7", c.baseline...)}
			}
			mustDecide(t, gate.decide([]*Run{now}, nil), c.status, c.says)
		})
	}
}

func TestGateQuotesARepeatedRegressionOnce(t *testing.T) {
	saying := func(job, message string) Result {
		return with(about("too-many", job, "c1"), func(r *Result) { r.Violations[0].Message = message })
	}
	gate := Gate{Baseline: []*Run{runOf("1.9.7", about("too-few", "web", "c1"))}}
	d := gate.decide([]*Run{runOf("1.11.2", saying("web", "first run"), saying("web", "second run"), saying("db", "another job"))}, nil)
	must.Len(t, 2, d.About(TopicRegressed))
	mustDecide(t, d, 1, "first run")
	mustDecide(t, d, 1, "another job")
}

func TestGateOnSeveralRuns(t *testing.T) {
	type runs = []*Run
	good, old := runOf("1.11.3", passed), runOf("1.9.7", passed)
	interrupted := func(run Run) runs {
		run.Interrupted = true
		return runs{&run}
	}
	for name, c := range map[string]struct {
		runs, baseline runs
		expected       []release.Binary
		status         int
		says           string
	}{
		"nothing":                    {status: 2},
		"interrupted":                {runs: interrupted(*good), status: 2, says: "interrupted"},
		"interrupted after a fail":   {runs: interrupted(*runOf("1.11.3", failed("x"))), status: 1},
		"the second was interrupted": {runs: append(runs{good}, interrupted(*good)...), status: 2},
		"an interrupted baseline":    {runs: runs{good}, baseline: interrupted(*old), status: 2},
		"two baselines":              {runs: runs{good}, baseline: runs{old, good}, status: 2, says: "name the folder of one"},
		"nothing judged":             {runs: runs{{Results: []Result{releaseLacks}}}, status: 2, says: "no scenario was judged"},
		"two releases":               {runs: runs{old, good}},
		"one of them fails":          {runs: runs{runOf("1.9.7", failed("x")), good}, status: 1},
		"one binary counts together": {runs: runs{runOf("1.11.3"), good}},
		"two binaries do not":        {runs: runs{{Nomad: release.Binary{Version: "1.11.3", SHA256: "mine"}, Results: runOf("").Results}, good}, status: 2},
		"the expected binary":        {runs: runs{good}, expected: []release.Binary{good.Nomad}},
		"another hash":               {runs: runs{good}, expected: []release.Binary{{Version: "1.11.3", SHA256: "mine"}}, status: 2, says: "another binary"},
		"one expected is missing":    {runs: runs{good}, expected: []release.Binary{good.Nomad, old.Nomad}, status: 2, says: "no results for Nomad 1.9.7"},
		"one more than expected":     {runs: runs{good, old}, expected: []release.Binary{good.Nomad}, status: 2},
	} {
		t.Run(name, func(t *testing.T) {
			gate := Gate{Required: []string{scenario}, Baseline: c.baseline, Expected: c.expected}
			mustDecide(t, gate.decide(c.runs, nil), c.status, c.says)
		})
	}
}

func TestABaselineMayPredateAScenario(t *testing.T) {
	const cause = "freed-when-purged"
	for name, c := range map[string]struct {
		catalogue []string
		releases  string
		status    int
	}{
		"it names no catalogue":          {nil, "> 1.0", 0},
		"its catalogue lacks it":         {[]string{"Drain/other"}, "> 1.0", 0},
		"it had the scenario":            {[]string{"Drain/other", scenario}, "> 1.0", 2},
		"its release lacked that defect": {nil, ">= 1.11", 2},
	} {
		t.Run(name, func(t *testing.T) {
			baseline := runOf("1.9.7")
			baseline.Catalogue = c.catalogue
			gate := Gate{Required: []string{scenario}, Baseline: []*Run{baseline}, Defects: entry(t, fmt.Sprintf("check: x, cause: %s, releases: %q", cause, c.releases))}
			mustDecide(t, gate.decide([]*Run{runOf("1.11.3", causedBy(cause, "x"))}, nil), c.status, "baseline")
		})
	}
	must.False(t, new(Run).predates("Overlap/static_port"))
}
