package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// Heartbeats sets how soon the servers miss a client. The zero value is Nomad's own.
type Heartbeats struct{ TTL, Grace time.Duration }

var (
	// Short detects a partition in about two seconds. Most of that is grace, a busy client's only slack.
	Short = Heartbeats{TTL: 300 * time.Millisecond, Grace: 1200 * time.Millisecond}
	// Long never misses a client, for scenarios in which none is meant to go down.
	Long = Heartbeats{TTL: time.Second, Grace: history.LongHeartbeat}
	// Stock is Nomad's defaults.
	Stock = Heartbeats{}
)

// StockTimer is Nomad's default for both the TTL and the grace.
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
	ctx, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	if _, err := a.Cluster.AwaitLeader(ctx); err != nil {
		return
	}
	led := time.Now()
	// A time-out here only delays the detection of the next fault.
	_ = Poll(ctx, "a heartbeat", func(ctx context.Context) error { return PromptHeartbeat(ctx, a.API, led) })
}

// SeemsReadyButSilent reports whether a client that is ready and under no fault is failing to send heartbeats.
func (a *Agent) SeemsReadyButSilent(ctx context.Context) bool {
	if node := a.Node(); !a.Running() || a.Isolated() || node == nil || !node.Ready() {
		return false
	}
	return errors.Is(heartbeatSince(ctx, a.API, time.Now().Add(-a.Cluster.heartbeats.Longest())), errNoHeartbeat)
}

// ReconnectLag is the extra time that a client may need to find the servers after a fault. Its back-off grows with the
// heartbeat interval, which is long with stock timers, and may be long on a shared cluster.
func (c *Cluster) ReconnectLag() time.Duration {
	if longest := c.heartbeats.Longest(); !c.helpHeals || c.scope.Shared() && longest < history.LongHeartbeat {
		return 2 * min(longest, 30*time.Second)
	}
	return 0
}

var errNoHeartbeat = errors.New("it has sent no heartbeat")

// PromptHeartbeat triggers a client's heartbeat, and returns an error unless one has succeeded since the given time.
func PromptHeartbeat(ctx context.Context, client *api.Client, since time.Time) error {
	triggerHeartbeat(ctx, client)
	return heartbeatSince(ctx, client, since)
}

func heartbeatSince(ctx context.Context, client *api.Client, moment time.Time) error {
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
	// The duration does not depend on the host's clock. An agent that has just started has no TTL yet.
	if ago, err := time.ParseDuration(self.Stats.Client.LastHeartbeat); err != nil || ago > elapsed || self.Stats.Client.HeartbeatTTL == "0s" {
		return errNoHeartbeat
	}
	return nil
}

// reconnectTimeout bounds the wait for a client that another fault still keeps from the servers.
const reconnectTimeout = 10 * time.Second

// HelpReconnect makes a client reconnect after a fault; for a server, every client. Otherwise the back-offs of TCP and
// Nomad add up to ten seconds.
func (a *Agent) HelpReconnect(ctx context.Context) {
	if !a.Server && a.takesHelp() {
		Redial(ctx, a.Host)
	}
	a.PromptClients(ctx)
}

// PromptClients is HelpReconnect for an agent that has just started. Its connections are new, and to reset one would fail
// the tasks whose services it is registering.
func (a *Agent) PromptClients(ctx context.Context) {
	for _, client := range a.Cluster.Clients {
		if (client == a || a.Server) && client.takesHelp() {
			go client.heartbeatUntilReady(ctx)
		}
	}
}

func (a *Agent) takesHelp() bool { return a.Cluster.helpHeals && !a.Isolated() && a.Running() }

// Redial has a client drop its connections to the servers, which after a partition are in TCP's back-off.
func Redial(ctx context.Context, client host.Host) {
	// A kernel that cannot destroy sockets only makes the reconnect slower.
	_, _ = client.Run(ctx, fmt.Sprintf("ss -K dport = :%d", host.RPCPort))
}

func (a *Agent) heartbeatUntilReady(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	_ = Poll(ctx, "the node to be ready", func(ctx context.Context) error {
		triggerHeartbeat(ctx, a.API)
		if node := a.Node(); !node.Ready() && !a.Isolated() {
			return errors.New(node.Status)
		}
		return nil
	})
}
