package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"
)

const (
	fakeNomad = "#!/bin/sh\necho Nomad v1.11.2\n"
	header    = `{"Format": 1, "Scenario": "Drain/system_after_drain", "Nomad": "1.11.2"}` + "\n"
	panicked  = `{"At": 1, "Agent": {"Host": "s1", "Kind": "panicked", "Detail": "boom"}}` + "\n"
	finished  = `{"At": 2, "Mark": {"Kind": "finished"}}` + "\n"
)

var showsItsDefect, _ = filepath.Abs("../../testdata/defects/system_after_drain-1.11.2.jsonl.gz")

// putResults writes fakeNomad's results, with their histories: a pass for each scenario, but for one.
func putResults(t *testing.T, dir string, scenarios []listed, systemAfterDrain string) {
	var entries []string
	for _, s := range scenarios {
		v := cmp.Or(map[string]string{"Drain/system_after_drain": systemAfterDrain}[s.Name], "pass")
		violation := map[string]string{"fail": `{"check": "x"}`, "known": `{"check": "settles", "rule": "r", "known": {"reason": "listed"}}`}[v]
		entries = append(entries, fmt.Sprintf(`{"name": %q, "folder": %[1]q, "verdict": %q, "seconds": 1, "violations": [%s]}`, s.Name, v, violation))
		history := strings.Replace(header, "Drain/system_after_drain", s.Name, 1) + finished
		if v == "known" {
			text, err := exec.Command("gzip", "-dc", showsItsDefect).Output()
			must.NoError(t, err)
			history = strings.Replace(string(text), `"SHA256"`, `"Unread"`, 1)
		}
		put(t, dir+"/1.11.2/"+s.Name+"/history.jsonl", history)
	}
	put(t, dir+"/1.11.2/results.json", fmt.Sprintf(`{"format": 1, "nomad": {"version": "1.11.2", "sha256": "%x"}, "results": [%s]}`,
		sha256.Sum256([]byte(fakeNomad)), strings.Join(entries, ",")))
}

func TestExitStatusOnSavedResults(t *testing.T) {
	t.Chdir(t.TempDir())
	all := list(t, "")
	for _, v := range []string{"pass", "known", "fail", "error"} {
		putResults(t, v, all, v)
	}
	putResults(t, "core", list(t, "--profile core"), "")
	putResults(t, "half1", all[:10], "")
	putResults(t, "half2", all[10:], "")
	put(t, "nomad", fakeNomad)
	put(t, "rebuilt", fakeNomad+"\n")
	put(t, "accept.yaml", "defects:\n  - scenario: Drain/system_after_drain\n    reason: we run no system jobs\n")
	put(t, "clean.jsonl", header+finished)
	put(t, "cut.jsonl", header)
	put(t, "panic.jsonl", header+panicked+finished)
	put(t, "interrupted/results.json", `{"format": 1, "nomad": {"version": "1.11.2", "sha256": "a"}, "interrupted": true}`)
	put(t, "interrupted/a/history.jsonl", header+finished)

	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{"gate pass", 0, "SHIP: Nomad 1.11.2"},
		{"gate known", 0, "Known defects (1)"},
		{"gate fail", 1, "DO NOT SHIP"},
		{"gate error", 2, "NO VERDICT"},
		{"gate missing", 2, "no such file"},
		{"gate pass missing", 2, "no such file"},
		{"gate missing fail", 1, "DO NOT SHIP"},
		{"gate core", 2, "it did not run"},
		{"gate core --profile core", 0, "5 pass"},
		{"gate half1 half2", 0, "SHIP"},
		{"gate pass --nomad ./nomad", 0, "SHIP"},
		{"gate pass --nomad ./rebuilt", 2, "another binary"},
		{"NOMAD_E2E_RELEASE=rebuilt gate pass", 2, "another binary"},
		{"NOMAD_E2E_STRICT=1 gate known", 1, "Failed"},
		{"gate known --baseline pass", 1, "Regressed (2)\n  Drain/system_after_drain"},
		{"gate known --baseline pass --known accept.yaml", 0, "we run no system jobs"},
		{"gate pass --baseline missing", 2, "the baseline"},
		{"gate pass --markdown missing/gate.md", 2, "SHIP"},
		{"gate fail --markdown answer.md", 1, "DO NOT SHIP"},
		{"check clean.jsonl", 0, "Nomad 1.11.2"},
		{"check panic.jsonl", 1, "no-panic"},
		{"check panic.jsonl --known accept.yaml", 0, "1 known"},
		{"check panic.jsonl --known accept.yaml --strict", 1, "1 fail"},
		{"check cut.jsonl", 2, "cut short"},
		{"check interrupted", 2, "interrupted"},
		{"check core", 0, "5 pass"},
		{"gate pass --baseline pass", 2, "nothing was compared"},
		{"report fail", 0, "1 fail"},
	} {
		t.Run(c.line, func(t *testing.T) {
			got := invoke(t, c.line)
			must.Eq(t, c.status, got.status, must.Sprint(got))
			must.StrContains(t, got.stdout, c.says)
		})
	}
	for _, path := range []string{"answer.md", "fail/gate.md", "fail/report.html", "fail/junit.xml", "fail/summary.md"} {
		must.FileContains(t, path, "after")
	}
}

func TestNoOlderAnswerSaysShip(t *testing.T) {
	t.Chdir(t.TempDir())
	putResults(t, "out", list(t, "--profile core"), "")
	putResults(t, "other", list(t, "--profile core"), "")
	put(t, "bad.yaml", "defects: [{scenario: Drain/drain_force, reason: r, check: }]")
	for _, line := range []string{
		"gate out --known bad.yaml", "gate out --profile quick", "gate --profiel core out", "gate out --baseline=", "gate out --nomad missing/nomad",
		"NOMAD_E2E_STRICT=maybe gate out", "gate out --markdown elsewhere.md", "gate other out", "gate out missing --profile core",
	} {
		t.Run(line, func(t *testing.T) {
			must.Zero(t, invoke(t, "gate out --profile core").status)
			must.FileContains(t, "out/gate.md", "## SHIP")
			must.Eq(t, 2, invoke(t, line).status)
			must.FileContains(t, "out/gate.md", "## NO VERDICT")
		})
	}

	must.Zero(t, invoke(t, "gate out --profile core --markdown answer.md").status)
	must.Eq(t, 2, invoke(t, "gate out --nonsense --markdown answer.md").status)
	must.FileContains(t, "answer.md", "## NO VERDICT")

	must.NoError(t, errors.Join(os.Remove("out/gate.md"), syscall.Mkfifo("out/gate.md", 0o644)))
	must.StrContains(t, invoke(t, "gate out --profile core").stderr, "is not the gate's")
	must.NoError(t, os.Remove("out/gate.md"))

	put(t, "out/gate.md", "notes of the user's")
	must.Zero(t, invoke(t, "gate out --profile core").status)
	must.FileContains(t, "out/gate.md", "notes of the user's")
}
