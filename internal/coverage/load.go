package coverage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nomade2e/nomad-e2e/internal/userfile"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// ErrNotCollected means that a run was not one that collects coverage.
var ErrNotCollected = errors.New("has no coverage")

// Coverage is what a run reached of one binary.
type Coverage struct {
	run       *verdict.Run
	profile   *profile
	functions functions
	scenarios []scenario
}

// scenario is one run of a scenario, with what it reached.
type scenario struct {
	verdict.Result
	reach reach
}

// Load reads a run's coverage from its folder.
func Load(run *verdict.Run) (*Coverage, error) {
	path := filepath.Join(run.Dir, ProfileName)
	text, err := userfile.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, whyNoProfile(run)
	} else if err != nil {
		return nil, err
	}
	defer text.Close()
	c := &Coverage{run: run}
	if c.profile, err = parseProfile(text); err != nil || len(c.profile.blocks) == 0 {
		return nil, fmt.Errorf("%s is empty or damaged: copy it again, or repeat the run", path)
	}
	if err := restore(filepath.Join(run.Dir, functionsName), &c.functions); errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s: copy the whole results folder", run.Dir, functionsName)
	} else if err != nil {
		return nil, err
	}
	layout := c.profile.layout()
	for _, result := range run.Results {
		s := scenario{Result: result}
		switch err := restore(filepath.Join(run.Path(result), ReachName), &s.reach); {
		case errors.Is(err, os.ErrNotExist): // it was unsupported, or interrupted
		case err != nil:
			return nil, err
		case s.reach.Layout != layout:
			return nil, fmt.Errorf("%s is cut short, or not of the build that %s ran on: copy it again, or repeat the run", path, result.Name)
		default:
			c.scenarios = append(c.scenarios, s)
		}
	}
	return c, nil
}

func whyNoProfile(run *verdict.Run) error {
	switch {
	case run.Target == verdict.Provisioned || run.Target == verdict.Existing:
		return fmt.Errorf("%s %w, which is collected only from local clusters: run again without --inventory or --existing", run.Dir, ErrNotCollected)
	case !run.Nomad.Covered:
		return fmt.Errorf("%s %w, since that Nomad was not built with it: build it with Go's -cover flag, and run again", run.Dir, ErrNotCollected)
	case run.Interrupted:
		return fmt.Errorf("%s has no %s, which is written when the run ends: wait for it or, if it was killed, run again", run.Dir, ProfileName)
	}
	return fmt.Errorf("%s has no %s: copy the whole results folder, or run again", run.Dir, ProfileName)
}

// Heading says what the coverage is of, and what is missing from it.
func (c *Coverage) Heading() string {
	text := fmt.Sprintf("Nomad %s, %s", c.run.Label(), wording.Count(len(c.scenarios), "scenario"))
	text += wording.Either(c.run.Interrupted, " of a run that was interrupted\n", "\n")
	lossy := 0
	for _, s := range c.scenarios {
		lossy += min(s.reach.LostAgents, 1)
	}
	if lossy > 0 {
		text += fmt.Sprintf("In %s an agent was killed or crashed. What only that process reached is not counted.\n", wording.Count(lossy, "scenario"))
	}
	return text
}
