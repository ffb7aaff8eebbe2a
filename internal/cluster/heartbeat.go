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
	Long = Heartbeats{TTL: time.Second, Grace: history.Patient}
	// Stock is Nomad's own.
	Stock = Heartbeats{}
)

// StockTimer is both the TTL and the grace where Nomad is left alone.
const StockTimer = 10 * time.Second

// Longest is the most time that a silent client goes unnoticed: the servers hand out up to twice the TTL.
func (h Heartbeats) Longest() time.Duration {
	return 2*cmp.Or(h.TTL, StockTimer) + cmp.Or(h.Grace, StockTimer)
}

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
