package main

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestReproChecksEveryFileFirst(t *testing.T) {
	t.Chdir(t.TempDir())
	put(t, "good.txtar", "settle\n")
	put(t, "word.txtar", "cluster\nsetle\n")
	put(t, "host.txtar", "cluster\n\nkill c3\n")
	for line, want := range map[string]string{
		"repro":                                  "at least 1 arg",
		"repro good.txtar --count 0":             "at least 1",
		"repro good.txtar --timers slow":         "unknown timers",
		"repro good.txtar missing.txtar":         "missing.txtar: no such file",
		"repro .":                                "is a directory",
		"repro good.txtar word.txtar":            "word.txtar: line 2: unknown word",
		"repro word.txtar good.txtar host.txtar": "host.txtar: line 3: unknown host",
	} {
		t.Run(line, func(t *testing.T) {
			got := invoke(t, line)
			must.Eq(t, 2, got.status)
			must.StrContains(t, got.stderr, want)
			must.Eq(t, 1, strings.Count(got.stdout+got.stderr, "\n"))
		})
	}
	must.DirNotExists(t, "results")
}

func TestReproNamesDoNotCollide(t *testing.T) {
	must.Eq(t, []string{"a-bug", "b-bug", "bug", "bug-2", "a-bug-2", "other"},
		reproNames([]string{"a/bug.txtar", "x/b/bug.txtar", "bug.txtar", "../bug.txtar", "y/a/bug.txtar", "a/other.txtar"}))
}

func TestBugSummary(t *testing.T) {
	run := func(version string, verdicts ...verdict.Verdict) *verdict.Run {
		run := &verdict.Run{Nomad: release.Binary{Version: release.Version(version)}, Dir: version}
		for _, v := range verdicts {
			run.Results = append(run.Results, verdict.Result{Name: "Repro/bug", Verdict: v})
		}
		return run
	}
	must.Eq(t, "Repro/bug: the bug shows on 1.5.6, 1.6.3 (1 of 2 runs); no bug shows on 1.11.3; no verdict on 1.9.7\n", bugSummary([]*verdict.Run{
		run("1.11.3", verdict.Pass), run("1.6.3", verdict.Pass, verdict.Fail), run("1.9.7", verdict.Pass, verdict.Error), run("1.5.6", verdict.Fail),
	}))
}
