package fault

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Pause freezes an agent, as a long stall would.
var Pause = register(Verb{
	Name: "pause", Story: "a client's agent freezes, and goes on", Need: cluster.Restarts, Weight: 1,
	Effects: history.Effects{AgentFrozen: true}, Undo: Resume, do: pause, Shell: "kill -STOP ${PIDS[HOST]}",
})

// Pause freezes the agent. Its tasks run on.
func (s Steps) Pause() { s.take(Pause) }

// Resume undoes Pause.
var Resume = register(Verb{Name: "resume", Need: cluster.Restarts, do: resume, Shell: "kill -CONT ${PIDS[HOST]}"})

// Resume undoes Pause.
func (s Steps) Resume() { s.take(Resume) }

func pause(ctx context.Context, c call) error {
	if !c.Running() {
		return fmt.Errorf("the agent %s is stopped or paused", c.Name)
	}
	c.record(c.fault())
	if err := c.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return cluster.Poll(ctx, "the agent "+c.Name+" to fall silent", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if c.Ping(ctx) == nil {
			return errors.New("it still answers")
		}
		return nil
	})
}

func resume(ctx context.Context, c call) error {
	paused := c.inForce(func(e history.Effects) bool { return e.AgentFrozen })
	if len(paused) == 0 {
		return fmt.Errorf("the agent %s is not paused", c.Name)
	}
	if err := c.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	if err := cluster.Poll(ctx, "the agent "+c.Name+" to answer", c.Ping); err != nil {
		return err
	}
	c.end(paused...)
	c.HelpReconnect(ctx)
	return nil
}
