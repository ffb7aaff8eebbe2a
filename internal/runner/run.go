package runner

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Run runs a scenario on a cluster of its own as soon as the machine has room
// for one, and records the result. started, if not nil, is called then.
func (s *Session) Run(run *verdict.Run, c Case, started func()) verdict.Result {
	result := verdict.Result{Name: c.Name, Rule: c.Rule, Rerun: cmp.Or(c.Rerun, s.rerun(run, c.Name))}
	result.Lacks, result.Reason = s.lacks(run.Nomad, c.Needs)
	if result.Lacks != "" {
		result = s.judge.Decide(result, run.Nomad.Version, nil)
	} else {
		result = s.try(run, c, result, started)
	}
	s.record(run, result)
	return result
}

func (s *Session) try(run *verdict.Run, c Case, result verdict.Result, started func()) verdict.Result {
	leave, err := s.capacity.admit(s.ctx, c.Needs.agents())
	if err != nil {
		result.Reason, result.Untrusted = err.Error(), true
		return s.judge.Decide(result, run.Nomad.Version, nil)
	}
	defer leave()
	if started != nil {
		started()
	}

	began := time.Now()
	t := s.NewTrial(run, c)
	if t.Start() == nil {
		t.perform(c.Run)
	}
	log := t.Finish()
	result = s.judge.Decide(t.complete(result), run.Nomad.Version, log)
	if err := t.Close(result.Verdict != verdict.Pass); err != nil && result.Reason == "" {
		result.Reason = "cleaning up: " + err.Error()
		result = s.judge.Decide(result, run.Nomad.Version, log)
	}
	result.Seconds = math.Round(time.Since(began).Seconds()*10) / 10
	return result
}

// lacks says what keeps a scenario from running, if anything does.
func (s *Session) lacks(nomad release.Binary, needs Needs) (verdict.Lack, string) {
	v := nomad.Version
	for _, feature := range needs.Features {
		if !v.Has(feature) {
			return verdict.ReleaseLacks, "it needs " + feature.String()
		}
	}
	if _, ok := v.Previous(); needs.upgrades() && !ok && s.UpgradeFrom == "" {
		return verdict.ReleaseLacks, "no older release is known to upgrade from"
	}
	if needs.upgrades() && s.UpgradeFrom != "" {
		// Open has resolved it already. An earlier build of the same version will do.
		if old, err := s.Resolve(s.UpgradeFrom); err == nil && (old.SHA256 == nomad.SHA256 || old.Version.Compare(v) > 0) {
			return verdict.TargetLacks, fmt.Sprintf("the release to upgrade from, %s, is not older", old.Version)
		}
	}
	switch {
	case needs.Exec && os.Geteuid() != 0:
		return verdict.TargetLacks, "the exec driver needs root"
	case needs.Cores > 0 && os.Geteuid() != 0:
		return verdict.TargetLacks, "reserving cores needs root"
	case needs.Cores > runtime.NumCPU():
		return verdict.TargetLacks, fmt.Sprintf("this machine has fewer than %d cores", needs.Cores)
	}
	return "", ""
}

func (s *Session) clusterSpec(run *verdict.Run, needs Needs) (cluster.Spec, error) {
	spec := cluster.Spec{
		Servers: needs.servers(), Datacenters: needs.datacenters(), LateClients: needs.LateClients, Config: needs.Config,
		ServerBinary: run.Nomad, ClientBinary: run.Nomad, HelpHeals: s.Timers == FastTimers,
	}
	if needs.LateClients < 0 || needs.LateClients > len(spec.Datacenters) {
		return spec, fmt.Errorf("%d of %d clients cannot be late", needs.LateClients, len(spec.Datacenters))
	}
	switch {
	case needs.PatientServers:
		spec.Heartbeats = cluster.Long
	case s.Timers == StockTimers:
		spec.Heartbeats = cluster.Stock
	case needs.Partitions || needs.Restarts:
		spec.Heartbeats = cluster.Short
	default:
		spec.Heartbeats = cluster.Long
	}
	if !needs.upgrades() {
		return spec, nil
	}
	previous, _ := run.Nomad.Version.Previous()
	old, err := s.Resolve(cmp.Or(s.UpgradeFrom, string(previous)))
	if err != nil {
		return spec, fmt.Errorf("the release to upgrade from: %w", err)
	}
	if needs.OldServers {
		spec.ServerBinary = old
	}
	if needs.OldClients {
		spec.ClientBinary = old
	}
	return spec, nil
}

// rerun words a command that runs one scenario again with the settings of this run.
func (s *Session) rerun(run *verdict.Run, name string) string {
	nomad := run.Nomad.Path
	for _, given := range s.releases() {
		if v, err := release.ParseVersion(given); err == nil && release.IsVersion(given) && v == run.Nomad.Version && run.Label() == string(v) {
			nomad = string(v)
		}
	}
	settings := []struct{ variable, flag, value string }{
		{"NOMAD_E2E_RELEASE", "--nomad", nomad}, {"NOMAD_E2E_SOURCE", "--source", s.Source},
		{"NOMAD_E2E_UPGRADE_FROM", "--upgrade-from", s.UpgradeFrom}, {"NOMAD_E2E_KNOWN", "--known", s.Known},
		{"NOMAD_E2E_TIMERS", "--timers", strings.TrimPrefix(s.Timers, FastTimers)},
		{"NOMAD_E2E_STRICT", "--strict", map[bool]string{true: "1"}[s.Strict]},
	}
	var variables, flags string
	for _, setting := range settings {
		if setting.value != "" {
			variables += setting.variable + "=" + host.Quote(setting.value) + " "
			flags += " " + strings.TrimSuffix(setting.flag+"="+host.Quote(setting.value), "=1")
		}
	}
	if s.Package == "" {
		return "nomad-e2e run" + flags + " --run " + host.Quote("^"+regexp.QuoteMeta(name)+"$")
	}
	pattern := "^Test" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
	return variables + "go test " + host.Quote(s.Package) + " -tags e2e -run " + host.Quote(pattern)
}
