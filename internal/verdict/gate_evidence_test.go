package verdict

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

type files = map[string]string

// stored is a results folder with one result, which has some more fields than its verdict, and its history.
func stored(dir string, v Verdict, more string, history []byte) files {
	f := files{dir + "/results.json": minimal("1.11.3", `{"name": "Drain/a", "folder": "a", "verdict": "`+string(v)+`"`+more+`}`)}
	if history != nil {
		f[dir+"/a/history.jsonl"] = string(history)
	}
	return f
}

func merged(all ...files) files {
	f := files{}
	for _, some := range all {
		maps.Copy(f, some)
	}
	return f
}

func TestGateJudgesTheEvidence(t *testing.T) {
	const out, own = "out/1.11.3", `, "violations": [{"check": "x"}]`
	const waived = `, "violations": [{"check": "x", "known": {"reason": "waived"}}]`
	clean, crashed := recorded(t), recorded(t, panicked)
	edited := func(old, new string) []byte { return bytes.Replace(clean, []byte(old), []byte(new), 1) }
	brokeOwn := recorded(t, history.Record{Checks: &history.Checks{Broken: []history.Breach{{Check: "x", Kind: "unmet"}}}})
	lines := bytes.SplitAfter(crashed, []byte("\n"))
	good := stored(out, Pass, "", clean)
	// beside adds a result of a scenario that is not required.
	beside := func(fields string) files {
		return merged(good, files{"out/other/results.json": minimal("1.11.3", `{"name": "Drain/b", `+fields+`}`)})
	}

	for name, c := range map[string]struct {
		files                 files
		baseline, ours, users string
		status                int
		says                  string
	}{
		"all is there":                {files: good},
		"no history":                  {files: stored(out, Pass, "", nil), status: 2, says: "no such file"},
		"an empty history":            {files: stored(out, Pass, "", []byte{}), status: 2, says: "not a history"},
		"cut short":                   {files: stored(out, Pass, "", cutShort(clean)), status: 2, says: "cut short"},
		"a record taken out":          {files: stored(out, Pass, "", slices.Concat(lines[0], lines[2])), status: 2, says: "lacks 1 of"},
		"another scenario's":          {files: stored(out, Pass, "", edited("Drain/a", "Drain/b")), status: 2, says: "the history of Drain/b"},
		"another release's":           {files: stored(out, Pass, "", edited("1.11.3", "1.9.7")), status: 2, says: "Nomad 1.9.7"},
		"another build's":             {files: stored(out, Pass, "", edited(`"Nomad"`, `"SHA256": "mine", "Nomad"`)), status: 2, says: "another binary"},
		"steps that failed":           {files: stored(out, Pass, "", recorded(t, gaveUp)), status: 2, says: "a step failed"},
		"pass, with an own check":     {files: stored(out, Pass, own, clean), status: 1},
		"pass, with an invariant's":   {files: stored(out, Pass, `, "violations": [{"check": "settles", "rule": "r"}]`, clean), status: 2, says: "has a broken check"},
		"pass, with a failed rule":    {files: stored(out, Pass, `, "rule_verdict": "fail"`, clean), status: 2},
		"pass, against its history":   {files: stored(out, Pass, "", crashed), status: 1, says: "no-panic"},
		"pass, against its checks":    {files: stored(out, Pass, "", brokeOwn), status: 1},
		"known, of nothing":           {files: stored(out, Known, "", clean), status: 2},
		"unsupported, though it ran":  {files: stored(out, Unsupported, `, "lacks": "release"`, crashed), status: 1},
		"error, with a clean history": {files: stored(out, Error, "", clean), status: 2},

		"waived for the run alone":      {files: stored(out, Known, waived, clean), status: 1},
		"waived for both":               {files: stored(out, Known, waived, clean), users: "check: x", says: "Accepted"},
		"waived for the gate":           {files: stored(out, Fail, own, clean), users: "check: x", says: "Accepted"},
		"a waiver that has expired":     {files: stored(out, Known, waived, clean), users: "check: x, expires: 2020-01-01", status: 1},
		"listed by us":                  {files: stored(out, Known, waived, clean), ours: "check: x", says: "Known defects"},
		"listed by us since":            {files: stored(out, Fail, own, clean), ours: "check: x", status: 1},
		"a strict run":                  {files: stored(out, Fail, waived, clean), ours: "check: x", status: 1},
		"fail, with no history":         {files: stored(out, Fail, own, nil), status: 1},
		"fail, with no history, waived": {files: stored(out, Fail, own, nil), users: "check: x", status: 2},
		"fail, of nothing":              {files: stored(out, Fail, "", clean), status: 2, says: "has no broken check"},
		"fail, of nothing, waived":      {files: stored(out, Fail, "", clean), users: "scenario: Drain/a", status: 2},
		"fail, of nothing, but a panic": {files: stored(out, Fail, "", crashed), status: 1},

		"known, of nothing but its history": {files: stored(out, Known, "", crashed), ours: "check: no-panic", status: 2},
		"unsupported, with no lacks":        {files: beside(`"verdict": "unsupported"`), status: 2, says: `lacks is ""`},
		"unsupported, with lacks":           {files: beside(`"verdict": "unsupported", "lacks": "target"`)},
		"unsupported, with a broken check":  {files: beside(`"verdict": "unsupported", "lacks": "target"` + own), status: 2},
		"error, with a broken check":        {files: beside(`"verdict": "error"` + own), status: 2},
		"error, untrusted":                  {files: beside(`"verdict": "error", "untrusted": true` + own)},
		"pass, with lacks":                  {files: stored(out, Pass, `, "lacks": "release"`, clean), status: 2},
		"unsupported after a waived check": {
			files: merged(good, stored("out/again/1.11.3", Unsupported, `, "lacks": "target"`+own, clean)), users: "check: x", says: "Accepted",
		},

		"a failure further down":   {files: merged(good, stored("out/rerun/deep/1.11.3", Fail, own, clean)), status: 1},
		"one inside the release's": {files: merged(good, stored(out+"/again", Fail, own, clean)), status: 1},
		"one with no result":       {files: merged(good, files{out + "/a.2/history.jsonl": string(crashed)}), status: 1},
		"one with no results.json": {files: merged(good, files{"out/rerun/a/history.jsonl": string(crashed)}), status: 1},
		"one of another binary":    {files: merged(good, files{"out/rerun/a/history.jsonl": strings.Replace(string(crashed), "1.11.3", "1.9.7", 1)}), status: 2, says: "no results"},
		"one that is cut short":    {files: merged(good, files{out + "/a.2/history.jsonl": string(cutShort(crashed))}), status: 2, says: "cut short"},
		"one that is waived":       {files: merged(good, files{out + "/a.2/history.jsonl": string(crashed)}), users: "check: no-panic", says: "Accepted"},
		"one in place of a result": {
			files: files{out + "/results.json": minimal("1.11.3", `{"name": "Drain/b", "verdict": "unsupported"}`), "out/rerun/a/history.jsonl": string(crashed)},
			ours:  "check: no-panic", status: 2, says: "did not run",
		},
		"damage further down": {files: merged(good, files{"out/rerun/1.11.3/results.json": "{"}), status: 2, says: "truncated"},
		"all further down":    {files: stored("out/monday/1.11.3", Pass, "", clean)},

		"a baseline":              {files: merged(good, stored("old/1.11.3", Pass, "", recorded(t))), baseline: "old", says: "Same"},
		"itself":                  {files: good, baseline: "out", status: 2, says: "nothing was compared"},
		"itself, by another path": {files: good, baseline: "link/1.11.3", status: 2, says: "nothing was compared"},
		"a copy of itself":        {files: merged(good, stored("old/1.11.3", Pass, "", clean)), baseline: "old", status: 2, says: "nothing was compared"},
		"one with no histories":   {files: merged(good, stored("old/1.11.3", Pass, "", nil)), baseline: "old", status: 2, says: "the baseline's Drain/a"},
		"one that is kept below":  {files: merged(good, stored("out/old/1.11.3", Fail, own, crashed)), baseline: "out/old", says: "Fixed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(folder(t, c.files))
			must.NoError(t, os.Symlink("out", "link"))
			gate := Gate{Required: []string{scenario}, Defects: entry(t, c.users)}
			for i := range gate.Defects {
				gate.Defects[i].FromUser = true
			}
			gate.Defects = append(gate.Defects, entry(t, c.ours)...)
			mustDecide(t, gate.Read([]string{"out"}, c.baseline), c.status, c.says)
		})
	}
}

