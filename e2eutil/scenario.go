// Package e2eutil is what the author of a scenario uses: a real Nomad cluster,
// jobs, faults, and waits that end on events.
//
// A package of tests needs one line to get clusters:
//
//	func TestMain(m *testing.M) { e2eutil.Main(m) }
//
// Its tests then either [Run] a [Family] of scenarios, or take a plain client from [NomadClient].
// Both are judged and reported on.
package e2eutil

import (
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// Scenario is one promise of Nomad's, and the steps that put it to the test.
type Scenario struct {
	// Name is unique across the families.
	Name string
	// Rule is the promise in a sentence.
	Rule string
	// Core puts the scenario in the core profile, which go test -short runs.
	Core  bool
	Needs Needs
	Run   func(t *T, c *Cluster)

	repro runner.CutDown
}

// Family is the scenarios about one subject.
type Family struct {
	Name      string
	Scenarios []Scenario
}

// Needs says what a scenario needs, not where it runs. What cannot be had makes it unsupported.
type Needs = runner.Needs

// Feature is something that only some releases offer or promise.
type Feature = release.Feature

// The features that a scenario can need, or ask [T.Has] about.
var (
	Sysbatch               = release.Sysbatch
	DynamicPortRange       = release.DynamicPortRange
	Disconnects            = release.Disconnects
	Services               = release.Services
	ServiceChecks          = release.ServiceChecks
	WildcardDCs            = release.WildcardDCs
	NodePools              = release.NodePools
	NoReplace              = release.NoReplace
	NoReplaceAlone         = release.NoReplaceAlone
	DisconnectBlock        = release.DisconnectBlock
	DynamicHostVolumes     = release.DynamicHostVolumes
	SystemDeployments      = release.SystemDeployments
	DrainedBatchDocumented = release.DrainedBatchDocumented
	DrainedBatchStays      = release.DrainedBatchStays
)

// Cases returns the families' scenarios as the runner takes them.
func Cases(families ...Family) []runner.Case {
	var cases []runner.Case
	for _, family := range families {
		for _, s := range family.Scenarios {
			cases = append(cases, runner.Case{
				Name: family.Name + "/" + s.Name, Rule: s.Rule, Core: s.Core, Needs: s.Needs, Repro: s.repro,
				Run: func(steps *step.Runner) {
					t := &T{steps}
					s.Run(t, &Cluster{t: t, steps: steps, jobs: map[string]int{}})
				},
			})
		}
	}
	return cases
}
