package runner

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/remote"
	"github.com/nomade2e/nomad-e2e/internal/target"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// chooseTarget is the only code that tells the targets apart.
func (s *Session) chooseTarget() (target.Target, error) {
	o := target.Options{
		Releases: s.releases(), ReleaseChosen: s.ReleaseChosen, UpgradeFrom: s.UpgradeFrom, Source: s.Source,
		FastTimers: s.Timers == FastTimers, OwnTasks: s.OwnTasks, Keep: s.Keep, Disrupt: s.Disrupt, Path: s.Path, Resolve: s.Resolve,
	}
	if !s.Existing {
		defer unsetNomadEnv()
	}
	switch {
	case !s.Existing && s.Inventory == "":
		return target.Local(o, s.Capacity(), s.Package != "")
	// The user means another cluster, and must not mistake a local run for a run on it.
	case !s.AnyTarget:
		return nil, errors.New("NOMAD_E2E or NOMAD_E2E_INVENTORY is set, but this command makes local clusters: unset it")
	case s.Existing && s.Inventory != "":
		return nil, errors.New("both an inventory and an existing cluster (NOMAD_E2E=1, --existing) are chosen: leave one out")
	case len(o.Releases) > 1:
		return nil, errors.New("several releases are named, but a cluster that stands already has one")
	case s.Existing:
		return remote.Existing(o), nil
	}
	return remote.Provisioned(s.Path(s.Inventory), o)
}

// unsetNomadEnv unsets NOMAD_ADDR, NOMAD_TOKEN and the like, since they may point at a production cluster.
func unsetNomadEnv() {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "NOMAD_") && !strings.HasPrefix(name, "NOMAD_E2E") && !strings.HasPrefix(name, "NOMAD_TEST") {
			_ = os.Unsetenv(name) // it fails only for a name that cannot be set
		}
	}
}

// lacks returns why a scenario cannot run, if it cannot.
func (s *Session) lacks(nomad release.Binary, needs Needs) (verdict.Lack, string) {
	if reason := ReleaseLacks(nomad.Version, needs, s.UpgradeFrom); reason != "" {
		return verdict.ReleaseLacks, reason
	}
	if reason := s.target.Lacks(nomad, needs); reason != "" {
		return verdict.TargetLacks, reason
	}
	return "", ""
}

// ReleaseLacks returns why a scenario cannot run on a release on any target, or "".
func ReleaseLacks(nomad release.Version, needs Needs, upgradeFrom string) string {
	features := needs.Features
	if needs.ACL {
		features = append(slices.Clip(features), release.ChosenBootstrapToken)
	}
	if needs.CSI {
		features = append(slices.Clip(features), release.CSIPluginOnHost)
	}
	for _, feature := range features {
		if !nomad.Has(feature) {
			return "it needs " + feature.String()
		}
	}
	if _, ok := nomad.Previous(); needs.Upgrades() && !ok && upgradeFrom == "" {
		return "no older release is known to upgrade from"
	}
	return ""
}

// Announce prints the scenarios that the target cannot run, and why.
func (s *Session) Announce(cases []Case) {
	reasons := map[string][]string{}
	for _, c := range cases {
		for _, run := range s.Runs {
			if lack, reason := s.lacks(run.Nomad, c.Needs); lack == verdict.TargetLacks && !slices.Contains(reasons[reason], c.Name) {
				reasons[reason] = append(reasons[reason], c.Name)
			}
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		slices.Sort(reasons[reason])
		fmt.Fprintf(s.console, "Unsupported here, since %s: %s\n", reason, strings.Join(reasons[reason], ", "))
	}
}
