package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Wipe removes the data folder of an agent that is down. Its tasks run on, with nobody to manage them.
var Wipe = register(Verb{
	Name: "wipe", Story: "a client's agent loses its data, and comes back as a new node", Need: cluster.Wipes, Weight: 3,
	Effects: dataLoss, After: Kill, do: wipe, Shell: "unmount_tasks HOST; rm -rf $ROOT/HOST/data/*",
})

// Wipe removes the data folder of an agent that was stopped or killed. After Start, a client is a new node.
func (s Steps) Wipe() { s.take(Wipe) }

// dataLoss lasts until the agent has its place in the cluster again.
var dataLoss = history.Effects{DataGone: true}

func dataGone(e history.Effects) bool { return e.DataGone }

func wipe(ctx context.Context, c call) error {
	if !c.Under(agentDown) {
		return fmt.Errorf("the agent %s is running: stop or kill it first", c.Name)
	}
	// First, or rm would also empty the host volumes that tasks have mounted.
	if err := c.UnmountTasks(ctx); err != nil {
		return err
	}
	// A task that runs on can log to a new file meanwhile. The folder itself stays if it is a disk of its own.
	err := cluster.Poll(ctx, "the data folder to be empty", func(ctx context.Context) error {
		_, err := c.Host.Run(ctx, `[ ! -e "$DATA_DIR" ] || { find "$DATA_DIR" -xdev -mindepth 1 -delete && { rmdir "$DATA_DIR" || true; }; }`, "DATA_DIR="+c.DataDir)
		return err
	})
	if err == nil {
		err = c.noteLostData(ctx)
	}
	if err == nil && !c.Under(dataGone) {
		return fmt.Errorf("the agent %s had no data in %s", c.Name, c.DataDir)
	}
	return err
}

// noteLostData records the fault if the agent's data is gone, be it by a wipe or by a user's own command on the host.
func (c call) noteLostData(ctx context.Context) error {
	lost, err := c.LostData(ctx)
	if lost {
		c.record(history.Fault{ID: c.Cluster.NewFaultID(), Kind: "wipe", Host: c.Name, Effects: dataLoss})
	}
	return err
}

// beforeStart has the history know of lost data. It reports whether no server holds any state, so that they will make a new cluster.
func (c call) beforeStart(ctx context.Context) (newCluster bool, err error) {
	if !c.Server {
		return false, c.noteLostData(ctx)
	}
	newCluster = true
	for _, server := range c.Cluster.Servers {
		if server.Under(agentDown) {
			if err := (call{Agent: server}).noteLostData(ctx); err != nil {
				return false, err
			}
		}
		newCluster = newCluster && server.Under(dataGone) && !server.MayHoldState(ctx)
	}
	// Only for the first of them to start.
	if newCluster && history.Ask(c.Cluster.Journal, func(l *history.Log) bool {
		return slices.ContainsFunc(l.Servers(), func(server string) bool { return l.LastWipe(server, history.Forever) > l.ReplacedAt })
	}) {
		c.Cluster.Recorder.Wiped()
	}
	return newCluster, nil
}

// formCluster waits for wiped servers to make a new cluster, which they do only once all of them run.
func (c call) formCluster(ctx context.Context) error {
	servers := c.Cluster.Servers
	if slices.ContainsFunc(servers, func(a *cluster.Agent) bool { return a.Under(agentDown) }) {
		return nil
	}
	for _, server := range servers {
		c.end(call{Agent: server}.inForce(dataGone)...)
	}
	if !c.reachesLeader() {
		return nil
	}
	return c.Cluster.AwaitServers(ctx)
}

// registerTimeout is how long a step waits for a wiped client. Whether Nomad took too long is for the invariants to say.
const registerTimeout = 30 * time.Second

// afterWipedStart ends the fault once the agent has its place in the cluster again.
func (c call) afterWipedStart(ctx context.Context) {
	if c.Server {
		// It does not count towards a quorum until it has a vote, which can take over a minute. The steps go on meanwhile.
		go func() {
			if cluster.PollFor(ctx, time.Hour, "a vote", c.HasVote) == nil {
				c.end(c.inForce(dataGone)...)
			}
		}()
		return
	}
	if c.end(c.inForce(dataGone)...); c.reachesLeader() {
		_ = cluster.PollFor(ctx, registerTimeout, "a new node", func(context.Context) error {
			if !c.Node().Ready() {
				return errors.New("there is none")
			}
			return nil
		})
	}
}
