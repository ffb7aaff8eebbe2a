package fault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
)

// Reload has an agent read its configuration again. It is to disturb nothing, so it has no effects that would excuse anything.
var Reload = register(Verb{
	Name: "reload", Story: "a client's agent reloads its configuration", Need: cluster.Restarts, Weight: 1,
	do: reload, Shell: "kill -HUP ${PIDS[HOST]}",
})

// Reload sends the agent SIGHUP, and returns once it has begun to read its configuration again.
func (s Steps) Reload() { s.take(Reload) }

// reloadingLine is what an agent prints at a SIGHUP, at any log level.
const reloadingLine = "Reloading configuration"

func reload(ctx context.Context, c call) error {
	if !c.Running() {
		return fmt.Errorf("the agent %s is stopped or paused", c.Name)
	}
	if err := c.AwaitSignalHandler(ctx); err != nil {
		return err
	}
	f, before := c.fault(), len(c.Log())
	c.record(f)
	defer c.end(f)
	if err := c.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	return cluster.Poll(ctx, "the agent "+c.Name+" to reload", func(context.Context) error {
		if !bytes.Contains(c.Log()[before:], []byte(reloadingLine)) {
			return errors.New("its log does not say so")
		}
		return nil
	})
}
