package runner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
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
	// StartBy, if set, gives the case up when it is still waiting for room then. It has no verdict, and no history.
	StartBy time.Time
	// Command is the arguments of nomad-e2e that run a case from outside the catalogue, quoted for a shell.
	Command string
	// DetailOnPass keeps the evidence of a pass too, and prints its final allocations.
	// Whoever writes a repro file needs them to see why the bug did not show.
	DetailOnPass bool
	// Repro is set for a case that has many jobs.
	Repro CutDown
}

// Generated reports whether only the release profile has the case.
func (c Case) Generated() bool { return strings.HasPrefix(c.Name, verdict.GeneratedFamily+"/") }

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
	CoreProfile    = "core"
	FullProfile    = "full"
	ReleaseProfile = "release"
)

// InProfile returns the cases of a profile.
func InProfile(cases []Case, profile string) ([]Case, error) {
	if profile != FullProfile && profile != CoreProfile && profile != ReleaseProfile {
		return nil, fmt.Errorf("unknown profile %q: use core, full or release", profile)
	}
	return slices.DeleteFunc(slices.Clone(cases), func(c Case) bool {
		return profile == CoreProfile && !c.Core || profile != ReleaseProfile && c.Generated()
	}), nil
}

func Names(cases []Case) []string {
	var names []string
	for _, c := range cases {
		names = append(names, c.Name)
	}
	return names
}