func TestGateFollowsLinksOnce(t *testing.T) {
	t.Chdir(folder(t, merged(stored("out/1.11.3", Pass, "", recorded(t)), stored("elsewhere/1.11.3", Fail, "", recorded(t, panicked)))))
	must.NoError(t, os.Symlink(".", "out/1.11.3/a/loop"))
	mustDecide(t, Gate{}.Read([]string{"out", "out/1.11.3"}, ""), 0, "")
	must.NoError(t, os.Symlink("../elsewhere", "out/rerun"))
	mustDecide(t, Gate{}.Read([]string{"out"}, ""), 1, "1 of 2 runs")
}

func TestGateChecksWhatAReleaseIsSaidToLack(t *testing.T) {
	for lacks, status := range map[bool]int{true: 0, false: 2} {
		gate := Gate{Required: []string{scenario}, Lacks: func(string, release.Version) bool { return lacks }}
		mustDecide(t, gate.decide([]*Run{runOf("1.11.3", releaseLacks)}, nil), status, "")
	}
}

func TestGateTellsWhatWasUnchecked(t *testing.T) {
	blind := with(passed, func(r *Result) { r.Unchecked = []history.Unchecked{{Check: "processes-match", Reason: "no hosts"}} })
	mustDecide(t, Gate{}.decide([]*Run{runOf("1.11.3", blind)}, nil), 0, "Unchecked : processes-match, in Drain/a: no hosts")
	must.SliceEmpty(t, Gate{}.decide([]*Run{runOf("1.11.3", blind, passed)}, nil).About(TopicUnchecked))
}

func TestGateTellsOnceWhatLeftManyChecksUndecided(t *testing.T) {
	blind := with(passed, func(r *Result) {
		r.Unchecked = []history.Unchecked{{Check: "a", Reason: "no hosts"}}
		for _, check := range []string{"b", "c", "d", "e", "f"} {
			r.Unchecked = append(r.Unchecked, history.Unchecked{Check: check, Reason: "unsettled"})
		}
	})
	mustDecide(t, Gate{}.decide([]*Run{runOf("1.11.3", blind)}, nil), 0, "Unchecked : b, c, d and 2 more, in Drain/a: unsettled\nUnchecked : a, in Drain/a: no hosts\n")
}
