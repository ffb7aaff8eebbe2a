package cluster

import (
	"context"
	"syscall"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// PowerOff is the first half of Reboot, for one that takes its time. Start is the second.
func (a *Agent) PowerOff(ctx context.Context) error {
	if err := a.end(ctx, history.Reboot, syscall.SIGKILL); err != nil {
		return err
	}
	return a.Host.KillTasks(ctx)
}
