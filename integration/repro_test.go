//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const reproJobs = `
-- web.hcl --
variable "driver" { default = "raw_exec" }
job "web" {
  group "web" {
    update { min_healthy_time = "100ms" }
    task "web" {
      driver = var.driver
      config {
        command = "/bin/busybox"
        args    = ["sh", "-c", "echo hello; exec /bin/busybox sleep 3600"]
      }
    }
  }
}
-- launcher.hcl --
job "launcher" {
  type      = "batch"
  namespace = "team"
  parameterized {}
  group "once" {
    task "once" {
      driver = "raw_exec"
      config {
        command = "/bin/busybox"
        args    = ["true"]
      }
    }
  }
}
-- volume.hcl --
type      = "host"
name      = "data"
plugin_id = "mkdir"
-- agent/c1.hcl --
client {
  meta { spare = "@DIR@" }
}
`

// reproRun writes a file for each set of steps, and prepares to run them all.
func reproRun(t *testing.T, steps map[string]string, flags ...string) *run {
	r := newRun(t, command, append([]string{"repro"}, flags...)...)
	for name, text := range steps {
		path := filepath.Join(filepath.Dir(r.log), name+".txtar")
		must.NoError(t, os.WriteFile(path, []byte(text+reproJobs), 0o644))
		r.Args = append(r.Args, path)
	}
	return r
}

func TestReproKnowsEveryWord(t *testing.T) {
	t.Parallel()
	r := reproRun(t, map[string]string{
		"commands": `
nomad job run web.hcl
pick a alloc web
pick d deployment web
expect ^hello$ nomad alloc logs $a
expect '^Status += successful' nomad deployment status $d
! expect failed nomad alloc status -t {{.ClientStatus}} $a
expect ^/run/nomad/extra$ nomad node status -t '{{$n := .}}{{$n.Meta.spare}}' $c1
! nomad job status nothing
[<1.0] nomad job status nothing
nomad namespace apply team
nomad job run launcher.hcl
nomad job dispatch -detach -namespace team launcher
await allocs launcher 1 complete
nomad volume create volume.hcl
pick v volume data
nomad volume status -type host $v
on $c2 'test "$(hostname)" = c2 && test -d $DATA_DIR/client && grep -q $CONFIG_DIR /proc/$AGENT_PID/cmdline'
! on s1 exit 3
stop s1
! nomad node status
start s1
nomad job dispatch -detach -namespace team launcher
await allocs launcher 2 complete
partition s1 from c2
await node c2 down
heal s1
sleep 10ms`,
		"faults": `cluster servers=3 clients=dc1,dc2
