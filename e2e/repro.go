package e2e

import (
	nomade2e "github.com/nomade2e/nomad-e2e"
	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Repro has a scenario for each file in testdata/repros.
var Repro = ReproFiles(nomade2e.Repros, "testdata/repros")
