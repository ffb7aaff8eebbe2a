package runner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// Case is a scenario as the runner sees it.
type Case struct {
	// Name is Family/name.
	Name  string
	Rule  string
	Core  bool
	Needs Needs
	Run   func(*step.Runner)
	// Wait takes the place of step.Timeouts.Wait.
	Wait time.Duration
	// Command is the arguments of nomad-e2e that run a case from outside the catalogue, quoted for a shell.
	Command string
	// DetailOnPass keeps the evidence of a pass too, and prints its final allocations.
	// Whoever writes a repro file needs them to see why the bug did not show.
	DetailOnPass bool
}

// lastSeconds is how long each scenario of the catalogue took at the last make bench.
var lastSeconds = sync.OnceValue(func() (seconds map[string]float64) {
	_ = json.Unmarshal(nomade2e.Seconds, &seconds) // a test reads it
	return seconds
})

// takes estimates the case's duration, to order the starts. A case that was never timed counts as long.
func (c Case) takes() time.Duration {
	return time.Duration(cmp.Or(lastSeconds()[c.Name], 60) * float64(time.Second))
}

// Needs says what a scenario needs, not where it runs.
type Needs = cluster.Needs

const (
	FullProfile = "full"
	CoreProfile = "core"
)

// InProfile returns the cases of a profile.
func InProfile(cases []Case, profile string) ([]Case, error) {
	if profile != FullProfile && profile != CoreProfile {
		return nil, fmt.Errorf("unknown profile %q: use full or core", profile)
	}
	return slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return profile == CoreProfile && !c.Core }), nil
}

func Names(cases []Case) []string {
	var names []string
	for _, c := range cases {
		names = append(names, c.Name)
	}
	return names
}
