package cluster

import (
	"context"
	"errors"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// identify records the program that an agent has turned out to run. Without this, a rebuild, or a
// wrapper that now starts something else, would give one binary the verdict of another.
func (a *Agent) identify(ctx context.Context, p *process, want release.Binary) error {
	program, err := p.Verify(ctx, want)
	if program.SHA256 != "" {
		a.record(history.AgentIdentified, program.SHA256)
	}
	return err
}

// CheckBinaries returns an error if a running agent's program has been replaced
// since it started. Its executors and log monitors have then come from the new file.
func (c *Cluster) CheckBinaries(ctx context.Context) error {
	return Each(c.Agents(), func(a *Agent) error {
		if p := a.current(); p != nil {
			// An agent that has ended cannot be asked, and was checked at its start.
			if _, err := p.Verify(ctx, a.Binary()); errors.Is(err, release.ErrChanged) {
				return err
			}
		}
		return nil
	})
}
