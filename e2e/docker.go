package e2e

import (
	"strings"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Docker has the core scenarios with their tasks in containers, as in the reports that they come from.
var Docker = Family{Name: "Docker", Scenarios: inDocker(pinnedJob, disconnectedNode, disconnectedNodeMigrateFlag, staticPort, removeDatacenter, addAndRevert)}

func inDocker(scenarios ...Scenario) []Scenario {
	for i, s := range scenarios {
		s.Name, s.Rule = s.Name+"_in_docker", strings.TrimSuffix(s.Rule, ".")+", also in Docker."
		s.Core, s.Needs.Docker, s.Needs.Exec = false, true, false
		scenarios[i] = s
	}
	return scenarios
}
