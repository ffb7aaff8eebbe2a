package report

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func readJUnit(t *testing.T, out string) (file junitFile) {
	t.Helper()
	must.NoError(t, xml.Unmarshal([]byte(read(t, out, JUnitName)), &file))
	return file
}

func TestJUnit(t *testing.T) {
	out := t.TempDir()
	fixed := result("B/fixed", verdict.Fixed)
	fixed.Fixed = []verdict.Note{{Reason: "an old bug"}}
	saveRun(t, out, "1.9.7", overlap(t, "web"),
		result("A/flaky", verdict.Pass), result("B/error", verdict.Error), result("A/flaky", verdict.Fail, violation("ports", "shared")),
		result("B/known", verdict.Known, known(violation("ports", "shared"), "a listed bug")), result("B/old", verdict.Unsupported), fixed)
	saveRun(t, out, "1.11.3", nil, result("A/flaky", verdict.Pass))
	must.NoError(t, Write(out))

	file := readJUnit(t, out)
	must.Eq(t, junitCounts{Tests: 7, Failures: 1, Errors: 1, Skipped: 1, Time: 10.5}, file.junitCounts)
	must.Len(t, 3, file.Suites)
	a, b := file.Suites[0], file.Suites[1]
	must.Eq(t, "1.9.7.A", a.Name)
	must.Eq(t, junitCounts{Tests: 2, Failures: 1, Time: 3}, a.junitCounts)
	must.Eq(t, "A/flaky #2", a.Cases[1].Name)
	must.Eq(t, "ports: shared", a.Cases[1].Failure.Message)
	must.StrContains(t, a.Cases[1].Failure.Body, "holder (web on c1) stop/running")
	must.Eq(t, junitCounts{Tests: 4, Errors: 1, Skipped: 1, Time: 6}, b.junitCounts)
	must.StrContains(t, b.Cases[1].Output, "an old bug")
	must.StrContains(t, b.Cases[2].Output, "a listed bug")
}

func TestHostileTextStaysText(t *testing.T) {
	out := t.TempDir()
	saveRun(t, out, "1.9.7", overlap(t, hostile), hostileResult())
	saveRun(t, out, "1.11.3", overlap(t, hostile), hostileResult())
	must.NoError(t, Write(out))

	page := read(t, out, HTMLName)
	must.True(t, utf8.ValidString(page))
	must.Eq(t, 1, strings.Count(page, "<script"))
	must.StrNotContains(t, page, "<img")
	must.StrNotContains(t, page, "ZgotmplZ")
	must.StrContains(t, page, "&lt;img src=x")

	must.StrContains(t, readJUnit(t, out).Suites[0].Cases[0].Failure.Body, `<img src=x onerror="window.injected=1">]]>`)

	summary := read(t, out, MarkdownName)
	must.StrContains(t, summary, `\<img src=x`)
	for _, escaped := range []string{`\<`, `\[`, `\|`, "\\`"} {
		summary = strings.ReplaceAll(summary, escaped, "")
	}
	for _, syntax := range []string{"<", "[", "`c", "\n# d", "\x1b", "\x00"} {
		must.StrNotContains(t, summary, syntax)
	}
	must.Eq(t, 3*5, strings.Count(summary, "|"))
}

func TestBadHistories(t *testing.T) {
	whole := overlap(t, "web")
	for name, c := range map[string]struct {
		log   []byte
		says  string
		drawn bool
	}{
		"missing":      {nil, "the history is missing", false},
		"empty":        {[]byte{}, "not a history", false},
		"damaged":      {bytes.Replace(whole, []byte(`"Alloc"`), []byte("\x00"), 1), "cannot be read: line 7", false},
		"only header":  {whole[:bytes.IndexByte(whole, '\n')], "cut short", false},
		"cut short":    {whole[:len(whole)-200], "cut short", true},
		"empty values": {record(t, history.Record{Alloc: &history.Alloc{}}, history.Record{Node: &history.Node{}}, history.Record{Fault: &history.Fault{}}), "ports", true},
	} {
		t.Run(name, func(t *testing.T) {
			out := t.TempDir()
			saveRun(t, out, "1.9.7", c.log, result("A/a", verdict.Fail, violation("ports", "shared", "nowhere")), verdict.Result{Name: "no folder", Verdict: verdict.Error})
			must.NoError(t, Write(out))
			page := read(t, out, HTMLName)
			must.StrContains(t, page, c.says)
			must.Eq(t, c.drawn, strings.Contains(page, `class="timeline"`))
			must.StrNotContains(t, page, out)
			must.StrNotContains(t, page, "NaN")
			must.Eq(t, 2, readJUnit(t, out).Tests)
		})
	}
}

