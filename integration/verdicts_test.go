//go:build linux

package integration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestVerdictsAndEvidence(t *testing.T) {
	t.Parallel()
	r := newRun(t, outsiderTest, "-test.run", "Verdicts")
	must.Eq(t, 1, r.status())
	must.StrNotContains(t, r.output(), "DATA RACE")
	results := r.results()
	for name, reason := range map[string]string{
		"bad_step": "registering service", "panics": "the scenario panicked: oops",
		"undeclared": "its needs must include Disturbs", "bad_agent": "no_such_setting", "node_hangs": "c1 missed its heartbeat with no fault injected",
	} {
		result := results.Of("Verdicts/" + name)[0]
		test.Eq(t, verdict.Error, result.Verdict)
		test.StrContains(t, result.Reason, reason)
	}

	broken := results.Of("Verdicts/broken")[0]
	must.Eq(t, verdict.Fail, broken.Verdict)
	for _, part := range []string{
		"Rule: Pigs fly.", "pigs-fly: expected service to run 2 allocations; saw", "Allocations:", `exhausted by "memory"`,
		"hosts/*/agent.log", "-run '^TestVerdicts$/^broken$'",
	} {
		test.StrContains(t, r.output(), part)
	}
	for pattern, part := range map[string]string{
		"history.jsonl": "finished", "hosts/s1/agent.log": "[DEBUG]", "hosts/c1/config/agent.hcl": "host_volume", "hosts/c1/firewall.txt": "DROP",
		"jobs/*service.json": "API_TOKEN", "evaluations.json": "DimensionExhausted", "tasks/*/main.stdout.0": "ready",
	} {
		files, _ := filepath.Glob(filepath.Join(results.Path(broken), pattern))
		must.SliceNotEmpty(t, files, must.Sprint(pattern))
		test.FileContains(t, files[0], part)
	}
	r.mustNotHold("hunter2")
}

func TestKnownDefectAndStrictMode(t *testing.T) {
	t.Parallel()
	for flag, status := range map[string]int{"--strict=false": 0, "--strict": 1} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, command, "run", flag, "--run", "/batch_drain_reenable")
			must.Eq(t, status, r.status())
			must.Eq(t, verdict.Fail, r.results().Results[0].RuleVerdict)
			must.Eq(t, status, newRun(t, command, "check", flag, r.out).status())

			again := newRun(t, command, "run", "--out", r.out)
			must.Eq(t, 2, again.status())
			must.StrContains(t, again.output(), "already holds results")
		})
	}
}

func TestWithoutRoot(t *testing.T) {
	t.Parallel()
	r := newRun(t, command, "run", "--run", "/(pinned_job|add_and_revert)$")
	if os.Geteuid() == 0 {
		const nobody = 65534
		r.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	status := r.status()
	if strings.Contains(r.output(), "does not allow the namespaces") {
		t.Skip(r.output())
	}
	must.Zero(t, status)
	must.Eq(t, verdict.Pass, r.results().Of("Reconnect/pinned_job")[0].Verdict)
	must.StrHasSuffix(t, "NOT TESTED, since the exec driver needs root: VolumeMount/add_and_revert", r.output())
}

func TestGoTestIsNeverCachedAndIgnoresAnAmbientCluster(t *testing.T) {
	t.Parallel()
	first := newRun(t, "go", "test", "-race", "-run", "Sandboxed", ".")
	first.Env = append(first.Env, "NOMAD_ADDR=http://127.0.0.1:1", "NOMAD_TOKEN=of-production")
	must.Zero(t, first.status())
	second := newRun(t, first.Args[0], first.Args[1:]...)
	second.Env = first.Env
	must.Zero(t, second.status())
	must.StrNotContains(t, second.output(), "(cached)")
}

func TestAnUpgradeFromTheSameBinaryIsNoTest(t *testing.T) {
	t.Parallel()
	r := newRun(t, command, "run", "--run", "^Upgrade/", "--upgrade-from", nomad)
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), "NOT TESTED, since the release to upgrade from, 1.11.3, is not older")
}

func TestUp(t *testing.T) {
	t.Parallel()
	r := newRun(t, command, "up", "--clients", "dc1, dc2", "--", "sh", "-c", "nomad node status && on c2 hostname && on c2 ip route; exit 7")
	must.Eq(t, 7, r.status())
	must.Eq(t, 2, strings.Count(r.output(), "ready"))
	must.StrContains(t, r.output(), "\nc2\n")
	must.StrNotContains(t, r.output(), "default via")
}

func TestOneClearLineBeforeAnyClusterStarts(t *testing.T) {
	t.Parallel()
	// The script changes the machine only as seen from a namespace of its own.
	after := func(script string) []string {
		return []string{"unshare", "--map-root-user", "--mount", "sh", "-c", script + ` && exec unshare --map-user=1000 --map-group=1000 "$0" run`, command}
	}
	for want, args := range map[string][]string{
		"is not Nomad":                       {command, "run", "--nomad", "/bin/true"},
		"is not a Nomad binary":              {command, "run", "--nomad", "example.nomad.hcl"},
		"neither a version":                  {command, "run", "--nomad", "latest"},
		"the results folder cannot be made":  {command, "run", "--out", "/dev/null/results"},
		"apt-get install busybox-static":     after("mount --bind /bin/true /bin/busybox"),
		"allow unprivileged user namespaces": after("echo 1 >/proc/sys/user/max_user_namespaces"),
	} {
		t.Run(want, func(t *testing.T) {
			r := newRun(t, args[0], args[1:]...)
			status := r.status()
			if strings.HasPrefix(r.output(), "unshare:") {
				t.Skip(r.output())
			}
			must.Eq(t, 2, status)
			must.StrContains(t, r.output(), want)
			must.StrNotContains(t, r.output(), "\n")
			must.DirNotExists(t, r.out)
		})
	}
}

func TestGoTestFailsWhenNothingWasJudged(t *testing.T) {
	t.Parallel()
	r := newRun(t, outsiderTest, "-test.run", "NothingJudged")
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), "no scenario was judged")
}

// The program runs again inside its sandbox, where a pipe has nothing more to give.
func TestFilesMayBePipes(t *testing.T) {
	t.Parallel()
	const known = "defects: [{scenario: Drain/batch_drain_reenable, reason: from a pipe}]"
	r := newRun(t, "bash", "-c", `"$0" run --run /batch_drain_reenable --known <(echo "$1")`, command, known)
	must.Zero(t, r.status())
	must.StrContains(t, r.output(), "from a pipe")

	r = newRun(t, command, "repro", "/dev/stdin")
	r.Stdin = strings.NewReader("cluster clients=dc1\nexpect ready nomad node status")
	must.Zero(t, r.status())
	must.Eq(t, []string{"expect-1"}, r.results().Results[0].Checks)
}

func TestAnotherProgramsReportIsNotOverwritten(t *testing.T) {
	t.Parallel()
	r := newRun(t, command, "run", "--profile", "core")
	theirs := filepath.Join(r.out, "junit.xml")
	must.NoError(t, errors.Join(os.Mkdir(r.out, 0o755), os.WriteFile(theirs, []byte("<testsuites/>"), 0o644)))
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), "junit.xml is not a report of nomad-e2e's")
	must.FileContains(t, theirs, "<testsuites/>")
}
