package fault

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

// What an agent prints at any log level: as it starts, just before it begins to handle signals, and at a SIGHUP.
const startingLine, startedLine, reloadingLine = "Starting Nomad agent", "Nomad agent started", "Reloading configuration"

func reload(ctx context.Context, c call) error {
	if !c.Running() {
		return fmt.Errorf("the agent %s is stopped or paused", c.Name)
	}
	// An agent answers requests a moment before it handles signals, and until then SIGHUP would kill it.
	err := c.awaitLog(ctx, "start", func(log string) bool {
		return strings.LastIndex(log, startedLine) >= strings.LastIndex(log, startingLine)
	})
	if err != nil {
		return err
	}
	f, before := c.fault(), len(c.Log())
	c.record(f)
	defer c.end(f)
	if err := c.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	return c.awaitLog(ctx, "reload", func(log string) bool { return strings.Contains(log[before:], reloadingLine) })
}

func (c call) awaitLog(ctx context.Context, what string, shows func(log string) bool) error {
	return cluster.Poll(ctx, "the agent "+c.Name+" to "+what, func(context.Context) error {
		if !shows(string(c.Log())) {
			return errors.New("its log does not say so")
		}
		return nil
	})
}
