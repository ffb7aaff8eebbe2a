package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/host"
)

// helpLimit bounds the help for a client that something else still keeps away.
const helpLimit = 10 * time.Second

// HelpReconnect gets a client back in touch after a fault; for a server, every client.
// Left alone, TCP's and Nomad's back-offs take up to ten seconds more.
func (a *Agent) HelpReconnect(ctx context.Context) {
	for _, client := range a.Cluster.Clients {
		if !a.Cluster.helpHeals || client != a && !a.Server || client.Isolated() || !client.Running() {
			continue
		}
		if client == a {
			Redial(ctx, client.Host)
		}
		go client.nudgeUntilReady(ctx)
	}
}

// Redial has a client drop its connections to the servers, which after a partition are in TCP's back-off.
func Redial(ctx context.Context, client host.Host) {
	// A kernel that cannot destroy sockets only makes things slower.
	_, _ = client.Run(ctx, fmt.Sprintf("ss -K dport = :%d", host.RPCPort))
}

func (a *Agent) nudgeUntilReady(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, helpLimit)
	defer cancel()
	_ = Poll(ctx, "the node to be ready", func(ctx context.Context) error {
		nudge(ctx, a.API)
		if node := a.Node(); !node.Ready() && !a.Isolated() {
			return errors.New(node.Status)
		}
		return nil
	})
}
