//go:build linux

package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/rehearse"
)

func TestRehearse(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse"
	source, err := os.ReadFile("testdata/rehearse/edge.nomad.hcl")
	must.NoError(t, err)
	start := func(args ...string) *run {
		r := newRun(t, command, append([]string{"rehearse", "edge.hcl", "-var-file", "prod.vars"}, args...)...)
		r.Dir, r.Env = t.TempDir(), append(r.Env, "NOMAD_VAR_password="+secret)
		for name, text := range map[string]string{"edge.hcl": string(source), "prod.vars": "datacenter = \"shop\"\n"} {
			asOnWindows := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
			must.NoError(t, os.WriteFile(filepath.Join(r.Dir, name), []byte(asOnWindows), 0o644))
		}
		return r
	}

	r := start("-var=cuont=2")
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), `nomad-e2e: edge.hcl: Undefined -var variable; A "cuont"`)
	must.DirNotExists(t, r.out)

	r = start("-var", "count=2", "--upgrade-from", "1.9.7")
	must.Eq(t, 1, r.status())
	must.StrContains(t, r.output(), "Rehearse/files")
	must.StrContains(t, r.output(), "has lost its disconnect window of 1h")
	must.StrContains(t, r.output(), `disconnect { lost_after = "1h" }`)
	must.Len(t, len(rehearse.Names()), r.results().Results)

	var report rehearse.Report
	text, err := os.ReadFile(filepath.Join(r.results().Dir, rehearse.JSONName))
	must.NoError(t, err)
	must.NoError(t, json.Unmarshal(text, &report))
	must.Len(t, 2, report.Notices)
	must.Eq(t, rehearse.NotAdded, report.Notices[1].Kind)
	must.Len(t, len(report.Phases)-2, report.PhasesBefore) // all but the upgrade, and the resubmission that follows it
	must.Len(t, 3, report.Clients)
	type outcome struct{ Fewest, Doubled int }
	got := map[string]outcome{}
	for _, phase := range report.Phases {
		impact := phase.Groups[0]
		must.Eq(t, [2]int{2, 2}, [2]int{impact.Before, impact.After})
		got[phase.Fault] = outcome{impact.Fewest, len(impact.Doubled)}
	}
	delete(got, "drain") // its stop and its start race
	must.Eq(t, map[string]outcome{
		"partition": {2, 1}, "reboot": {1, 0}, "leader": {2, 0}, "upgrade": {2, 0}, "resubmit": {2, 0},
		// An agent's tasks run on without it, as they do in a partition.
		"stop": {2, 1}, "kill": {2, 1}, "pause": {2, 1}, "wipe": {2, 1}, "reload": {2, 0}, "fill-disk": {2, 0},
	}, got)

	r.mustNotHold(secret)
}

func TestRehearseRefusesWhatNomadDoes(t *testing.T) {
	t.Parallel()
	start := func(file string, args ...string) *run {
		path, err := filepath.Abs("testdata/rehearse/" + file)
		must.NoError(t, err)
		return newRun(t, command, append([]string{"rehearse", path}, args...)...)
	}
	r := start("refused.nomad.hcl")
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), "refuses the job")
	must.StrContains(t, r.output(), `"999"`)

	// The first objection is to the lack of a licence, and the second to the job.
	r = start("refused_enterprise.nomad.hcl")
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), `"999"`)

	r = start("secret_in_error.nomad.hcl", "-var", `db={user="app",pass="Zq81mm-Wq7rtz"}`)
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), "no file exists")
	r.mustNotHold("Zq81mm")
}
