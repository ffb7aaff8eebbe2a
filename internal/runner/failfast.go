package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// errStopped ends the scenarios that --fail-fast cuts short.
var errStopped = fmt.Errorf("%w by --fail-fast", step.ErrInterrupted)

// stopAt ends the run, if it is to fail fast. Only the first reason is kept.
func (s *Session) stopAt(run *verdict.Run, scenario, reason string) {
	s.Results.mu.Lock()
	defer s.Results.mu.Unlock()
	if s.FailFast && s.work.Err() == nil {
		run.StoppedAt = scenario + ": " + reason
		s.endWork(errStopped)
	}
}

func (s *Session) stopped() bool { return errors.Is(context.Cause(s.work), errStopped) }

// yield estimates how likely a case is to fail, for its cost. Each task that it runs is a chance to break a rule. Code in
// which Nomad has had a bug tends to have the next, so a scenario counts double if a defect of any release names it.
func (s *Session) yield(c Case) float64 {
	chances := float64(max(c.Needs.Tasks, c.Needs.Agents()))
	if c.Core || s.judge.Defects.Name(c.Name) {
		chances *= 2
	}
	return chances / c.cost()
}
