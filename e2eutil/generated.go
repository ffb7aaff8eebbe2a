package e2eutil

import (
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/combine"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// GeneratedScenarios returns the family Generated, in which every job feature meets every fault and operation.
// It runs only in the release profile.
func GeneratedScenarios() Family {
	family := Family{Name: verdict.GeneratedFamily}
	for _, c := range combine.Cases() {
		family.Scenarios = append(family.Scenarios, Scenario{
			Name: strings.TrimPrefix(c.Name, family.Name+"/"), Rule: c.Rule, Needs: c.Needs, Run: func(t *T, _ *Cluster) { c.Run(t.steps) }, repro: c.Repro,
		})
	}
	return family
}
