package verdict

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

func TestSaveAndLoad(t *testing.T) {
	run := &Run{Dir: t.TempDir(), Nomad: release.Binary{Version: "1.11.3", SHA256: "abc"}, Interrupted: true, Results: []Result{known("x")}}
	must.NoError(t, run.Save())
	loaded, err := Load(run.Dir)
	must.NoError(t, err)
	must.Eq(t, []*Run{run}, loaded)
}

func TestLoadOrdersByVersionAndKeepsWhatItCanRead(t *testing.T) {
	runs, err := Load(folder(t, map[string]string{
		"1.11.3/results.json": minimal("1.11.3"), "1.9.7/results.json": minimal("1.9.7"), "1.7.7/results.json": "{", "notes/todo": "",
	}))
	must.ErrorContains(t, err, filepath.Join("1.7.7", FileName))
	must.Len(t, 2, runs)
	must.Eq(t, "1.9.7 1.11.3", runs[0].Label()+" "+runs[1].Label())
}

func TestLoadRefuses(t *testing.T) {
	good := minimal("1.11.3", minimalEntry(scenario, Pass))
	for _, c := range []struct{ old, new, want string }{
		{good, "", "truncated"},
		{"]}]}", "]}", "truncated"},
		{good, good + good, "damaged"},
		{good, "null", "format 0"},
		{`"format": 1`, `"format": 2`, "format 2"},
		{"of-1.11.3", "", "which Nomad"},
		{`"1.11.3"`, `"latest"`, "which Nomad"},
		{`"pass"`, `"passed"`, `unknown verdict "passed"`},
		{`"verdict": "pass",`, "", "unknown verdict"},
		{`"seconds"`, `"folder": "../x", "seconds"`, "outside"},
	} {
		runs, err := Load(folder(t, map[string]string{FileName: strings.Replace(good, c.old, c.new, 1)}))
		must.ErrorContains(t, err, c.want)
		must.SliceEmpty(t, runs)
	}

	_, err := Load(t.TempDir())
	must.ErrorIs(t, err, ErrNoResults)
	t.Chdir(folder(t, map[string]string{FileName: good}))
	_, err = Load("")
	must.ErrorContains(t, err, "empty")
}
