package e2e

import (
	"time"

	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

var Overlap = Family{Name: "Overlap", Scenarios: []Scenario{staticPort}}
var Reconnect = Family{Name: "Reconnect", Scenarios: []Scenario{pinnedJob}}
var Drain = Family{Name: "Drain", Scenarios: []Scenario{disconnectedNode, disconnectedNodeMigrateFlag}}
var VolumeMount = Family{Name: "VolumeMount", Scenarios: []Scenario{addAndRevert}}
var SystemDC = Family{Name: "SystemDC", Scenarios: []Scenario{removeDatacenter}}

var staticPort = Scenario{
	Name: "static_port", Core: true,
	Rule: "A static port is free only once its allocation has ended on the client, not once it is told to stop.",
	Run: func(t *T, c *Cluster) {
		holder := c.Run("service", Named("holder"), StaticPort(7234), Lingers())
		first := holder.AwaitRunning(1)[0]
		holder.Stop()
		first.Await("stop/running")

		taker := c.Run("service", Named("taker"), StaticPort(7234))
		taker.AwaitEvaluated()
		blocked := t.Check("blocked-while-held").Holds(taker.IsBlocked(), taker.HasPlaced(0))
		c.Settle()

		first.Exit(0)
		first.Await("complete")
		if blocked && !t.Check("runs-once-free").Eventually(taker.Runs(1)) {
			return
		}
		t.Check("never-together").Eventually(taker.Allocs()[0].StartedAfter(first))
	},
}

var pinnedJob = Scenario{
	Name: "pinned_job", Core: true,
	Rule:  "When a client reconnects in time, its allocation resumes and no other is created.",
	Needs: Needs{Clients: 2, Partitions: true, Features: []Feature{Disconnects}},
	Run: func(t *T, c *Cluster) {
		node := c.Client(2)
		job := c.Run("service", PinTo(node), DynamicPort(), LostAfter(2*time.Minute))
		original := job.AwaitDeployed()[0]

		cut := c.Partition(node)
		original.Await("unknown")
		cut.Heal()
		c.Settle()

		t.Check("no-extra-allocation").Holds(job.HasPlaced(1))
		t.Check("same-process").Holds(original.Undisturbed())
		must.Eq(t.Check("same-process"), 1, original.TaskStarts())
	},
}

// drainWhileUnknown drains a node whose allocation of a spread job is unknown.
func drainWhileUnknown(c *Cluster) (*Job, *Alloc) {
	job := c.Run("service", Count(2), Spread(100), LostAfter(2*time.Minute), RescheduleAfter(time.Hour))
	job.AwaitDeployed()
	away := job.On(c.Client(2))
	c.Partition(c.Client(2))
	away.Await("unknown")
	c.Client(2).Drain()
	c.Settle()
	return job, away
}

var disconnectedNode = Scenario{
	Name: "disconnected_node", Core: true,
	Rule:  "An unknown allocation on a drained node does not count towards the deployment of a job that is purged and run again.",
	Needs: Needs{Clients: 2, Partitions: true, Features: []Feature{Disconnects}},
	Run: func(t *T, c *Cluster) {
		job, _ := drainWhileUnknown(c)
		job.Purge()
		c.Settle()
		job.Update()
		c.Settle()
		t.Check("deployment-wants-count").Holds(job.DeploymentCounts(2, 2, 2))
	},
}

var disconnectedNodeMigrateFlag = Scenario{
	Name: "disconnected_node_migrate_flag", Core: true,
	Rule:  "A drain does not mark an unknown allocation for migration.",
	Needs: Needs{Clients: 2, Partitions: true, Features: []Feature{Disconnects}},
	Run: func(t *T, c *Cluster) {
		_, away := drainWhileUnknown(c)
		t.Check("unknown-not-marked").Holds(away.Satisfies("not to have DesiredTransition.Migrate", func(a AllocState) bool {
			return !a.DesiredTransition.Migrate
		}))
	},
}

var addAndRevert = Scenario{
	Name: "add_and_revert", Core: true,
	Rule:  "Adding a volume mount, or reverting that, replaces the allocation, and the task sees the mounts of its job version.",
	Needs: Needs{Exec: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("mounts")
		first := job.AwaitDeployed()[0]

		job.Update(Mount("bbb", "/mnt/bbb", false))
		second := job.AwaitDeployed()[0]
		t.Check("replaced").Holds(first.Is("stop"))
		if !t.Check("mount-added").Holds(second.Mounts("/mnt/aaa aaa writable", "/mnt/bbb bbb writable")) {
			return
		}

		job.Revert(0)
		third := job.AwaitDeployed()[0]
		t.Check("replaced").Holds(second.Is("stop"))
		t.Check("mount-removed").Holds(third.Mounts("/mnt/aaa aaa writable"))
	},
}

var removeDatacenter = Scenario{
	Name: "remove_datacenter", Core: true,
	Rule:  "A system job stops in a datacenter that is taken off its list, and runs on untouched in the others.",
	Needs: Needs{Datacenters: []string{"dc1", "dc2"}},
	Run: func(t *T, c *Cluster) {
		a, b := c.Client(1), c.Client(2)
		job := c.Prepare("proxy")
		if t.Has(ServiceChecks) {
			job.Update(HTTPCheck("/"))
		} else {
			job.Update()
		}
		kept := job.AwaitRunning(1)[0]

		job.Update(Datacenters("dc1", "dc2"))
		c.Await(job.RunsOn(a, b), b.Listens(8080, true))
		dropped := job.On(b)

		job.Update(Datacenters("dc1"))
		t.Check("stops-outside").Eventually(dropped.Is("stop/complete"), dropped.HasNoProcess(), b.Listens(8080, false))
		c.Settle()
		t.Check("untouched-inside").Holds(kept.Undisturbed(), a.Listens(8080, true))
		must.Eq(t.Check("untouched-inside"), 1, kept.TaskStarts())
	},
}
