package report

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func showProgress(t *testing.T, live bool) string {
	dir := t.TempDir()
	out, err := os.Create(filepath.Join(dir, "out"))
	must.NoError(t, err)
	p, run := NewProgress(out, 2, true), newRun(dir, "1.9.7")
	p.live = p.live || live
	p.Started("A/a")
	p.Started("A/" + strings.Repeat("b", 200))
	p.Done(run, result("A/a", verdict.Pass), false)
	p.Done(run, result("A/c", verdict.Fail, violation("x", "it broke")), false)
	p.Close()
	must.NoError(t, out.Close())
	return read(t, dir, "out")
}

func TestProgressIsPlainLinesInAFile(t *testing.T) {
	text := showProgress(t, false)
	must.StrHasPrefix(t, "1.9.7   pass        A/a (1.5s)\n1.9.7   fail        A/c (1.5s)\n", text)
	must.StrContains(t, text, "x: it broke")
	must.StrNotContainsAny(t, text, "\r\x1b")
}

func TestStatusLineFitsAndIsTakenAway(t *testing.T) {
	text := showProgress(t, true)
	must.RegexMatch(t, regexp.MustCompile(`\[1/2, \w+] A/b{60,70}\r`), text)
	must.StrHasSuffix(t, "\r\x1b[K", text)
}
