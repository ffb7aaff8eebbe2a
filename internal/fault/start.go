package fault

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Start starts an agent that is down.
var Start = register(Verb{
	Name: "start", Need: cluster.Restarts, Syntax: "[RELEASE]", do: start, Shell: "start HOST",
	Parse: func(words []string) (Options, bool) { return Options{Release: words[0]}, len(words) == 1 },
})

// Start starts an agent that was stopped or killed.
func (s Steps) Start() { s.take(Start) }

// Upgrade restarts an agent on another binary. It is not in the table, since only a cluster that began on an older release has a use for it.
var Upgrade = &Verb{Name: "upgrade", Need: cluster.Restarts, do: func(ctx context.Context, c call) error {
	err := Stop.Apply(ctx, c.Agent, Options{})
	if err == nil {
		err = start(ctx, c)
	}
	if err == nil {
		_, err = c.Cluster.AwaitLeader(ctx)
	}
	return err
}}

func start(ctx context.Context, c call) error {
	if !c.Joined() {
		return fmt.Errorf("%s has not joined yet", c.Name)
	} else if !c.Under(agentDown) {
		return fmt.Errorf("the agent %s is already running", c.Name)
	}
	newCluster, err := c.beforeStart(ctx)
	if err != nil {
		return err
	}
	before := c.Binary()
	if err := c.Launch(ctx, cmp.Or(c.options.Binary, before)); err != nil {
		return err
	}
	c.end(c.inForce(agentDown)...)
	if c.PromptClients(ctx); newCluster {
		return c.formCluster(ctx)
	} else if c.Under(dataGone) {
		c.afterWipedStart(ctx)
	}
	if c.Server || c.Binary().Version == before.Version || !c.reachesLeader() {
		return nil
	}
	// Until it registers again, the servers take the node for one of the release that it had.
	return cluster.Poll(ctx, c.Name+" to register again", func(context.Context) error {
		node := c.Node()
		if version := release.Version(node.Attributes["nomad.version"]); !node.Ready() || version.Compare(c.Binary().Version) != 0 {
			return fmt.Errorf("it is %s, on %s", node.Status, version)
		}
		return nil
	})
}

// reachesLeader reports whether no fault in force can keep the agent from the leader.
func (c call) reachesLeader() bool {
	return history.Ask(c.Cluster.Journal, func(l *history.Log) bool {
		return !slices.ContainsFunc(l.OpenFaults(), func(f *history.FaultSpan) bool { return l.Affects(f, c.Name) })
	})
}