pick first leader
kill $first
nomad job run web.hcl
start $first
pick n node web
partition $n
await allocs web 1 lost
heal $n
await node $n ready
pause c1
await node c1 down
resume c1
stop c2
await node c2 down
start c2
nomad job stop web
reboot c1
settle`,
	})
	r.Env = append(r.Env, "NOMAD_VAR_driver=docker", "NOMAD_NAMESPACE=elsewhere")
	must.Zero(t, r.status())
	results := r.results()
	commands := results.Of("Repro/commands")[0]
	must.Eq(t, []string{"expect-1", "expect-2", "expect-3", "expect-4"}, commands.Checks)
	must.FileContains(t, filepath.Join(results.Path(commands), "commands.txt"), "nomad alloc logs $a\nhello\n")
	must.FileContains(t, filepath.Join(results.Path(commands), "repro.txtar"), "-- launcher.hcl --")
	must.FileExists(t, filepath.Join(results.Path(commands), "hosts", "c1", "agent.log"))
	must.RegexMatch(t, regexp.MustCompile(`(?m)^pass +Repro/commands .*\n +Allocations:\n.*web`), r.output())
	must.Zero(t, newRun(t, command, "check", r.out).status())
}

func TestReproVerdicts(t *testing.T) {
	t.Parallel()
	r := reproRun(t, map[string]string{
		"unmet":    "cluster clients=dc1\nexpect flying nomad node status\nnomad job status nothing",
		"exits":    "cluster clients=dc1\nnomad job status nothing",
		"succeeds": "cluster clients=dc1\n! nomad node status",
		"mistyped": "cluster clients=dc1\n! expect down nomad node status -nonsense",
		"typo":     "cluster clients=dc1\nexpect status nomad node stauts",
		"new_flag": "cluster clients=dc1\nexpect ready nomad node status -nonsense",
		"refused":  "cluster clients=dc1\n! nomad node stauts",
		"template": "cluster clients=dc1\nexpect ready nomad node status -t {{.Stauts}} $c1",
		"usage":    "cluster clients=dc1\nexpect 'flag provided but not' nomad node status -nonsense\n? nomad node stauts",
		"none":     "cluster clients=dc1\n[<1.0] nomad node status\nsettle",
		"help":     "cluster clients=dc1\nexpect dc1 nomad node status -h",
		"on_typo":  "cluster clients=dc1\n! on c1 nomda node status",
		"never":    "cluster clients=dc1\nawait node c1 down",
		"agent":    "cluster clients=dc1\non c1 'kill -9 $AGENT_PID; sleep 60'",
		"skipped":  "cluster clients=dc1\n[<1.0] pick l leader\nkill $l",
		"docker":   "cluster clients=dc1\n! nomad job run -var driver=docker web.hcl",
	})
	must.Eq(t, 1, r.status())
	results := r.results()
	for name, reason := range map[string]string{
		"exits": "line 2: nomad job status nothing: it exited with status 1", "succeeds": "line 2: ! nomad node status: it succeeded",
		"agent":    "]': the agent c1 ended by itself",
		"mistyped": "no server answered", "typo": "does not understand", "new_flag": "not defined: -nonsense",
		"refused": "does not understand", "template": "can't evaluate field", "help": "no server answered", "on_typo": "not found",
		"never": "line 2: await node c1 down: timed out", "skipped": "line 3: kill $l: $l has no value", "docker": "docker driver; give the cluster with=docker",
	} {
		result := results.Of("Repro/" + name)[0]
		test.Eq(t, verdict.Error, result.Verdict)
		test.StrContains(t, result.Reason, reason)
	}
	must.RegexMatch(t, regexp.MustCompile(`line 2: on c1 '\[redacted \w+]': the agent c1 ended by itself`), results.Of("Repro/agent")[0].Reason)
	must.Eq(t, verdict.Pass, results.Of("Repro/usage")[0].Verdict)
	must.StrContains(t, r.output(), "Unchecked: steps: line 3: the command failed before")
	must.Eq(t, verdict.Unsupported, results.Of("Repro/none")[0].Verdict)
	unmet := results.Of("Repro/unmet")[0]
	must.Eq(t, verdict.Fail, unmet.RuleVerdict)
	must.Eq(t, "", unmet.Reason)
	must.StrContains(t, unmet.Violations[0].Message, "Eligibility")
	must.RegexMatch(t, regexp.MustCompile(`it printed:\n +ID .*Eligibility.*\n +\w+ .* ready\n`), r.output())
	must.StrHasPrefix(t, "nomad-e2e repro "+filepath.Dir(r.log)+"/unmet.txtar --nomad=", unmet.Rerun)
	must.Eq(t, 1, newRun(t, command, "check", r.out).status())
	must.Zero(t, newRun(t, command, "report", r.out).status())
}

func TestReproStandIn(t *testing.T) {
	t.Parallel()
	r := reproRun(t, map[string]string{"docker": "cluster clients=dc1\nnomad run -var driver=docker web.hcl\nawait allocs web 1 running"}, "--stand-in")
	must.Zero(t, r.status())
	must.StrContains(t, r.output(), `the stand-ins for the job "web" drop`)
	results := r.results()
	must.StrContains(t, results.Results[0].Rerun, " --stand-in ")
	must.FileContains(t, filepath.Join(results.Path(results.Results[0]), "history.jsonl"), "the stand-ins for the job")
}

func TestReproGetsReleasesFirst(t *testing.T) {
	t.Parallel()
	r := reproRun(t, map[string]string{"old": "stop c1\nstart c1 ./no-such-nomad"})
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), "old.txtar: line 2: ")
	must.DirNotExists(t, r.out)
}

func TestReproWithoutRoot(t *testing.T) {
	t.Parallel()
	r := reproRun(t, map[string]string{"exec": "nomad run -var driver=exec web.hcl", "plain": "nomad run web.hcl\non c1 kill -0 $AGENT_PID\nfill-disk c1\nfree-disk c1\nreboot c1\nkill c2\nwipe c2"})
	if os.Geteuid() == 0 {
		const nobody = 65534
		r.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	status := r.status()
	if strings.Contains(r.output(), "does not allow the namespaces") {
		t.Skip(r.output())
	}
	must.Zero(t, status)
	must.StrContains(t, r.output(), "NOT TESTED, since the exec driver needs root: Repro/exec")
}
