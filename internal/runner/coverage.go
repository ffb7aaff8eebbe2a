package runner

import (
	"errors"
	"fmt"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/coverage"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// openCollectors starts a collector for each binary that was built with Go's coverage. Only local clusters report such a binary.
func (s *Session) openCollectors() error {
	s.collectors = map[*verdict.Run]*coverage.Collector{}
	for _, run := range s.Runs {
		if !run.Nomad.Covered {
			continue
		}
		collector, err := coverage.NewCollector(s.ctx, run.Nomad.Path, run.Dir)
		if err != nil {
			_, closeErr := s.closeCollectors()
			return errors.Join(fmt.Errorf("%s was built with Go's coverage, but %w", run.Nomad.Path, err), closeErr)
		}
		s.collectors[run] = collector
	}
	return nil
}

// closeCollectors writes the profile of each binary that has results, and returns what to tell the user.
func (s *Session) closeCollectors() (note string, err error) {
	s.Results.mu.Lock()
	defer s.Results.mu.Unlock()
	for run, collector := range s.collectors {
		if len(run.Results) > 0 {
			note, err = "Coverage: nomad-e2e coverage "+wording.Quote(s.path), errors.Join(err, collector.Save())
		}
		err = errors.Join(err, collector.Close())
	}
	return note, err
}

// counters takes one attempt's coverage counters to the collector. Its methods do nothing if it is nil.
type counters struct {
	session   *Session
	run       *verdict.Run
	collector *coverage.Collector

	dirs       []string
	lostAgents int
}

func (s *Session) newCounters(run *verdict.Run) *counters {
	if s.collectors[run] == nil {
		return nil
	}
	return &counters{session: s, run: run, collector: s.collectors[run]}
}

func (c *counters) begin(of *cluster.Cluster) (err error) {
	if c != nil {
		c.dirs, err = of.CountCoverage(c.run.Nomad)
	}
	return err
}

// wanted is false once the run is interrupted, which must not wait for the counters of scenarios that were cut short.
func (c *counters) wanted() bool { return c != nil && c.dirs != nil && c.session.ctx.Err() == nil }

func (c *counters) flush(of *cluster.Cluster) {
	if c.wanted() {
		c.lostAgents = of.FlushCoverage(c.session.ctx)
	}
}

// collect makes a failure an error of the run and not of the scenario, whose verdict must not depend on coverage.
func (c *counters) collect(scenarioDir string) {
	if !c.wanted() {
		return
	}
	err := c.collector.Add(c.dirs, c.lostAgents, scenarioDir)
	results := c.session.Results
	results.mu.Lock()
	defer results.mu.Unlock()
	if err != nil && results.errs == nil {
		results.errs = fmt.Errorf("collecting the coverage of %s: %w", scenarioDir, err)
	}
}
