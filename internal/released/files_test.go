package released

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/e2eutil"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/rehearse"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The inventory of that release is internal/inventory/testdata/format-1.json, and that package's tests read it.

var catalogue = e2eutil.Cases(e2e.Families()...)

// mustBeWhole fails unless a value that was read from some JSON has all of it.
func mustBeWhole(t *testing.T, stored string, value any) {
	t.Helper()
	again, err := json.Marshal(value)
	must.NoError(t, err)
	must.EqJSON(t, stored, string(again))
}

func TestResultsOpenWhole(t *testing.T) {
	runs, err := verdict.Load("testdata/results")
	must.NoError(t, err)
	mustBeWhole(t, read(t, "testdata/results/1.11.3/results.json"), runs[0])

	out := t.TempDir()
	must.NoError(t, os.CopyFS(out, os.DirFS("testdata/results")))
	must.NoError(t, report.Write(out))
	must.FileContains(t, filepath.Join(out, report.HTMLName), "VolumeMount/single_writer_crash")
}

func TestHistoriesOpenWhole(t *testing.T) {
	paths, err := filepath.Glob("testdata/results/*/*/*/" + history.FileName)
	must.NoError(t, err)
	must.Len(t, 7, paths)
	for _, path := range paths {
		header, records, _ := strings.Cut(read(t, path), "\n")
		var first history.Header
		must.NoError(t, json.Unmarshal([]byte(header), &first))
		mustBeWhole(t, header, first)
		for line := range strings.Lines(records) {
			var r history.Record
			must.NoError(t, json.Unmarshal([]byte(line), &r))
			mustBeWhole(t, line, r)
		}
	}
}

func TestResultsKeepTheirVerdicts(t *testing.T) {
	ours, err := verdict.LoadDefects("", nil)
	must.NoError(t, err)
	stored, err := verdict.Load("testdata/results")
	must.NoError(t, err)
	again, err := verdict.Judge{Defects: ours}.Recheck("testdata/results")
	must.NoError(t, err)
	for i, r := range stored[0].Results {
		must.Eq(t, r.Verdict, again[0].Results[i].Verdict, must.Sprint(r.Name))
	}

	core, err := runner.InProfile(catalogue, runner.CoreProfile)
	must.NoError(t, err)
	decision := verdict.Gate{Required: runner.Names(core), Defects: ours}.Read([]string{"testdata/results"}, "")
	must.Zero(t, decision.ExitStatus(), must.Sprint(decision.Reasons))
}

func TestAKnownDefectsFileKeepsItsMeaning(t *testing.T) {
	defects, err := verdict.LoadDefects("testdata/known-defects.yaml", runner.Names(catalogue))
	must.NoError(t, err)
	must.Eq(t, "Our drains are all forced.", defects[3].Reason)
	// Neither its says nor its signs are met, and neither narrows the entry in its own scenario.
	runs, err := verdict.Judge{Defects: defects[:4]}.Recheck("testdata/results")
	must.NoError(t, err)
	must.Eq(t, verdict.Known, runs[0].Of("VolumeMount/single_writer_crash")[0].Verdict)
	must.Eq(t, verdict.Fail, runs[0].Of("Drain/disconnected_node_migrate_flag")[0].Verdict)
}

func TestARehearsalOpensWhole(t *testing.T) {
	var r rehearse.Report
	stored := read(t, "testdata/rehearsal.json")
	must.NoError(t, json.Unmarshal([]byte(stored), &r))
	mustBeWhole(t, stored, r)
}

func TestAReproFileOpensWhole(t *testing.T) {
	script, err := repro.Load("testdata/bug.txtar")
	must.NoError(t, err)
	must.Eq(t, strings.Fields(read(t, "testdata/bug.txtar")), strings.Fields(string(script.Format())))
}
