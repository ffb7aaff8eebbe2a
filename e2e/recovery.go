package e2e

import (
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Recovery is about agents that lose a port, their mounts, their data or their disk, and about reloads and snapshots.
var Recovery = Family{Name: "Recovery", Scenarios: []Scenario{
	rpcPortCut, serfPortCut, rebootMounts, reload, fullDisk, clientWiped, followerWiped, serversWiped,
	snapshotRestore, snapshotAfterWipe, aclAfterFailover, purgeDuringPlan,
}}

var rpcPortCut = Scenario{
	Name:  "rpc_port_cut",
	Rule:  "A client that loses only the servers' RPC port is disconnected, and its allocation resumes afterwards.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		resumes(t, c, func(original *Alloc) { cutOff(c, original, OnPort("rpc")).Heal() })
	},
}

var serfPortCut = Scenario{
	Name:  "serf_port_cut",
	Rule:  "A client needs neither the servers' Serf port nor their HTTP port: without them it stays ready, and runs new work.",
	Needs: Needs{Partitions: true},
	Run: func(t *T, c *Cluster) {
		client := c.Client(1)
		c.Partition(client, OnPort("serf"), BothWays())
		c.Partition(client, OnPort("http"), BothWays())
		job := c.Run("service")
		t.Check("runs").Eventually(job.IsDeployed(), job.Runs(1))
		c.Allow(2*c.Heartbeat(), Not(client.Is("ready")))
		t.Check("stays-ready").Holds(client.Is("ready"), job.HasPlaced(1))
	},
}

// #28274
var rebootMounts = Scenario{
	Name:  "reboot_mounts",
	Rule:  "After a reboot has taken a task's mounts away, the task runs again with its host volume, and its secrets folder is in memory again.",
	Needs: Needs{Restarts: true, PatientServers: true, Exec: true, Volumes: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("mounts", RestartAttempts(1))
		job.AwaitDeployed()
		c.Client(1).Reboot()
		if !t.Check("runs-again").Eventually(job.Runs(1), job.HasProcesses(1)) {
			return
		}
		// The invariant task-sees-job checks the volume.
		alloc := job.Live()[0]
		t.Check("secrets-in-memory").Holds(c.Client(1).Prints("tmpfs", "grep "+alloc.ID+"/main/secrets /proc/self/mounts").About(alloc))
	},
}

var reload = Scenario{
	Name:  "reload",
	Rule:  "When every agent reloads its configuration, every task keeps its process.",
	Needs: restarting,
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			for _, agent := range c.Agents() {
				agent.Reload()
			}
		})
	},
}

var fullDisk = Scenario{
	Name:  "full_disk",
	Rule:  "A client's tasks outlive a full disk, and it runs new work once there is room again.",
	Needs: Needs{FullDisks: true},
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			c.Client(1).FillDisk()
			// It may fail here, or not even be stored. Either way the client has to try a write.
			job := c.Run("service", Named("new"))
			c.Await(Not(job.HasPlaced(0)), job.Has(0, "pending"))
			c.Client(1).FreeDisk()
			job.Update(Revision(1))
			t.Check("runs-new-work").Eventually(job.RunsVersion(1, 1))
		})
	},
}

// wipe has some agents all lose their data before any starts again.
func wipe(agents ...*Agent) {
	for _, step := range []func(*Agent){(*Agent).Kill, (*Agent).Wipe, (*Agent).Start} {
		for _, agent := range agents {
			step(agent)
		}
	}
}

var clientWiped = Scenario{
	Name:  "client_wiped",
	Rule:  "A client that has lost its data joins as a new node, and the old node's service is replaced there.",
	Needs: Needs{Restarts: true, Wipes: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("service")
		original, client := job.AwaitDeployed()[0], c.Client(1)
		oldID := client.NodeID
		wipe(client)
		must.NotEq(t.Check("new-node"), oldID, client.NodeID)
		t.Check("replaced").Eventually(client.Is("ready"), original.Is("lost"), job.Runs(1))
	},
}

var followerWiped = Scenario{
	Name:  "follower_wiped",
	Rule:  "A server that has lost its data gets the state and its vote back from the others, and can then stand in for the leader.",
	Needs: Needs{Servers: 3, Restarts: true, Wipes: true, PatientServers: true},
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			follower := c.Follower()
			wipe(follower)
			// The leader looks for a server's new ID once a minute, and autopilot then waits for ten seconds.
			if t.Check("votes-again").Within(90*time.Second, follower.HasVote()) {
				c.Leader().Kill()
			}
		})
	},
}

