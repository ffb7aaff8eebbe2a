//go:build linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// ownRule stands for the firewall that a host has without us.
const ownRule = "PREROUTING -s 192.0.2.1/32 -j DROP"

// wreck starts a run, and waits until c1 is cut off and ineligible, c2 is paused, and s1 has settings of ours.
func (p *provisioned) wreck(t *testing.T) *run {
	_, err := p.on("c1", "iptables -t raw -C "+ownRule+" || iptables -t raw -A "+ownRule)
	must.NoError(t, err)
	t.Cleanup(func() {
		rules, err := p.on("c1", "iptables -t raw -S; iptables -t raw -D "+ownRule)
		must.NoError(t, err)
		must.StrContains(t, rules, ownRule)
	})
	r := newRun(t, outsiderTest, "-test.run", "Wreck")
	r.Env = append(r.Env, "NOMAD_E2E_INVENTORY="+p.file)
	must.NoError(t, r.Start())
	r.awaitBusy()
	must.ErrorContains(t, p.hostsAreWhole(), "c1 has our chain")
	must.ErrorContains(t, p.hostsAreWhole(), "c2 has no agent that runs")
	must.ErrorContains(t, p.hostsAreWhole(), "s1 has our settings")
	must.ErrorContains(t, p.hostsAreWhole(), "c1 does not reach s1")
	return r
}

func (p *provisioned) hostsAreWhole() (errs error) {
	for _, h := range p.Hosts {
		flaws, err := p.on(h.Name, `
			! iptables -t raw -S | grep -q NOMAD-E2E || echo has our chain
			! ls `+h.Agent.ConfigDir+` | grep -q nomad-e2e || echo has our settings
			pid=$(ss -Hltnp 'sport = :4646' | sed 's/.*pid=\([0-9]*\).*/\1/')
			grep -qs '^State:.[RS]' "/proc/$pid/status" || echo has no agent that runs
			timeout 1 bash -c ': </dev/tcp/`+p.host("s1").Address+`/4647' 2>/dev/null || echo does not reach s1`)
		errs = errors.Join(errs, err)
		for flaw := range strings.Lines(flaws) {
			errs = errors.Join(errs, fmt.Errorf("%s %s", h.Name, flaw))
		}
	}
	return errs
}

func (p *provisioned) mustBeAsNew(t *testing.T) {
	t.Helper()
	must.NoError(t, p.hostsAreWhole())
	must.SliceEmpty(t, p.jobs(t))
	for name, node := range p.nodes(t) {
		must.Eq(t, api.NodeStatusReady+" "+api.NodeSchedulingEligible, node.Status+" "+node.SchedulingEligibility)
		tasks, err := p.on(name, "grep -lsz ^NOMAD_ALLOC_ID= /proc/[0-9]*/environ || true")
		must.NoError(t, err)
		must.Eq(t, "", tasks)
	}
}

func (p *provisioned) testKilledHarness(t *testing.T) {
	r := p.wreck(t)
	newRun(t, command, "run", "--inventory", p.file).mustRefuse("another run is using it")

	must.NoError(t, r.Process.Kill())
	r.status()
	eventually(t, p.hostsAreWhole)

	// What only the API can undo is left to the next run.
	tasks, err := p.on("c1", "grep -lsz ^NOMAD_ALLOC_ID= /proc/[0-9]*/environ")
	must.NoError(t, err, must.Sprint(tasks))
	must.Zero(t, newRun(t, command, "run", "--inventory", p.file, "--run", "/missing_volume").status())
	p.mustBeAsNew(t)
}

// A laptop that sleeps closes no connection.
func (p *provisioned) testFrozenHarness(t *testing.T) {
	r := p.wreck(t)
	must.NoError(t, r.Process.Signal(syscall.SIGSTOP))
	eventually(t, p.hostsAreWhole)
	must.NoError(t, r.Process.Signal(syscall.SIGCONT))

	must.Eq(t, 1, r.status())
	result := r.results().Results[0]
	must.Eq(t, verdict.Error, result.Verdict)
	must.True(t, result.Untrusted)
	p.mustBeAsNew(t)
}

func (p *provisioned) testInterruptedHarness(t *testing.T) {
	r := p.wreck(t)
	must.NoError(t, syscall.Kill(-r.Process.Pid, syscall.SIGINT))
	must.Eq(t, 1, r.status())
	must.True(t, r.results().Interrupted)
	must.StrNotContains(t, r.output(), "DATA RACE")
	p.mustBeAsNew(t)
}

// Over SSH an agent has no exit status, and its log comes late.
func (p *provisioned) testKnownCrash(t *testing.T) {
	known := filepath.Join(t.TempDir(), "known.yaml")
	must.NoError(t, os.WriteFile(known, []byte("defects: [{scenario: Ending/idles, check: no-panic, kind: crash, function: restoreState, reason: r}]"), 0o600))
	r := newRun(t, outsiderTest, "-test.run", "Ending/idles")
	r.Env = append(r.Env, "NOMAD_E2E_INVENTORY="+p.file, "NOMAD_E2E_KNOWN="+known)
	must.NoError(t, r.Start())
	r.awaitBusy()
	_, err := p.on("c1", `pid=$(ss -Hltnp 'sport = :4646' | sed 's/.*pid=\([0-9]*\).*/\1/')
		printf 'panic: oops\n\ngoroutine 1 [running]:\ngithub.com/hashicorp/nomad/client.(*Client).restoreState(0x1)\n' >>/proc/$pid/fd/2
		kill -9 $pid`)
	must.NoError(t, err)
	must.Zero(t, r.status())
	must.Eq(t, verdict.Known, r.results().Results[0].Verdict)
	p.mustBeAsNew(t)
}

// Nomad leaks a task's cpuset only in a race, so the test makes one for our allocation, and one for a stranger's.
func (p *provisioned) testLeakedCpuset(t *testing.T) {
	const inReserve = "cd /sys/fs/cgroup/cpuset/nomad/reserve; "
	if _, err := p.on("c1", inReserve); err != nil {
		t.Skip("only cgroup v1 has these cpusets")
	}
	r := p.wreck(t)
	allocs, _, err := p.client.Allocations().List(&api.QueryOptions{Filter: `ClientStatus == "running"`})
	must.NoError(t, err)
	must.Len(t, 1, allocs)
	_, err = p.on("c1", inReserve+"mkdir stranger.main "+allocs[0].ID+".leaked")
	must.NoError(t, err)

	must.NoError(t, syscall.Kill(-r.Process.Pid, syscall.SIGINT))
	must.Eq(t, 1, r.status())
	left, err := p.on("c1", inReserve+"echo */; rmdir */")
	must.NoError(t, err)
	must.Eq(t, "stranger.main/\n", left)
	p.mustBeAsNew(t)
}

func (p *provisioned) testFaults(t *testing.T) {
	r := newRun(t, command, "run", "--inventory", p.file, "--run", "Recovery/(rpc_port_cut|serf_port_cut|reload|reboot_mounts|full_disk|client_wiped)")
	must.Zero(t, r.status())
	verdicts := map[string]verdict.Verdict{}
	for _, result := range r.results().Results {
		verdicts[strings.TrimPrefix(result.Name, "Recovery/")] = result.Verdict
	}
	// The known defect shows only if the mounts have really gone.
	must.Eq(t, map[string]verdict.Verdict{
		"rpc_port_cut": verdict.Pass, "serf_port_cut": verdict.Pass, "reload": verdict.Pass, "reboot_mounts": verdict.Known,
		"full_disk": verdict.Unsupported, "client_wiped": verdict.Unsupported,
	}, verdicts)
	p.mustBeAsNew(t)
}
