package e2e

import (
	"time"

	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Drain is about moving work off a node.
var Drain = Family{Name: "Drain", Scenarios: []Scenario{
	disconnectedNode, disconnectedNodeMigrateFlag, drainCompleteEarly, drainKillTimeout, drainMaxParallel, migrateBlock,
	drainDeadline, drainForce, ignoreSystem, keepIneligible, drainCancel, diskMigration,
	systemOutlivesDrainedService, systemAfterDrain, batchFinishes, batchDrainReplaced, batchDrainReenable,
}}

// drainWhileUnknown drains a node whose allocation of a spread job is unknown.
func drainWhileUnknown(c *Cluster) (*Job, *Alloc) {
	job := c.Run("service", Count(2), Spread(100), LostAfter(2*time.Minute), RescheduleAfter(outlasts))
	c.Await(job.HasHealthy(0, 2))
	away := job.On(c.Client(2))
	cutOff(c, away)
	c.Client(2).Drain()
	c.Settle()
	return job, away
}

var disconnectedNode = Scenario{
	Name: "disconnected_node", Core: true,
	Rule:  "An unknown allocation on a drained node does not count towards the deployment of a job that is purged and run again.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		job, _ := drainWhileUnknown(c)
		job.Purge()
		c.Await(job.IsEvaluated(), job.On(c.Client(1)).HasNoProcess())
		job.Update()
		c.Settle()
		t.Check("deployment-wants-count").Holds(job.DeploymentCounts(2, 2, 2))
	},
}

var disconnectedNodeMigrateFlag = Scenario{
	Name: "disconnected_node_migrate_flag", Core: true,
	Rule:  "A drain does not mark an unknown allocation for migration.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		_, away := drainWhileUnknown(c)
		t.Check("unknown-not-marked").Holds(away.Satisfies("not to have DesiredTransition.Migrate", func(a AllocState) bool {
			return !a.DesiredTransition.Migrate
		}))
	},
}

// #14293, #14348
var drainCompleteEarly = Scenario{
	Name:  "drain_complete_early",
	Rule:  "Before its deadline, a drain is complete only when the allocations have stopped on the client.",
	Needs: Needs{Disturbs: true},
	Run: func(t *T, c *Cluster) {
		alloc := c.Run("service", Lingers()).AwaitDeployed()[0]
		c.Client(1).Drain()
		c.Await(alloc.IsStopping())
		c.Settle()
		t.Check("waits-for-tasks").Holds(c.Client(1).IsDraining())
		alloc.Exit(0)
		t.Check("completes").Eventually(c.Client(1).IsDrained())
	},
}

var drainKillTimeout = Scenario{
	Name:  "drain_kill_timeout",
	Rule:  "A drained task that ignores its stop signal gets its whole kill_timeout, and is then killed.",
	Needs: Needs{Disturbs: true},
	Run: func(t *T, c *Cluster) {
		const timeout = 3 * time.Second
		alloc := c.Run("service", Stubborn(), KillTimeout(timeout)).AwaitDeployed()[0]
		began := time.Now()
		c.Client(1).Drain()
		if t.Check("killed").Eventually(alloc.HasNoProcess()) {
			must.GreaterEq(t.Check("gets-its-time"), timeout, time.Since(began))
		}
	},
}

// #25979, #26175
var drainMaxParallel = Scenario{
	Name:  "drain_max_parallel",
	Rule:  "max_parallel bounds the migrations of a group however many nodes drain.",
	Needs: Needs{Clients: 3, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		c.Client(3).SetEligible(false)
		// The bug is a race, and each job is a chance for it.
		jobs := make([]*Job, 4)
		for i := range jobs {
			jobs[i] = c.Run("service", Count(2), DistinctHosts(), Migrating(1, outlasts))
		}
		c.Await(Each(jobs, (*Job).IsDeployed)...)
		c.Client(3).SetEligible(true)

		c.Drain([]*Agent{c.Client(1), c.Client(2)})
		c.Settle()
		t.Check("one-at-a-time").Holds(Each(jobs, func(job *Job) Condition { return job.Has(1, "stop") })...)
	},
}

// drainHalfway drains c1 of a job whose first replacement never becomes healthy.
func drainHalfway(c *Cluster, count, maxParallel int, options ...DrainOption) *Job {
	job, _ := deployOnFirst(c, Count(count), Migrating(maxParallel, outlasts))
	c.Client(1).Drain(options...)
	return job
}

var migrateBlock = Scenario{
	Name:  "migrate_block",
	Rule:  "A drain moves max_parallel allocations, and no more until their replacements have been healthy for min_healthy_time.",
	Needs: Needs{Clients: 2, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job := drainHalfway(c, 3, 2)
		c.Settle()
		t.Check("waits-for-health").Holds(job.RunsOn(c.Client(1), c.Client(2), c.Client(2)), c.Client(1).IsDraining())
	},
}

var drainDeadline = Scenario{
	Name:  "drain_deadline",
	Rule:  "At its deadline a drain moves all that is left, whatever the migrate block says.",
	Needs: Needs{Clients: 2, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job := drainHalfway(c, 2, 1, Deadline(4*time.Second))
		t.Check("all-moved").Eventually(job.RunsOn(c.Client(2), c.Client(2)), c.Client(1).IsDrained())
	},
}

var drainForce = Scenario{
	Name:  "drain_force",
	Rule:  "A forced drain moves everything at once.",
	Needs: Needs{Clients: 2, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job := drainHalfway(c, 2, 1, Forced())
		t.Check("all-moved").Eventually(job.RunsOn(c.Client(2), c.Client(2)), c.Client(1).IsDrained())
	},
}

