package e2e

import (
	"time"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Upgrade is about clusters that come from an older release.
var Upgrade = Family{Name: "Upgrade", Scenarios: []Scenario{rollingUpgrade, systemOldClients, serviceOldClients}}

var rollingUpgrade = Scenario{
	Name:  "rolling_upgrade",
	Rule:  "When the servers are upgraded one at a time and then the clients, every task keeps its process.",
	Needs: Needs{Servers: 3, Clients: 2, OldServers: true, OldClients: true, Restarts: true, PatientServers: true},
	Run: func(t *T, c *Cluster) {
		survives(t, c, func() {
			for _, agent := range c.Agents() {
				agent.Upgrade()
			}
		})
	},
}

// #27382, #27605
var systemOldClients = Scenario{
	Name:  "system_old_clients",
	Rule:  "A system job's update finishes when the servers are upgraded and the clients are not yet.",
	Needs: Needs{Clients: 2, OldClients: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("system", Staggered(1, time.Second, 100*time.Millisecond))
		job.AwaitRunning(2)
		job.Update(Revision(1))
		// Not every release makes a deployment.
		t.Check("update-finishes").Eventually(job.RunsVersion(1, 2), Not(job.DeploymentIs(1, "running")), Not(job.DeploymentIs(1, "failed")))
	},
}

var serviceOldClients = Scenario{
	Name:  "service_old_clients",
	Rule:  "A service can be updated and drained when the servers are upgraded and the clients are not yet.",
	Needs: Needs{Clients: 2, OldClients: true, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job, _ := deployOnFirst(c, Prefer(c.Client(1), 100))
		job.Update(Revision(1))
		t.Check("update-finishes").Eventually(job.IsDeployed(), job.RunsVersion(1, 1))
		c.Client(1).Drain()
		t.Check("drain-finishes").Eventually(c.Client(1).IsDrained(), job.RunsOn(c.Client(2)))
	},
}
