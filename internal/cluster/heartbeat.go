package cluster

import (
	"context"
	"errors"
	"time"
)

// AwaitHeartbeat gives a client a while to be heard from by the present leader. A new leader
// allows five minutes for that, whatever the heartbeats are, and would not miss the client before.
func (a *Agent) AwaitHeartbeat(ctx context.Context) {
	if !a.cluster.spec.HelpHeals || a.Server || a.Faulty() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, helpLimit)
	defer cancel()
	if _, err := a.cluster.AwaitLeader(ctx); err != nil {
		return
	}
	led := time.Now()
	// Only a help: what follows is right either way.
	_ = poll(ctx, "a heartbeat", func(ctx context.Context) error {
		a.nudge(ctx)
		var self struct {
			Stats struct {
				Client struct {
					LastHeartbeat string `json:"last_heartbeat"`
				}
			}
		}
		sinceLed := time.Since(led)
		if err := a.query(ctx, "/v1/agent/self", &self); err != nil {
			return err
		}
		if ago, err := time.ParseDuration(self.Stats.Client.LastHeartbeat); err != nil || ago > sinceLed {
			return errors.New("there has been none")
		}
		return nil
	})
}