var drainCancel = Scenario{
	Name:  "drain_cancel",
	Rule:  "A cancelled drain moves nothing more, and leaves the node eligible.",
	Needs: Needs{Clients: 2, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job := drainHalfway(c, 2, 1)
		c.Await(job.RunsOn(c.Client(1), c.Client(2)))
		live := job.Live()
		c.Client(1).CancelDrain(true)
		c.Settle()
		t.Check("nothing-more-moves").Holds(job.RunsOnly(live...), c.Client(1).IsEligible(true))
	},
}

var keepIneligible = Scenario{
	Name:  "keep_ineligible",
	Rule:  "A node whose drain is cancelled with keep-ineligible keeps what it runs, and gets no new work.",
	Needs: Needs{Disturbs: true},
	Run: func(t *T, c *Cluster) {
		batch := c.Run("batch").AwaitRunning(1)[0]
		c.Client(1).Drain()
		c.Client(1).CancelDrain(false)
		job := c.Run("service")
		c.Settle()
		t.Check("stays-ineligible").Holds(Not(c.Client(1).IsDraining()), c.Client(1).IsEligible(false), job.IsBlocked(), batch.Undisturbed())
	},
}

var ignoreSystem = Scenario{
	Name:  "ignore_system",
	Rule:  "A drain with ignore-system stops the services and leaves the system jobs.",
	Needs: Needs{Disturbs: true},
	Run: func(t *T, c *Cluster) {
		system, service := c.Run("system").AwaitRunning(1)[0], c.Run("service").AwaitDeployed()[0]
		c.Client(1).Drain(IgnoreSystem())
		t.Check("completes").Eventually(c.Client(1).IsDrained(), service.HasNoProcess())
		c.Settle()
		t.Check("system-runs-on").Holds(system.Undisturbed())
	},
}

var diskMigration = Scenario{
	Name:  "disk_migration",
	Rule:  "An ephemeral disk with migrate = true follows a drained allocation, with its data.",
	Needs: Needs{Clients: 2, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		_, originals := deployOnFirst(c, MigrateDisk())
		c.Client(1).Drain()
		replacement := originals[0].AwaitReplacement("running")
		t.Check("data-follows").Eventually(replacement.Reported("inherited " + originals[0].ID))
	},
}

// #14348
var systemOutlivesDrainedService = Scenario{
	Name:  "system_outlives_drained_service",
	Rule:  "A drain stops system allocations after the others have exited.",
	Needs: Needs{Disturbs: true},
	Run: func(t *T, c *Cluster) {
		system, service := c.Run("system").AwaitRunning(1)[0], c.Run("service", Lingers()).AwaitDeployed()[0]
		c.Client(1).Drain()
		c.Await(service.IsStopping())
		c.Settle()
		t.Check("system-stops-last").Holds(system.Undisturbed())
		service.Exit(0)
		t.Check("system-stops").Eventually(system.Is("stop/complete"))
	},
}

// #27495, #27499
var systemAfterDrain = Scenario{
	Name:  "system_after_drain",
	Rule:  "A system job returns to a drained node that is eligible again.",
	Needs: Needs{Clients: 2, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("system")
		job.AwaitRunning(2)
		c.Settle()
		c.Client(2).Drain()
		c.Await(c.Client(2).IsDrained(), job.Has(1, "complete"))
		c.Settle()

		c.Client(2).SetEligible(true)
		t.Check("system-returns").Eventually(job.RunsOn(c.Client(1), c.Client(2)))
	},
}

var batchFinishes = Scenario{
	Name:  "batch_finishes",
	Rule:  "Until its deadline a drain lets batch work run, and completes when that is done.",
	Needs: Needs{Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("batch")
		alloc := job.AwaitRunning(1)[0]
		c.Client(1).Drain()
		c.Settle()
		t.Check("batch-runs-on").Holds(alloc.Undisturbed(), c.Client(1).IsDraining())
		alloc.Exit(0)
		t.Check("completes").Eventually(alloc.Is("run/complete"), c.Client(1).IsDrained(), job.HasPlaced(1))
	},
}

// #26929, #26961
var batchDrainReplaced = Scenario{
	Name:  "batch_drain_replaced",
	Rule:  "A batch allocation is killed at a drain's deadline, and is not replaced.",
	Needs: Needs{Clients: 2, Disturbs: true, Features: []Feature{DrainedBatchDocumented}},
	Run: func(t *T, c *Cluster) {
		job := startOnFirst(c, "batch")
		alloc := job.AwaitRunning(1)[0]
		c.Client(2).SetEligible(true)
		c.Client(1).Drain(Deadline(time.Second))
		t.Check("killed").Eventually(alloc.HasNoProcess())
		c.Settle()
		t.Check("not-replaced").Holds(job.HasPlaced(1))
	},
}

// #28008, #28018
var batchDrainReenable = Scenario{
	Name:  "batch_drain_reenable",
	Rule:  "A drained batch allocation is not replaced when its node becomes eligible again.",
	Needs: Needs{Disturbs: true, Features: []Feature{DrainedBatchStays}},
	Run: func(t *T, c *Cluster) {
		job := c.Run("batch", Lingers())
		alloc := job.AwaitRunning(1)[0]
		c.Client(1).Drain(Deadline(time.Second))
		c.Await(alloc.IsStopping(), c.Client(1).IsDrained())
		c.Client(1).SetEligible(true)
		c.Settle()
		t.Check("not-replaced").Holds(job.HasPlaced(1))
	},
}
