package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/remote"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// target is where scenarios get their clusters.
type target interface {
	// lacks says what keeps a scenario from running, if anything does.
	lacks(nomad release.Binary, needs Needs) string
	// admit waits until there is room for a scenario.
	admit(ctx context.Context, nomad release.Binary, c Case) (seat, error)
	// close returns a last word for the user, if it has one.
	close() (string, error)
}

// seat is one scenario's place on a target.
type seat interface {
	// prepare fills in what a history says of the cluster.
	prepare(ctx context.Context, header *history.Header) error
	open(journal *history.Journal, abort func(error)) (*cluster.Cluster, error)
	fit() *remote.Fit
	// interference says how somebody else may have decided the outcome.
	interference(ctx context.Context, log *history.Log) error
	// leave comes after the cluster is closed, whether or not it was opened.
	leave() error
}

// lacks says what keeps a scenario from running, if anything does.
func (s *Session) lacks(nomad release.Binary, needs Needs) (verdict.Lack, string) {
	if reason := ReleaseLacks(nomad.Version, needs, s.UpgradeFrom); reason != "" {
		return verdict.ReleaseLacks, reason
	}
	if reason := s.target.lacks(nomad, needs); reason != "" {
		return verdict.TargetLacks, reason
	}
	return "", ""
}

// ReleaseLacks says what keeps a scenario from running on a release wherever it is run, if anything does.
func ReleaseLacks(nomad release.Version, needs Needs, upgradeFrom string) string {
	for _, feature := range needs.Features {
		if !nomad.Has(feature) {
			return "it needs " + feature.String()
		}
	}
	if _, ok := nomad.Previous(); needs.Upgrades() && !ok && upgradeFrom == "" {
		return "no older release is known to upgrade from"
	}
	return ""
}

// Announce says which of some scenarios the target cannot run, and why.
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
