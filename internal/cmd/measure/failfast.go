//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/runner"
)

// failFastLimit is when a run that is still green is interrupted. It then counts as that long, which leaves the median
// as it is while most runs are red sooner.
const failFastLimit = 3 * time.Minute

// benchFailFast times the way to red for each binary with a planted regression. The project builds no Nomad, so whoever
// measures supplies those.
func benchFailFast(s *session) error {
	if s.plants == "" || s.baseline == "" {
		s.info("--fail-fast: not measured, since it takes -plants and -baseline")
		return nil
	}
	binaries, err := os.ReadDir(s.plants)
	if err != nil {
		return err
	} else if len(binaries) == 0 {
		return fmt.Errorf("%s has no binaries", s.plants)
	}
	var times []time.Duration
	for _, binary := range binaries {
		r := s.newRun("run", "--profile", runner.ReleaseProfile, "--fail-fast", "--baseline", s.baseline, "--nomad", filepath.Join(s.plants, binary.Name()))
		began := time.Now()
		if err := r.start(); err != nil {
			return err
		}
		limit := time.AfterFunc(failFastLimit, func() { _ = r.Cancel() }) // it may have just ended
		results, err := r.wait()
		if limit.Stop(); err != nil {
			return err
		}
		took := min(time.Since(began), failFastLimit)
		if results.StoppedAt == "" {
			took = failFastLimit
			s.info("%s: not red in %s", binary.Name(), history.Seconds(took))
		} else {
			s.info("%s: red in %s, at %s", binary.Name(), history.Seconds(took), results.StoppedAt)
		}
		times = append(times, took)
	}
	s.check(median(times) <= time.Minute, "from a planted regression to red: %s, the median of %d (target 60s)", history.Seconds(median(times)), len(times))
	return nil
}
