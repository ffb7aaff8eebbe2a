package verdict

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// withStatus returns a results folder with a run of the scenario for each status of its job.
func withStatus(t *testing.T, dir string, statuses ...string) files {
	all := files{}
	var entries []string
	for i, status := range statuses {
		job := &history.Job{JobKey: history.JobKey{Namespace: "default", ID: "web"}, Status: status, Spec: &api.Job{Type: new("batch")}}
		all[fmt.Sprintf("%s/%d/history.jsonl", dir, i)] = string(recorded(t, history.Record{Job: job}, history.Record{Mark: &history.Mark{Kind: history.Settled}}))
		entries = append(entries, fmt.Sprintf(`{"name": %q, "folder": "%d", "verdict": "pass"}`, scenario, i))
	}
	all[dir+"/results.json"] = minimal("1.11.3", entries...)
	return all
}

func TestGateOnChanges(t *testing.T) {
	often := func(status string) []string { return strings.Fields(strings.Repeat(status+" ", compare.Runs)) }
	const accepts = `change: job status, was: [running], now: [dead]`
	for name, c := range map[string]struct {
		older, newer []string
		thorough     bool
		users        string
		status       int
		says         string
	}{
		"the same":                   {older: often("running")[:1], newer: often("running")[:1], thorough: true},
		"not repeated":               {older: often("running")[:1], newer: often("dead")[:1], says: "may be chance"},
		"not repeated, in a release": {older: often("running")[:1], newer: often("dead")[:1], thorough: true, status: 2, says: "may be chance"},
		"chance":                     {older: often("running")[:1], newer: []string{"dead", "running"}, thorough: true},
		"confirmed":                  {older: often("running"), newer: often("dead"), status: 1, says: `less of ["running"], more of ["dead"]`},
		"accepted":                   {older: often("running"), newer: often("dead"), users: accepts, says: "because"},
		"accepted in a list":         {older: often("running"), newer: often("dead"), users: accepts + ", scenario: [Drain/b, Drain/a]", says: "because"},
		"accepted, and not repeated": {older: often("running")[:1], newer: often("dead")[:1], thorough: true, users: accepts, says: "because"},
		"accepted elsewhere":         {older: often("running"), newer: often("dead"), users: accepts + ", scenario: [Drain/b]", status: 1},
		"accepted for its job":       {older: often("running"), newer: often("dead"), users: accepts + ", jobs: [web]", says: "because"},
		"accepted for another job":   {older: often("running"), newer: often("dead"), users: accepts + ", jobs: [api]", status: 1},
		"accepted as an effect":      {older: often("running"), newer: often("dead"), users: "change: allocations, was: [a], effects: [{" + accepts + "}]", says: "because"},
		"another value":              {older: often("running"), newer: often("pending"), users: accepts, status: 1, says: `more of ["pending"]`},
		"the other way":              {older: often("dead"), newer: often("running"), users: accepts, status: 1},
		"expired":                    {older: often("running"), newer: often("dead"), users: accepts + ", expires: 2020-01-01", status: 1},
		"an entry for violations":    {older: often("running"), newer: often("dead"), users: "upstream: a", status: 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := folder(t, merged(withStatus(t, "old", c.older...), withStatus(t, "new", c.newer...)))
			gate := Gate{Required: []string{scenario}, Thorough: c.thorough, Defects: entry(t, c.users)}
			mustDecide(t, gate.Read([]string{filepath.Join(dir, "new")}, filepath.Join(dir, "old")), c.status, c.says)
		})
	}
}

func TestRepeatsOfTheBaselineCountForItAlone(t *testing.T) {
	all := merged(withStatus(t, "old", "running"), withStatus(t, "new", "dead"), withStatus(t, "new/baseline", "dead"))
	all["new/results.json"] = strings.Replace(all["new/results.json"], `"results"`, `"baseline": `+all["new/baseline/results.json"]+`, "results"`, 1)
	delete(all, "new/baseline/results.json")
	// The baseline's panic in a repeat that was cut short is not the candidate's.
	all["new/baseline/cut/history.jsonl"] = string(recorded(t, panicked))
	dir := folder(t, all)
	d := Gate{Required: []string{scenario}, Thorough: true}.Read([]string{filepath.Join(dir, "new")}, filepath.Join(dir, "old"))
	mustDecide(t, d, 0, "")
	must.Len(t, 1, d.Candidates[0].Results)
	must.Len(t, 2, d.Comparisons[0].Old.Results)
}

func TestOnlyLikeIsComparedWithLike(t *testing.T) {
	all := merged(withStatus(t, "old", "running"), withStatus(t, "new", "dead"))
	all["new/results.json"] = strings.Replace(all["new/results.json"], `"results"`, `"timers": "stock", "results"`, 1)
	dir := folder(t, all)
	older, err := ReadBinary(filepath.Join(dir, "old"))
	must.NoError(t, err)
	newer, err := ReadBinary(filepath.Join(dir, "new"))
	must.NoError(t, err)
	c := Compare(older, newer, nil)
	must.SliceEmpty(t, c.Changes)
	must.Eq(t, []string{scenario}, c.Open())
	must.Eq(t, 2, c.ExitStatus())
}

func TestAChangeEntryIsChecked(t *testing.T) {
	for keys, want := range map[string]string{
		"change: colour, now: [a]": `"colour" is none of`,
		"change: job status":       "change goes with was, now or both",
		"jobs: [a]":                "jobs goes with change",
		"change: job status, now: [a], effects: [{change: services}]": "change goes with was, now or both",
		"change: job status, now: [a], effects: [{reason: a}]":        "the keys of an effect",
		"change: job status, now: [a], effects: a":                    "must be a list",
		"now: [a]":                               "change goes with was, now or both",
		"change: job status, now: [a], check: b": "takes no key",
	} {
		_, err := ParseDefects([]byte("defects: [{scenario: Drain/a, reason: r, "+keys+"}]"), nil)
		test.ErrorContains(t, err, want)
	}
	r := Judge{Defects: entry(t, "change: job status, now: [a]")}.Decide(Result{Name: scenario, Violations: broken("x")}, "1.11.3", logOf(history.Header{}, []history.Record{{Mark: &history.Mark{Kind: history.Finished}}}))
	must.Eq(t, Fail, r.Verdict)
}
