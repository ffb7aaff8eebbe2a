package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/bindiff"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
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

// lookForChanges finds the functions in which each binary under test differs from the baseline's, so that the scenarios
// about those can go first.
func (s *Session) lookForChanges(baseline release.Binary, out io.Writer) {
	for _, run := range s.Runs {
		changed, err := bindiff.Changed(baseline.Path, run.Nomad.Path)
		if err != nil {
			fmt.Fprintln(out, "The scenarios go in their usual order:", err)
		} else if len(changed) > 0 {
			fmt.Fprintf(out, "%s differs from the baseline in %s, such as %s. The scenarios on those subjects go first.\n",
				run.Label(), wording.Count(len(changed), "function"), path.Base(changed[0].Name))
		}
		s.changed = append(s.changed, changed...)
	}
}

// likeliestFirst orders items by their chance to fail for their cost.
func (s *Session) likeliestFirst(items []Item) func(a, b Item) int {
	cases := map[string]Case{}
	for _, item := range items {
		cases[item.Case.Name] = item.Case
	}
	chances := chancesToFail(slices.Collect(maps.Values(cases)), s.judge.Defects, s.changed)
	return func(a, b Item) int {
		return cmp.Compare(chances[b.Case.Name]/b.Case.cost(), chances[a.Case.Name]/a.Case.cost())
	}
}
