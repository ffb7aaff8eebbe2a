//go:build linux

package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The agent shares its host with a server of ours, which only lends it the namespaces.
const devAgent = `
disable_update_check = true
datacenter           = "laptop"
ports {
  http = 5646
  rpc  = 5647
  serf = 5648
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
client {
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}`

const besideDevAgent = `
on s1 nomad agent -dev -bind 0.0.0.0 -config "$1" >/dev/null 2>&1 &
export NOMAD_ADDR=${NOMAD_ADDR%:*}:5646
until nomad node status 2>/dev/null | grep -q ready; do kill -0 $! || exit 3; sleep 0.1; done
exec "$2" run --existing --profile core --out "$3"`

// A dev agent is a server and a client in one, and gives each port out on both 127.0.0.1 and ::1.
func TestExistingDevAgent(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("a run inside a sandbox of our own needs root")
	}
	r := newRun(t, command, "up", "--clients", "dc1")
	config := r.log + ".hcl"
	must.NoError(t, os.WriteFile(config, []byte(devAgent), 0o644))
	r.Args = append(r.Args, "--", "sh", "-c", besideDevAgent, "sh", config, command, r.out)
	r.Env = append(r.Env, "NOMAD_E2E_OUT=")
	r.Dir = r.tmp
	must.Zero(t, r.status())

	results := r.results()
	must.Eq(t, verdict.Existing, results.Target)
	must.Eq(t, verdict.Pass, results.Of("Overlap/static_port")[0].Verdict)
	must.Eq(t, verdict.Unsupported, results.Of("Reconnect/pinned_job")[0].Verdict)
	must.StrContains(t, r.output(), "Unsupported here, since it needs the hosts")
}

const interruptedOnExisting = `
for round in 1 2 3; do
  NOMAD_E2E=1 NOMAD_E2E_OUT=$2/$round "$1" -test.run Interrupted
  nomad job status || exit 3
done`

// On 1.11.3 a purge that overtakes a plan kills the leader.
func TestCleaningUpAfterCtrlCSparesTheLeader(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("a run inside a sandbox of our own needs root")
	}
	r := newRun(t, command, "up", "--clients", "dc1")
	r.Args = append(r.Args, "--", "sh", "-c", interruptedOnExisting, "sh", outsiderTest, r.out)
	r.Env = append(r.Env, "NOMAD_E2E_OUT=")
	r.Dir = r.tmp
	must.Zero(t, r.status())
	must.Eq(t, 3, strings.Count(r.output(), "No running jobs"))
	must.StrContains(t, r.output(), "the run was interrupted")
}

const withoutRawExec = `
printf 'name = "team"\ncapabilities {\n  disabled_task_drivers = ["raw_exec"]\n}\n' >team.hcl
nomad namespace apply team.hcl || exit 3
NOMAD_NAMESPACE=team exec "$1" run --existing --run Overlap/static_port$ --out "$2"`

func TestANamespaceThatForbidsRawExec(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the exec driver needs root")
	}
	t.Parallel()
	r := newRun(t, command, "up", "--clients", "dc1")
	r.Args = append(r.Args, "--", "sh", "-c", withoutRawExec, "sh", command, r.out)
	r.Env = append(r.Env, "NOMAD_E2E_OUT=")
	r.Dir = r.tmp
	must.Zero(t, r.status())
	must.Eq(t, verdict.Pass, r.results().Of("Overlap/static_port")[0].Verdict)
}
