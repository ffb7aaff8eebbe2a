package fault

import (
	"context"
	"fmt"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Stop ends an agent gracefully.
var Stop = register(Verb{
	Name: "stop", Story: "a client's agent is stopped, and started again", Need: cluster.Restarts, Weight: 1,
	Effects: history.Effects{AgentDown: true, ShutsDown: true}, Undo: Start, Shell: "kill -INT ${PIDS[HOST]}; wait ${PIDS[HOST]}",
	do: func(ctx context.Context, c call) error { return c.endAgent(ctx, syscall.SIGINT) },
})

// Stop ends the agent gracefully. Its tasks run on.
func (s Steps) Stop() { s.take(Stop) }

// Kill ends an agent at once.
var Kill = register(Verb{
	Name: "kill", Story: "a client's agent is killed, and started again", Need: cluster.Restarts, Weight: 1,
	Effects: history.Effects{AgentDown: true}, Undo: Start, Shell: "kill -KILL ${PIDS[HOST]}; wait ${PIDS[HOST]}",
	do: func(ctx context.Context, c call) error { return c.endAgent(ctx, syscall.SIGKILL) },
})

// Kill ends the agent at once. Its tasks run on.
func (s Steps) Kill() { s.take(Kill) }

func agentDown(e history.Effects) bool { return e.AgentDown }

func (c call) endAgent(ctx context.Context, signal syscall.Signal) error {
	if !c.Joined() || c.Under(agentDown) {
		return fmt.Errorf("the agent %s is not running", c.Name)
	}
	c.replaceOutage()
	return c.End(ctx, signal)
}

// replaceOutage records the fault, and then ends any other that stops the agent, so that no moment shows it running.
func (c call) replaceOutage() {
	earlier := c.inForce(history.Effects.StopsAgent)
	c.record(c.fault())
	c.end(earlier...)
}
