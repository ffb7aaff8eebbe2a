package coverage

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
	"golang.org/x/text/encoding/unicode"
)

// changedLines returns text such as "a.go:3 a.go:4".
func changedLines(t *testing.T, text string) string {
	t.Helper()
	d, err := ReadDiff(strings.NewReader(text))
	must.NoError(t, err, must.Sprint(text))
	var found []string
	for _, f := range d.files {
		for _, line := range f.lines {
			if line.changed {
				found = append(found, fmt.Sprint(f.path, ":", line.number))
			}
		}
	}
	return strings.Join(found, " ")
}

const (
	oneHunk  = "@@ -10,3 +10,4 @@ func f() {\n \ta()\n-\tb()\n+\tc(\"é\")\n+\td()\n \n"
	gitDiff  = "diff --git a/x/f.go b/x/f.go\nindex 111..222 100644\n--- a/x/f.go\n+++ b/x/f.go\n" + oneHunk
	mailHead = "From 0123 Mon Sep 17 00:00:00 2001\nSubject: [PATCH] Fix\n\n--- not a file\nOnly in tests: this\n---\n x/f.go | 3 ++-\n\n"
	mailFoot = "-- \n2.39.5\n\n"
)

func TestDiffsAsPeopleSaveThem(t *testing.T) {
	windows := strings.ReplaceAll(gitDiff, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	must.NoError(t, err)
	for name, text := range map[string]string{
		"git diff":         gitDiff,
		"git show":         "commit 0123\nAuthor: A <a@example.com>\n\n    Fix\n\n" + gitDiff,
		"git format-patch": mailHead + gitDiff + mailFoot,
		"BOM and CRLF":     "\ufeff" + windows,
		"PowerShell":       utf16,
		"colours":          "\x1b[1m" + strings.ReplaceAll(gitDiff, "\n", "\x1b[m\n\x1b[32m"),
		"trimmed":          strings.ReplaceAll(gitDiff, "\n \n", "\n\n"),
		"no prefix":        strings.NewReplacer(" a/", " ", " b/", " ").Replace(gitDiff),
		"mnemonic prefix":  strings.NewReplacer(" a/", " i/", " b/", " w/").Replace(gitDiff),
		"diff -ru":         "Only in new: y\ndiff -ru old/x/f.go new/x/f.go\n--- old/x/f.go\t2026-01-02 03:04:05.000000000 +0000\n+++ new/x/f.go\t2026-01-02 03:04:06.000000000 +0000\n" + oneHunk,
		"renamed":          "diff --git a/y/f.go b/x/f.go\nsimilarity index 90%\nrename from y/f.go\nrename to x/f.go\n--- a/y/f.go\n+++ b/x/f.go\n" + oneHunk,
	} {
		test.Eq(t, "x/f.go:11 x/f.go:12", changedLines(t, text), test.Sprint(name))
	}
}

func TestLinesOfARawStringAreCode(t *testing.T) {
	must.Eq(t, "f.go:2", changedLines(t, "--- a/f.go\n+++ b/f.go\n@@ -1,2 +1,3 @@\n use(`\n+// text\n `)\n"))
}

// nextCommit adds two lines at the top, and removes the first one that gitDiff adds.
const nextCommit = "diff --git a/x/f.go b/x/f.go\nindex 222..333 100644\n--- a/x/f.go\n+++ b/x/f.go\n" +
	"@@ -2,0 +3,2 @@\n+// top\n+var e = 1\n@@ -11 +12,0 @@\n-\tc(\"é\")\n"

func TestASeriesLeadsToItsLastCommit(t *testing.T) {
	const (
		comment = "diff --git a/x/f.go b/x/f.go\nindex 333..444 100644\n--- a/x/f.go\n+++ b/x/f.go\n@@ -13 +13 @@\n-\td()\n+\td() // why\n"
		rename  = "diff --git a/x/f.go b/x/g.go\nsimilarity index 100%\nrename from x/f.go\nrename to x/g.go\n"
	)
	series := ""
	for _, commit := range []struct{ diff, want string }{
		{gitDiff, "x/f.go:11 x/f.go:12"}, {nextCommit, "x/f.go:4 x/f.go:13"}, {comment, "x/f.go:4 x/f.go:13"}, {rename, "x/g.go:4 x/g.go:13"},
	} {
		series += mailHead + commit.diff + mailFoot
		must.Eq(t, commit.want, changedLines(t, series))
	}
}

func TestWhatIsNotADiff(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                                   "it is empty",
		"package main\n":                       "not a diff",
		"\x7fELF\x00\x01":                      "not a diff",
		" x/f.go | 3 ++-\n":                    "not a diff",
		strings.TrimSuffix(gitDiff, " \n"):     "not a whole diff",
		strings.TrimSuffix(gitDiff, oneHunk):   "not a whole diff",
		"diff --cc x/f.go\n@@@ -1 -1 +1 @@@\n": "merge",
		nextCommit + gitDiff:                   "oldest commit first",
	} {
		_, err := ReadDiff(strings.NewReader(text))
		test.ErrorContains(t, err, want, test.Sprint(text))
	}
}
