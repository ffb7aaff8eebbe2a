package e2e

import (
	nomade2e "github.com/nomade2e/nomad-e2e"
	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Repro has a scenario for each file in testdata/repros.
var Repro = ReproFiles(nomade2e.Repros, "testdata/repros")

// Generated is made from the tables of job features and faults. Only the release profile has it.
var Generated = GeneratedScenarios()