var serversWiped = Scenario{
	Name:  "servers_wiped",
	Rule:  "Servers that have all lost their data make a new, empty cluster, in which a restarted client runs new work.",
	Needs: Needs{Servers: 3, Restarts: true, Wipes: true, PatientServers: true},
	Run: func(t *T, c *Cluster) {
		old := c.Run("service", Named("old"))
		old.AwaitDeployed()
		c.Client(1).Stop()
		wipe(c.Servers()...)
		c.Leader()
		c.Client(1).Start()
		job := c.Run("service")
		t.Check("runs").Eventually(c.Client(1).Is("ready"), job.IsDeployed(), job.Runs(1))
		t.Check("empty").Holds(old.HasPlaced(0))
	},
}

var snapshotRestore = Scenario{
	Name:  "snapshot_restore",
	Rule:  "A restored snapshot takes back a job that came after it, and leaves the earlier one running and managed.",
	Needs: Needs{Servers: 3, Snapshots: true},
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			c.Settle()
			snapshot := c.SaveSnapshot()
			later := c.Run("service", Named("later"))
			later.AwaitDeployed()
			snapshot.Restore()
			t.Check("taken-back").Holds(later.HasPlaced(0))
		})
	},
}

var snapshotAfterWipe = Scenario{
	Name:  "snapshot_after_wipe",
	Rule:  "A snapshot that is restored on a server that has lost its data brings back the jobs, whose tasks keep their processes.",
	Needs: Needs{Restarts: true, Wipes: true, Snapshots: true, PatientServers: true},
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			c.Settle()
			snapshot := c.SaveSnapshot()
			// A client that met the empty server would rightly stop its tasks.
			c.Client(1).Stop()
			wipe(c.Servers()...)
			snapshot.Restore()
			c.Client(1).Start()
		})
	},
}

var aclAfterFailover = Scenario{
	Name:  "acl_after_failover",
	Rule:  "With ACLs, a new leader takes the same management token, and refuses a request that has a token which it does not know.",
	Needs: Needs{Servers: 3, Restarts: true, PatientServers: true, ACL: true},
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			leaderKilled.inject(c)
			_, _, err := c.API().Jobs().List(nil)
			must.NoError(t.Check("token-works"), err)
			_, _, err = c.API().Jobs().List(&api.QueryOptions{AuthToken: "00000000-0000-0000-0000-000000000001"})
			must.Error(t.Check("stranger-refused"), err)
		})
	},
}

// #27739
var purgeDuringPlan = Scenario{
	Name: "purge_during_plan",
	Rule: "The leader survives the purge of a job whose plan is being applied.",
	// It can leave a state that kills each leader in turn.
	Needs: Needs{Fresh: true},
	Run: func(t *T, c *Cluster) {
		// With nowhere to run, a plan has only a deployment, and no client has a part in the race.
		model := c.Run("service", Datacenters("nowhere"))
		calm := c.Run("service", Datacenters("nowhere"))
		calm.AwaitEvaluated()
		calm.Purge()
		jobs := c.API().Jobs()
		spec, _, err := jobs.Info(model.ID, nil)
		must.NoError(t, err)
		t.Logf("register and purge jobs, each within a few milliseconds")
		// Straight through the API, since our own steps each wait for the history, and the plan would be over by then.
		for round := range 60 {
			spec.ID = new(ShortID())
			_, _, err := jobs.Register(spec, nil)
			if err == nil && round%2 == 0 {
				_, _, err = jobs.Deregister(*spec.ID, false, nil)
			}
			if err == nil {
				_, _, err = jobs.Deregister(*spec.ID, true, nil)
			}
			must.NoError(t, err) // if the leader has crashed, no-panic says so
			// With evaluations queued up, the next would not begin until after its purge.
			last, _, err := jobs.ForceEvaluate(model.ID, nil)
			must.NoError(t, err)
			c.Await(That("the scheduler to be idle", func() (bool, string) {
				eval, _, err := c.API().Evaluations().Info(last, nil)
				must.NoError(t, err)
				return eval.Status != api.EvalStatusPending, "an evaluation that is pending"
			}))
		}
		left, _, err := jobs.List(nil)
		must.NoError(t, err)
		must.Len(t.Check("all-purged"), 1, left)
	},
}
