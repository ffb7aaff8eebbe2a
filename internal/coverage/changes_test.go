package coverage

import (
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const place = "scheduler/place.go"

func TestChanges(t *testing.T) {
	text := added(t, place, 3, 4, 5, 6, 7, 8, 9, 11, 12, 14, 15, 16, 18, 24, 25, 26) + added(t, "api/api.go", 3) +
		added(t, "client/logmon/logmon.go", 3) + added(t, "helper/helper.go", 3) + added(t, "scheduler/types.go", 3)
	must.Eq(t, `
Reached 7 of 13 changed lines with statements.

Not reached:
  scheduler/place.go: 8, 15-16, 24-25
  client/logmon/logmon.go: 3 (may have run in a subprocess, which writes no counters)

Reached in part:
  scheduler/place.go: 18

Reached:
  scheduler/place.go: 5, 7, 11-12, 14
  api/api.go: 3

Not measured:
  scheduler/place.go: 3 (no counted statement, as in a declaration)
  helper/helper.go: its package is not instrumented: -coverpkg left it out, or it is no part of the binary
  scheduler/types.go: the build has no statement of it: it has only declarations, is left out by a build tag, or is newer than the build

To reach the reached lines again, with 2 scenarios:
  nomad-e2e run --nomad '/my build/nomad' --run '^(A/slow|B/api)$'
`, changes(t, usual(t), text))
}

func TestTheCommandRunsQuickScenarios(t *testing.T) {
	c := usual(t)
	must.StrHasSuffix(t, ` --profile release --run '^(A/batch|Generated/system\+1)$'`+"\n", changes(t, c, added(t, place, 12, 14)))
	must.StrHasSuffix(t, `nomad' --run '^(A/batch)$'`+"\n", changes(t, c, added(t, place, 7)))
	must.StrNotContains(t, changes(t, c, added(t, place, 8)), "nomad-e2e run")

	c.scenarios[1].Verdict, c.run.Timers = verdict.Error, "stock"
	must.StrHasSuffix(t, ` --timers stock --run '^(A/slow)$'`+"\n", changes(t, c, added(t, place, 12)))

	c.run.Catalogue = nil
	must.StrHasSuffix(t, "\n  rerun A/slow\n", changes(t, c, added(t, place, 12)))

	c.scenarios = nil
	must.StrContains(t, changes(t, c, added(t, place, 12)), "has no result in this folder")
}

func TestChangesThatCannotBeReached(t *testing.T) {
	c := usual(t)
	header := func(path string) string { return "--- a/" + path + "\n+++ b/" + path + "\n" }
	const layout = "only comments, brackets or layout"
	for text, want := range map[string]string{
		added(t, place, 6, 9): layout,
		header(place) + "@@ -8 +8 @@\n-\t\treturn -1\n+\t\treturn -1 // no kind\n":                                     layout,
		header(place) + "@@ -7,2 +7,3 @@\n \t/*\n+\treturn 1\n \t*/\n":                                                 layout,
		header(place) + "@@ -7,1 +7,2 @@\n+\tthe comment's end\n \t*/\n":                                               layout,
		header(place) + "@@ -8,2 +8 @@\n-\t\tlog()\n \t\treturn -1\n":                                                  "code is only removed",
		header("scheduler/place_test.go") + "@@ -0,0 +1 @@\n+package scheduler\n":                                      "place_test.go: a test",
		header("README.md") + "@@ -1 +1 @@\n-a\n+b\n":                                                                  "README.md: not Go",
		header("tools/scheduler/place.go") + "@@ -8 +8 @@\n-a()\n+b()\n":                                               "not instrumented",
		"--- a/main.go\n+++ /dev/null\n@@ -1 +0,0 @@\n-package main\n":                                                 "main.go: deleted",
		"diff --git a/a.go b/main.go\nsimilarity index 100%\nrename from a.go\nrename to main.go\n":                    "main.go: no line is changed",
		"diff --git a/a.png b/a.png\nindex 1a..2b 100644\nBinary files a/a.png and b/a.png differ\n":                   "a.png: not Go",
		"diff --git a/a.png b/a.png\nindex 1a..2b 100644\nGIT binary patch\nliteral 1\nIc$\n\nliteral 0\nHc$\n\n-- \n": "a.png: not Go",
	} {
		got := changes(t, c, text)
		test.StrContains(t, got, "changes no line that this build counts", test.Sprint(text))
		test.StrContains(t, got, want, test.Sprint(text))
	}
}

func TestADiffOfAnotherBuildIsNoticed(t *testing.T) {
	c := usual(t)
	must.StrContains(t, changes(t, c, strings.Replace(added(t, place, 8), "+8 @@", "+7 @@", 1)), "They differ at:\n  scheduler/place.go: 7\n")
	must.StrContains(t, changes(t, c, "--- a/api/api.go\n+++ b/api/api.go\n@@ -4,0 +5,3 @@\n+func Put() {\n+\tGet()\n+}\n"), "They differ at:\n  api/api.go: 5\n")
}
