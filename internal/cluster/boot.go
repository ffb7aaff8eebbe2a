package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

const (
	// bootTimeout bounds each stage of a start. It is long because a busy
	// machine is slow; an agent that exits is noticed at once.
	bootTimeout  = 90 * time.Second
	pollInterval = 50 * time.Millisecond
)

// Boot starts the recorder and the agents that do not run yet, and returns once every node is ready.
// ctx lasts as long as the cluster does.
func (c *Cluster) Boot(ctx context.Context) error {
	if err := Each(c.Servers, func(a *Agent) error { return a.launch(ctx) }); err != nil {
		return err
	}
	if err := Poll(ctx, "a leader", c.serversReady); err != nil {
		return err
	}

	var servers []*api.Client
	for _, a := range c.Servers {
		servers = append(servers, a.API)
	}
	hosts := map[string]recorder.ProcessLister{}
	for _, a := range c.Clients {
		if a.Host != nil {
			hosts[a.Name] = a.Host
		}
	}
	var err error
	if c.Recorder, err = recorder.Start(ctx, c.Journal, c.scope, servers, hosts); err != nil {
		return err
	}

	if err := join(ctx, c.Clients[:len(c.Clients)-c.late]); err != nil {
		return err
	}
	go c.watch(ctx, c.Journal.Now())
	return nil
}

// Join starts a client that Boot left out.
func (a *Agent) Join(ctx context.Context) error {
	if a.current() != nil {
		return fmt.Errorf("%s has already joined", a.Name)
	}
	return join(ctx, []*Agent{a})
}

func join(ctx context.Context, clients []*Agent) error {
	if err := Each(clients, func(a *Agent) error { return a.launch(ctx) }); err != nil {
		return err
	}
	return Poll(ctx, "the clients to be ready", func(ctx context.Context) error {
		return Each(clients, func(a *Agent) error { return a.nodeReady(ctx) })
	})
}

func (c *Cluster) serversReady(ctx context.Context) error {
	leader, err := c.Leader(ctx)
	if err != nil || c.scope.Shared() || !leader.Binary().Version.Has(release.Keyring) {
		return err
	}
	// A client that registers before there is a key stalls for 20 s.
	var keys []struct{}
	if err := leader.query(ctx, "/v1/operator/keyring/keys", &keys); err != nil {
		return err
	}
	if len(keys) == 0 {
		return errors.New("the keyring is empty")
	}
	return nil
}

func (a *Agent) nodeReady(ctx context.Context) error {
	var node *history.Node
	a.cluster.Journal.View(func(l *history.Log) {
		for _, series := range l.Nodes.All {
			if series.Last().Name == a.Name {
				node = series.Last()
			}
		}
	})
	if node != nil && node.Ready() {
		a.NodeID = node.ID
		return nil
	}
	nudge(ctx, a.API)
	if node == nil {
		return fmt.Errorf("%s has not registered", a.Name)
	}
	return fmt.Errorf("%s is %s", a.Name, node.Status)
}

// ErrUnsteady says that the machine, and not a fault of ours, kept a client from the servers.
var ErrUnsteady = errors.New("the machine is too busy or the agent hangs")

// watch aborts the run when the history has a gap, or a node goes down with no fault to explain it.
func (c *Cluster) watch(ctx context.Context, booted history.Time) {
	// A client can still be in TCP's back-off this long after a heal.
	aftermath := c.heartbeats.Longest() + 15*time.Second
	for {
		var err error
		changed := c.Journal.View(func(l *history.Log) {
			err = l.Gap
			for _, series := range l.Nodes.All {
				node := series.Last()
				if node.Status != api.NodeStatusDown && node.Status != api.NodeStatusDisconnected {
					continue
				}
				missed := series.Since(l.End, func(n *history.Node) bool { return !n.Ready() })
				readySince := series.Since(missed-1, (*history.Node).Ready)
				// A returning client's registration can race its heartbeat, and put the old status back for a moment.
				if missed-readySince < cmp.Or(c.heartbeats.Grace, time.Second) {
					readySince = 0
				}
				explained := slices.ContainsFunc(l.Faults, func(o *history.Outage) bool {
					return o.To > max(readySince, missed-aftermath) && l.Affects(o, node.Name)
				})
				if missed > booted && series.At(l.End) != nil && !explained {
					err = fmt.Errorf("%s missed its heartbeat with no fault injected: %w", node.Name, ErrUnsteady)
				}
			}
		})
		if err != nil {
			c.abort(err)
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// Poll tries until there is no error, and otherwise says what stood in the way last.
func Poll(ctx context.Context, what string, try func(context.Context) error) error {
	return PollFor(ctx, bootTimeout, what, try)
}

// PollFor is Poll with a time-out of the caller's.
func PollFor(ctx context.Context, timeout time.Duration, what string, try func(context.Context) error) error {
	attempts, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for {
		err := try(attempts)
		if err == nil {
			return nil
		}
		if last == nil || attempts.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pollInterval):
		case <-attempts.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("waited %s for %s: %w", timeout, what, last)
		}
	}
}

// AwaitLeader returns the leader, once the servers that are free of faults have one.
func (c *Cluster) AwaitLeader(ctx context.Context) (leader *Agent, err error) {
	err = Poll(ctx, "a leader", func(ctx context.Context) (err error) {
		leader, err = c.Leader(ctx)
		return err
	})
	return leader, err
}

// awaitRejoined waits until a server follows the leader, or a client's node is ready and shows its version.
func (a *Agent) awaitRejoined(ctx context.Context) error {
	if a.Server {
		_, err := a.cluster.AwaitLeader(ctx)
		return err
	}
	return Poll(ctx, a.Name+" to register again", func(context.Context) error {
		node := history.Ask(a.cluster.Journal, func(l *history.Log) *history.Node { return l.Nodes.Get(a.NodeID).Last() })
		if version := release.Version(node.Attributes["nomad.version"]); !node.Ready() || version.Compare(a.Binary().Version) != 0 {
			return fmt.Errorf("it is %s, on %s", node.Status, version)
		}
		return nil
	})
}