func TestMissingResultsDoNotLookGreen(t *testing.T) {
	out := t.TempDir()
	must.ErrorIs(t, Write(out), verdict.ErrNoResults)

	run := saveRun(t, out, "1.9.7", nil, result("A/a", verdict.Pass))
	run.Interrupted = true
	must.NoError(t, run.Save())
	put(t, filepath.Join(out, "1.11.3", verdict.FileName), []byte("{"))
	must.ErrorContains(t, Write(out), "damaged")
	must.Eq(t, 2, readJUnit(t, out).Errors)
	for _, name := range []string{HTMLName, MarkdownName} {
		must.StrContains(t, read(t, out, name), "interrupted")
		must.StrContains(t, read(t, out, name), "cannot be read")
	}
}

func TestEvidenceLinksAreRelative(t *testing.T) {
	out := t.TempDir()
	run := saveRun(t, out, "1.9.7", overlap(t, "web"), result("A/a", verdict.Fail))
	put(t, filepath.Join(run.Dir, "A", "a", "jobs", "a b#?.json"), nil)
	must.NoError(t, Write(out))
	must.StrContains(t, read(t, out, HTMLName), `href="./1.9.7/A/a/jobs/a%20b%23%3F.json"`)
	must.NoError(t, Write(run.Dir))
	must.StrContains(t, read(t, run.Dir, HTMLName), `href="./A/a/history.jsonl"`)
}

func TestLargeRunStaysSmall(t *testing.T) {
	out, log := t.TempDir(), crowd(t, 3, 6)
	var results []verdict.Result
	for i := range 100 {
		results = append(results, result(fmt.Sprintf("F%d/s%d", i%10, i), verdict.Pass))
	}
	for i := range 9 {
		saveRun(t, out, fmt.Sprintf("1.%d.0", i), log, results...)
	}
	saveRun(t, out, "1.11.3", crowd(t, 30, 150), result("Scale/crowd", verdict.Fail, violation("ports", "shared", "a149")))
	must.NoError(t, Write(out))
	page := read(t, out, HTMLName)
	must.Less(t, 10<<20, len(page))
	must.Eq(t, 901, strings.Count(page, `class="timeline"`))
	must.Less(t, 10<<10, len(read(t, out, MarkdownName)))
}

func TestOnlyOurOwnReportsAreReplaced(t *testing.T) {
	for _, name := range []string{JUnitName, MarkdownName, HTMLName} {
		out := t.TempDir()
		saveRun(t, out, "1.11.3", nil, result("A/a", verdict.Pass))
		must.NoError(t, Write(out))
		must.NoError(t, Write(out))
		must.NoError(t, CheckFolder(out))

		must.NoError(t, os.WriteFile(filepath.Join(out, name), []byte("theirs"), 0o644))
		must.ErrorContains(t, CheckFolder(out), name)
		must.ErrorContains(t, Write(out), name)
		must.Eq(t, "theirs", read(t, out, name))
	}
}

func TestWhatWasUncheckedIsReported(t *testing.T) {
	out, r := t.TempDir(), result("A/a", verdict.Pass)
	r.Unchecked = []history.Unchecked{{Check: "processes-match", Reason: "the hosts are out of reach"}}
	saveRun(t, out, "1.11.3", nil, r)
	must.NoError(t, Write(out))
	must.StrContains(t, read(t, out, MarkdownName), "processes-match, in A/a: the hosts are out of reach")
	must.StrContains(t, readJUnit(t, out).Suites[0].Cases[0].Output, "Unchecked: processes-match: the hosts are out of reach")
}

func TestChecksThatShareAReasonShareALine(t *testing.T) {
	r := verdict.Result{Unchecked: []history.Unchecked{{Check: "a", Reason: "unsettled"}, {Check: "b", Reason: "no hosts"}, {Check: "c", Reason: "unsettled"}}}
	must.Eq(t, "Unchecked: a, c: unsettled\nUnchecked: b: no hosts\n", unchecked(r))
}

func TestPageOpensAtTheSummaryWhenNothingFailed(t *testing.T) {
	out := t.TempDir()
	saveRun(t, out, "1.9.7", overlap(t, "web"), result("A/known", verdict.Known, known(violation("ports", "shared"), "a listed bug")))
	must.NoError(t, Write(out))
	must.StrContains(t, read(t, out, HTMLName), "<body>")
}
