package e2e

import (
	"time"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Failover is about agents that die, and leaders that are lost.
var Failover = Family{Name: "Failover", Scenarios: []Scenario{
	midDeployment(leaderKilled), midDeployment(leaderCutOff), midDrain(leaderKilled), midDrain(leaderCutOff),
	midReconnect(leaderKilled), midReconnect(leaderCutOff), serverRestart, clientRestart, clientKilled, clientReboot,
}}

// leaderLoss is a way for a cluster to lose its leader. inject returns once there is another.
type leaderLoss struct {
	name, description string
	inject            func(*Cluster)
}

var leaderKilled = leaderLoss{"leader_killed", "the leader is killed", func(c *Cluster) {
	c.Leader().Kill()
	c.Leader()
}}

var leaderCutOff = leaderLoss{"leader_cut_off", "the leader is cut off until it has a successor", func(c *Cluster) {
	cut := c.Partition(c.Leader(), BothWays())
	c.Leader()
	cut.Heal()
	c.Leader()
}}

var threeServers = Needs{Servers: 3, Clients: 2, Partitions: true, Restarts: true, PatientServers: true}

func midDeployment(loss leaderLoss) Scenario {
	return Scenario{
		Name:  loss.name + "_in_deployment",
		Rule:  "A deployment completes, replacing each allocation once, when " + loss.description + " in the middle of it.",
		Needs: threeServers,
		Run: func(t *T, c *Cluster) {
			job := c.Run("service", Count(2))
			job.AwaitDeployed()
			job.Update(Revision(1), HealthyAfter(time.Second))
			job.AwaitEvaluated()
			loss.inject(c)
			t.Check("completes").Eventually(job.IsDeployed(), job.RunsVersion(1, 2))
			t.Check("no-extra-allocation").Holds(job.HasPlaced(4))
		},
	}
}

func midDrain(loss leaderLoss) Scenario {
	return Scenario{
		Name:  loss.name + "_in_drain",
		Rule:  "A drain completes, moving each allocation once, when " + loss.description + " in the middle of it.",
		Needs: threeServers,
		Run: func(t *T, c *Cluster) {
			job, _ := deployOnFirst(c, Count(2), Migrating(1, time.Second))
			c.Client(1).Drain()
			c.Await(Not(job.RunsOn(c.Client(1), c.Client(1))), job.Runs(2))
			loss.inject(c)
			t.Check("completes").Eventually(c.Client(1).IsDrained(), job.RunsOn(c.Client(2), c.Client(2)))
			t.Check("no-extra-allocation").Holds(job.HasPlaced(4))
		},
	}
}

func midReconnect(loss leaderLoss) Scenario {
	return Scenario{
		Name:  loss.name + "_in_reconnect",
		Rule:  "An unknown allocation resumes when " + loss.description + " while its client is away.",
		Needs: Needs{Servers: 3, Clients: 2, Partitions: true, Restarts: true, Features: []Feature{Disconnects}},
		Run: func(t *T, c *Cluster) {
			resumes(t, c, func(original *Alloc) {
				cut := cutOff(c, original)
				loss.inject(c)
				cut.Heal()
			})
		},
	}
}

// survives checks that tasks keep their processes through a restart, and can be managed afterwards.
func survives(t *T, c *Cluster, restart func()) {
	service, system := c.Run("service"), c.Run("system")
	allocs := append(service.AwaitDeployed(), system.AwaitRunning(c.Clients())...)
	restart()
	c.Settle()
	t.Check("same-process").Holds(Each(allocs, (*Alloc).Undisturbed)...)
	service.Stop()
	t.Check("still-managed").Eventually(allocs[0].Is("stop/complete"), allocs[0].HasNoProcess())
}

// Long heartbeats keep a slow restart from turning into a lost node, which these scenarios do not test.
var restarting = Needs{Restarts: true, PatientServers: true}

var serverRestart = Scenario{
	Name:  "server_restart",
	Rule:  "When every server is killed and started again, the cluster knows its jobs and every task keeps its process.",
	Needs: restarting,
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			for _, act := range []func(*Agent){(*Agent).Kill, (*Agent).Start} {
				for _, server := range c.Servers() {
					act(server)
				}
			}
		})
	},
}

var clientRestart = Scenario{
	Name:  "client_restart",
	Rule:  "When a client's agent is stopped and started again, its tasks keep their processes.",
	Needs: restarting,
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			c.Client(1).Stop()
			c.Client(1).Start()
		})
	},
}

var clientKilled = Scenario{
	Name:  "client_killed",
	Rule:  "When a client's agent is killed and started again, its tasks keep their processes.",
	Needs: restarting,
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			c.Client(1).Kill()
			c.Client(1).Start()
		})
	},
}

var clientReboot = Scenario{
	Name:  "client_reboot",
	Rule:  "After a client's host has lost all its processes, its service runs again, once.",
	Needs: restarting,
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", DynamicPort())
		job.AwaitDeployed()
		c.Client(1).Reboot()
		t.Check("runs-again").Eventually(job.Runs(1), job.HasProcesses(1))
	},
}
