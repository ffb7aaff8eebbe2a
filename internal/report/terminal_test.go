package report

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestLine(t *testing.T) {
	listed := known(violation("old", "as ever"), "a listed bug")
	for want, r := range map[string]verdict.Result{
		"pass        A/a (1.5s)":                    result("A/a", verdict.Pass),
		"fail        A/a (1.5s): new: on two lines": result("A/a", verdict.Fail, listed, violation("new", "on two\nlines")),
		"known       A/a (1.5s): a listed bug":      result("A/a", verdict.Known, listed, listed),
		"error       A/a (0.0s): no disk":           {Name: "A/a", Verdict: verdict.Error, Reason: "no disk"},
	} {
		must.Eq(t, want, Line(r))
	}
}

func TestExplain(t *testing.T) {
	r := result("A/a", verdict.Fail, known(violation("ports", "shared"), "a listed bug"))
	r.Rerun = "nomad-e2e run"
	text := Explain(saveRun(t, t.TempDir(), "1.9.7", overlap(t, "web"), r), r)
	must.StrHasPrefix(t, "FAIL: A/a on Nomad 1.9.7\nRule: The rule of A/a.\nBroken at 5.4s: ports: shared\n  Known defect: a listed bug\nSteps:\n", text)
	must.StrContains(t, text, "5.3s taker (web on c1) run/failed")
	must.StrHasSuffix(t, "Rerun: nomad-e2e run\n", text)
}

func TestSummary(t *testing.T) {
	lacking := func(name string) verdict.Result {
		return verdict.Result{Name: name, Verdict: verdict.Unsupported, Lacks: verdict.TargetLacks, Reason: "it needs hosts"}
	}
	run := newRun("", "1.9.7", lacking("B/b"), result("A/a", verdict.Pass), lacking("B/a"), result("C/c", verdict.Fail, violation("ports", "shared")))
	run.Interrupted = true
	must.Eq(t, `Nomad 1.9.7: 1 fail, 1 pass, 2 unsupported
  fail        C/c (1.5s): ports: shared
  NOT TESTED, since it needs hosts: B/a, B/b
  The run was interrupted.
`, Summary(run))
}

func TestHostileTextCannotDriveTheTerminal(t *testing.T) {
	r := hostileResult()
	run := saveRun(t, t.TempDir(), "1.9.7", overlap(t, hostile), r)
	must.False(t, strings.ContainsAny(Line(r)+Explain(run, r)+Summary(run), "\x00\x1b"))
}

func TestMatrix(t *testing.T) {
	out := t.TempDir()
	var runs []*verdict.Run
	for version, v := range map[string]verdict.Verdict{
		"1.1.0": verdict.Unsupported, "1.2.0": verdict.Fail, "1.3.0": verdict.Known, "1.4.0": verdict.Pass, "1.9.0": verdict.Error, "1.10.0": verdict.Fail,
	} {
		runs = append(runs, saveRun(t, out, version, nil, result("A/a", v)))
	}
	must.Eq(t, []Change{{"1.4.0", false}, {"1.10.0", true}}, NewMatrix(runs).Rows[0].Changes)
	must.StrContains(t, NewMatrix(runs).String(), "holds from 1.4.0, breaks at 1.10.0")

	must.NoError(t, Write(out))
	must.StrContains(t, read(t, out, MarkdownName), "| A/a | unsupported | fail | known | pass | error | fail | holds from 1.4.0, breaks at 1.10.0 |")
	page := read(t, out, HTMLName)
	must.Eq(t, 2, strings.Count(page, `class="changed"`))
	must.StrContains(t, page, `<td class="changed"><a href="#1.10.0/A/a">`)
}

func TestSummaryLeavesManyKnownDefectsToTheReport(t *testing.T) {
	run := newRun("", "1.9.7", result("C/c", verdict.Fail, violation("ports", "shared")))
	for range maxKnown + 1 {
		run.Results = append(run.Results, result("A/a", verdict.Known, known(violation("ports", "shared"), "a listed bug")))
	}
	must.Eq(t, `Nomad 1.9.7: 1 fail, 6 known
  fail        C/c (1.5s): ports: shared
  The 6 known results met only listed defects, which the report describes.
`, Summary(run))
}
