//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestFailFastAndFailed(t *testing.T) {
	t.Parallel()
	// The first meets a known defect at once, and the second takes far longer.
	const quick, slow = "Repro/plan_omits_group_spread", "Repro/node_update_hurries_system_update"
	r := newRun(t, command, "run", "--strict", "--fail-fast", "--run", "^("+quick+"|"+slow+")$")
	must.One(t, r.status())
	run := r.results()
	must.Len(t, 1, run.Results)
	must.False(t, run.Interrupted)
	must.StrContains(t, r.output(), "The run stopped at "+quick)
	must.DirNotExists(t, filepath.Join(run.Dir, slow))

	failed, err := runner.FailedIn(r.out)
	must.NoError(t, err)
	must.Eq(t, []string{quick}, failed)
	again := newRun(t, command, "run", "--failed", r.out)
	must.Zero(t, again.status())
	must.Len(t, 1, again.results().Results)
	newRun(t, command, "run", "--failed", again.out).mustRefuse("nothing was fail or error")
}

func TestFailFastStopsAtAConfirmedChange(t *testing.T) {
	t.Parallel()
	const scenario = "--run=/missing_volume$"
	older := newRun(t, command, "run", scenario, "--shard=1/1")
	must.Zero(t, older.status())
	must.Eq(t, verdict.Shard{K: 1, N: 1}, older.results().Shard)

	changed := buildWith(t, "client {\n  reserved {\n    memory = 7\n  }\n}\n")
	// The baseline may be at any depth, as that of several shards is.
	baseline := filepath.Dir(older.out)
	newer := newRun(t, command, "run", scenario, "--nomad", changed, "--baseline", baseline, "--fail-fast")
	must.One(t, newer.status())
	must.StrContains(t, newer.results().StoppedAt, "7 MB")
	must.One(t, newRun(t, command, "gate", newer.out, "--nomad", changed, "--baseline", baseline).status())
}

func TestBisectStatuses(t *testing.T) {
	t.Parallel()
	const bad = "../testdata/repros/plan_omits_group_spread.txtar"
	dir := t.TempDir()
	good, skipped := filepath.Join(dir, "good.txtar"), filepath.Join(dir, "skipped.txtar")
	must.NoError(t, os.WriteFile(good, []byte("cluster clients=dc1\nnomad node status\n"), 0o644))
	must.NoError(t, os.WriteFile(skipped, []byte("[< 1.0] cluster clients=dc1\nnomad node status\n"), 0o644))
	for _, c := range []struct {
		want int
		args []string
	}{
		{0, []string{good}}, {1, []string{bad}}, {125, []string{good, skipped}},
		{125, []string{good, "--nomad", dir + "/never-built"}}, {125, []string{"--typo"}},
	} {
		r := newRun(t, command, append(append([]string{"repro"}, c.args...), "--bisect")...)
		r.Dir = "."
		must.Eq(t, c.want, r.status(), must.Sprint(c.args))
	}
}

const toExport = `# A client that is cut off loses its allocation.
cluster clients=dc1
nomad job run -detach web.hcl
await allocs web 1 running
pick home node web
pick first alloc web
partition $home
await node $home down
await allocs web 1 lost
on $home test -d "$DATA_DIR/alloc/$first"
nomad node status -t 'it''s {{.Status}} $(echo text) {{println}}' $c1
` + reproJobs

// The report's own commands run on a host of ours, so that their agents have cgroups apart from the machine's.
func TestAnExportedReportCanBeFollowed(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("a report's commands need root")
	}
	t.Parallel()
	r := newRun(t, command, "export")
	must.NoError(t, os.WriteFile(r.log+".txtar", []byte(toExport), 0o644))
	r.Args = append(r.Args, r.log+".txtar")
	must.Zero(t, r.status())
	text, err := os.ReadFile(filepath.Join(r.out, "report.md"))
	must.NoError(t, err)
	must.StrContains(t, string(text), "The bug did not show")
	must.StrNotContains(t, string(text), "nomad-e2e")

	script := "set -e; PATH=" + filepath.Dir(nomad) + ":$PATH; cd " + r.out + "\n"
	for _, block := range regexp.MustCompile("(?s)```bash\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		script += regexp.MustCompile(`(?m)^sleep \d+ .*`).ReplaceAllString(block[1], "") // the only one is the last step
	}
	followed := newRun(t, command, "up", "--clients", "dc1", "--", "on", "c1", "unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "timeout", "120", "bash", "-c", script)
	followed.Env = append(followed.Env, "NOMAD_E2E_OUT=")
	must.Zero(t, followed.status())
	must.StrContains(t, followed.output(), "it's down $(echo text)")

	again := newRun(t, command, "export", r.log+".txtar", "--out", r.out)
	again.mustRefuse("already holds report.md")
}

func TestTheLicenceReachesTheServersAlone(t *testing.T) {
	t.Parallel()
	const licence = "02MV4UU43BK5HGYYTOJZWFQMTMNNEWU33JLJVFKMSZGJCXQTTNKV2FS2SFGFGVGMBQJZKFE3CMKRAXQT2ELJ2E6VDD"
	dir := t.TempDir()
	// Like Nomad Enterprise, its servers do not start without one. It also logs what it gets.
	wrapper := strings.NewReplacer("LICENCE", licence, "NOMAD_BIN", nomad).Replace(`#!/bin/sh
case $1-$(uname -n)-$NOMAD_LICENSE in
agent-s?-LICENCE) echo "licence $NOMAD_LICENSE" ;;
agent-c?-) ;;
agent-*) exit 1 ;;
esac
exec NOMAD_BIN "$@"`)
	for name, text := range map[string]string{"nomad": wrapper, "licence": "\ufeff" + licence + "\r\n", "a.txtar": "cluster clients=dc1\nnomad node status\n"} {
		must.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	r := newRun(t, command, "repro", dir+"/a.txtar", "--nomad", dir+"/nomad")
	r.Env = append(r.Env, "NOMAD_LICENSE_PATH="+dir+"/licence")
	must.Zero(t, r.status())
	must.FileContains(t, filepath.Join(r.results().Dir, "Repro/a/hosts/s1/agent.log"), "licence [redacted")
	r.mustNotHold(licence[10:40])
}
