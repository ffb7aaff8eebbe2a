package fault

import (
	"context"
	"fmt"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Reboot is a power cut, and a start. The files stay, in the data folder and elsewhere.
var Reboot = register(Verb{
	Name: "reboot", Story: "a client's host goes down with its tasks, and comes back", Need: cluster.Restarts, Weight: 1.5,
	Effects: history.Effects{AgentDown: true, TasksGone: true}, Undo: Start, UndoAtOnce: true, do: powerOff,
	Shell: "kill -KILL $(ip netns pids HOST); sleep 1; unmount_tasks HOST; start HOST",
})

// Reboot kills the agent and all its tasks, removes the tasks' mounts, and starts the agent again.
func (s Steps) Reboot() { s.take(Reboot) }

func powerOff(ctx context.Context, c call) error {
	if c.Under(agentDown) {
		c.replaceOutage()
	} else if err := c.endAgent(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	err := cluster.Poll(ctx, "the tasks on "+c.Name+" to end", func(ctx context.Context) error {
		if err := c.Host.KillTasks(ctx); err != nil {
			return err
		}
		left, err := c.Host.Processes()
		if len(left) > 0 {
			return fmt.Errorf("the process %d still runs", left[0].PID)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := c.UnmountTasks(ctx); err != nil {
		return err
	}
	return c.CutRuntimesPower(ctx)
}
