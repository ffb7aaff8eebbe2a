package verdict

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
)

func TestRecheck(t *testing.T) {
	const results, saved = "1.11.3/results.json", "1.11.3/a/history.jsonl"
	clean, crashed := string(recorded(t)), string(recorded(t, panicked))
	was := func(v Verdict, violations string) string {
		return minimal("1.11.3", `{"name": "Drain/a", "folder": "a", "verdict": "`+string(v)+`", "violations": [`+violations+`]}`)
	}
	failed := was(Fail, `{"check": "x"}`)
	for name, c := range map[string]struct {
		files        files
		path, listed string
		want         []Verdict
	}{
		"a violation that was missed": {files: files{results: was(Pass, ""), saved: crashed}, want: []Verdict{Fail}},
		"a false alarm":               {files: files{results: was(Fail, `{"check": "no-panic", "rule": "r"}`), saved: clean}, want: []Verdict{Pass}},
		"own checks stand":            {files: files{results: failed, saved: clean}, want: []Verdict{Fail}},
		"listed since":                {files: files{results: failed, saved: clean}, listed: "check: x", want: []Verdict{Known}},
		"a folder of runs":            {files: files{"monday/" + results: failed, "monday/" + saved: clean}, want: []Verdict{Fail}},
		"through a link":              {files: files{results: failed, saved: clean}, path: "link", want: []Verdict{Fail}},
		"the history is missing":      {files: files{results: was(Pass, "")}, want: []Verdict{Error}},
		"the history is cut short":    {files: files{results: was(Pass, ""), saved: string(cutShort(recorded(t)))}, want: []Verdict{Error}},
		"a history with no result":    {files: files{results: minimal("1.11.3"), saved: crashed}, want: []Verdict{Fail}},
		"histories alone":             {files: files{"a.jsonl": clean, "b.jsonl": crashed}, want: []Verdict{Pass, Fail}},
		"one whose steps failed":      {files: files{"a.jsonl": string(recorded(t, gaveUp))}, want: []Verdict{Error}},
		"one history":                 {files: files{"a.txt": crashed, "b.jsonl": clean}, path: "a.txt", want: []Verdict{Fail}},
		"own defects cannot be fixed": {files: files{"a.jsonl": clean}, listed: "check: x", want: []Verdict{Pass}},
		"an invariant's can":          {files: files{"a.jsonl": clean}, listed: "check: no-panic", want: []Verdict{Fixed}},
		"minimal results": {
			files: files{results: minimal("1.11.3", minimalEntry("A/a", Unsupported), minimalEntry("A/b", Error), minimalEntry("A/c", Pass))},
			want:  []Verdict{Unsupported, Error, Error},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := folder(t, c.files)
			must.NoError(t, os.Symlink(".", filepath.Join(dir, "link")))
			runs, err := Judge{Defects: entry(t, c.listed)}.Recheck(filepath.Join(dir, c.path))
			must.NoError(t, err)
			must.Len(t, 1, runs)
			var got []Verdict
			for _, r := range runs[0].Results {
				got = append(got, r.Verdict)
			}
			must.Eq(t, c.want, got)
			for name, content := range c.files {
				must.FileContains(t, filepath.Join(dir, name), content)
			}
		})
	}
}

func TestRecheckRefuses(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"holds no histories": {"notes.txt": ""},
		"not a history":      {"a.jsonl": "hello"},
		"truncated":          {"monday/1.11.3/results.json": "{", "monday/1.11.3/a/history.jsonl": string(recorded(t))},
	} {
		_, err := Judge{}.Recheck(folder(t, files))
		must.ErrorContains(t, err, want)
	}
}
