package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Heartbeats sets how soon the servers miss a client. The zero value is Nomad's own.
type Heartbeats struct{ TTL, Grace time.Duration }

var (
	// Short has a cut noticed in about two seconds. Most of it is grace, which
	// is all the slack that a client on a busy machine gets.
	Short = Heartbeats{TTL: 300 * time.Millisecond, Grace: 1200 * time.Millisecond}
	// Long never misses a client, for scenarios in which none is meant to go down.
	Long = Heartbeats{TTL: time.Second, Grace: history.LongHeartbeat}
	// Stock is Nomad's own.
	Stock = Heartbeats{}
)

// StockTimer is both the TTL and the grace where Nomad is left alone.
const StockTimer = 10 * time.Second

// Longest is the most time that a silent client goes unnoticed: the servers hand out up to twice the TTL.
func (h Heartbeats) Longest() time.Duration {
	return 2*cmp.Or(h.TTL, StockTimer) + cmp.Or(h.Grace, StockTimer)
}

// AwaitHeartbeat waits a while for a client's heartbeat, if the leader may have changed. A new leader gives each node
// five minutes until its first heartbeat, so without this the next fault would not be noticed in seconds.
func (a *Agent) AwaitHeartbeat(ctx context.Context) {
	if !a.Cluster.helpHeals || a.Server || a.Isolated() || !a.Cluster.LeaderMayHaveChanged() || !a.Cluster.HasQuorum() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, helpLimit)
	defer cancel()
	if _, err := a.Cluster.AwaitLeader(ctx); err != nil {
		return
	}
	led := time.Now()
	// Only a help: what follows is right either way.
	_ = Poll(ctx, "a heartbeat", func(ctx context.Context) error { return PromptHeartbeat(ctx, a.API, led) })
}

// SeemsReadyButSilent says whether the servers take a client for ready that is under no fault, and yet is not getting its heartbeats through.
func (a *Agent) SeemsReadyButSilent(ctx context.Context) bool {
	if node := a.Node(); !a.Running() || a.Isolated() || node == nil || !node.Ready() {
		return false
	}
	return errors.Is(heardSince(ctx, a.API, time.Now().Add(-a.Cluster.heartbeats.Longest())), errNoHeartbeat)
}

// ReconnectLag is how much longer than usual a client may take to find the servers after a fault.
// Its back-off grows with the heartbeat, which is long with stock timers and can be on a cluster that is not ours.
func (c *Cluster) ReconnectLag() time.Duration {
	if longest := c.heartbeats.Longest(); !c.helpHeals || c.scope.Shared() && longest < history.LongHeartbeat {
		return 2 * min(longest, 30*time.Second)
	}
	return 0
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
