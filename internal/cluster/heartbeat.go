package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// AwaitHeartbeat gives a client a while to be heard from by the present leader. A new leader
// allows five minutes for that, whatever the heartbeats are, and would not miss the client before.
func (a *Agent) AwaitHeartbeat(ctx context.Context) {
	if !a.cluster.helpHeals || a.Server || a.Faulty() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, helpLimit)
	defer cancel()
	if _, err := a.cluster.AwaitLeader(ctx); err != nil {
		return
	}
	led := time.Now()
	// Only a help: what follows is right either way.
	_ = Poll(ctx, "a heartbeat", func(ctx context.Context) error { return PromptHeartbeat(ctx, a.API, led) })
}

// SeemsReadyButSilent says whether the servers take a client for ready that is under no fault, and yet is not getting its heartbeats through.
func (a *Agent) SeemsReadyButSilent(ctx context.Context) bool {
	node := history.Ask(a.cluster.Journal, func(l *history.Log) *history.Node { return l.NodeNamed(a.Name) })
	if !a.Running() || a.Faulty() || node == nil || !node.Ready() {
		return false
	}
	return errors.Is(heardSince(ctx, a.API, time.Now().Add(-a.cluster.heartbeats.Longest())), errNoHeartbeat)
}

var errNoHeartbeat = errors.New("it has sent no heartbeat")

// PromptHeartbeat has a client's agent send one, and returns an error unless one has got through since a moment.
func PromptHeartbeat(ctx context.Context, client *api.Client, since time.Time) error {
	nudge(ctx, client)
	return heardSince(ctx, client, since)
}

func heardSince(ctx context.Context, client *api.Client, moment time.Time) error {
	var self struct {
		Stats struct {
			Client struct {
				LastHeartbeat string `json:"last_heartbeat"`
				HeartbeatTTL  string `json:"heartbeat_ttl"`
			}
		}
	}
	elapsed := time.Since(moment)
	if err := query(ctx, client, "/v1/agent/self", &self); err != nil {
		return err
	}
	// A duration, unlike a time, does not depend on the host's clock. An agent that has just started has no TTL.
	if ago, err := time.ParseDuration(self.Stats.Client.LastHeartbeat); err != nil || ago > elapsed || self.Stats.Client.HeartbeatTTL == "0s" {
		return errNoHeartbeat
	}
	return nil
}
