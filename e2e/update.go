package e2e

import (
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Update is about new job versions, deployments, restarts and reschedules.
var Update = Family{Name: "Update", Scenarios: []Scenario{
	lostDuringCanary, lostAfterFailedDeployment, rescheduleLimit, checkAfterUpdate, restartPolicyUpdate, lifecycleUpdate,
	inPlaceFields, destructiveFields, affinityUpdate, rollingUpdate, canaryPromotion, autoPromote, failedCanary, autoRevert,
	restartLimit, scaling, allocStop,
}}

type change struct {
	field  string
	option Option
}

var inPlaceFields = Scenario{
	Name: "in_place_fields",
	Rule: "A change of kill_timeout, priority, datacenters, constraints, shutdown_delay, or the update, migrate or reschedule block restarts nothing.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service")
		alloc := job.AwaitRunning(1)[0]
		for i, change := range []change{
			{"kill_timeout", KillTimeout(7 * time.Second)},
			{"priority", Priority(60)},
			{"datacenters", Datacenters("dc1", "dc2")},
			{"constraint", PinTo(c.Client(1))},
			{"shutdown_delay", func(s Spec) { s.Task().ShutdownDelay = time.Second }},
			{"update", MaxParallel(2)},
			{"migrate", Migrating(1, time.Second)},
			{"reschedule", RescheduleAttempts(3)},
		} {
			job.Update(change.option)
			job.AwaitEvaluated()
			if !t.Check("in-place-" + change.field).Holds(alloc.IsAtVersion(uint64(i + 1))) {
				return
			}
		}
		c.Settle()
		t.Check("same-process").Holds(alloc.Undisturbed())
	},
}

var destructiveFields = Scenario{
	Name: "destructive_fields",
	Rule: "A change of env, meta, config, resources, network or ephemeral_disk replaces the allocation.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service")
		for _, change := range []change{
			{"env", Revision(1)},
			{"meta", func(s Spec) { s.SetMeta("owner", "e2e") }},
			{"config", func(s Spec) { s.Task().Config["args"] = append(s.Task().Config["args"].([]any), "extra") }},
			{"cpu", CPU(30)},
			{"memory", Memory(40)},
			{"network", func(s Spec) {
				s.Group().Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "spare"}}}}
			}},
			{"ephemeral_disk", func(s Spec) { s.Group().EphemeralDisk = &api.EphemeralDisk{SizeMB: new(400)} }},
		} {
			old := job.AwaitRunning(1)[0]
			job.Update(change.option)
			t.Check("replaced-"+change.field).Eventually(old.IsReplaced("running"), old.HasNoProcess())
		}
	},
}

// #25070, #25109
var affinityUpdate = Scenario{
	Name: "affinity_update",
	Rule: "Changing an affinity or a spread is an in-place update.",
	Run: func(t *T, c *Cluster) {
		for _, weigh := range []func(int8) Option{Spread, func(weight int8) Option { return Prefer(c.Client(1), weight) }} {
			job := c.Run("service", weigh(50))
			alloc := job.AwaitRunning(1)[0]
			job.Update(weigh(60))
			job.AwaitEvaluated()
			t.Check("in-place").Holds(alloc.IsAtVersion(1))
		}
	},
}

// #25269, #25373
var checkAfterUpdate = Scenario{
	Name:  "check_after_update",
	Rule:  "An in-place update leaves a Nomad service check interpolated.",
	Needs: Needs{HTTP: true, Features: []Feature{ServiceChecks}},
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", DynamicPort(), HTTPCheck("/${NOMAD_JOB_NAME}"))
		alloc := job.AwaitRunning(1)[0]
		if !t.Check("check-passes-at-first").Eventually(alloc.ChecksPass(), job.IsDeployed()) {
			return
		}
		job.Update(KillTimeout(7 * time.Second))
		c.Allow(3*CheckInterval, Not(alloc.ChecksPass()))
		t.Check("check-passes").Eventually(alloc.ChecksPass(), job.IsDeployed())
	},
}

// #20011, #8350
var restartPolicyUpdate = Scenario{
	Name: "restart_policy_update",
	Rule: "An allocation follows the restart policy of the job version that it reports.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", RestartAttempts(3), RescheduleAttempts(0))
		job.AwaitDeployed()
		job.Update(RestartAttempts(0))
		alloc := job.AwaitDeployed()[0]
		alloc.Exit(1)
		c.Settle()
		t.Check("new-policy-applies").Holds(alloc.Is("failed"), alloc.HasRestarts(0))
	},
}

// #9542
var lifecycleUpdate = Scenario{
	Name: "lifecycle_update",
	Rule: "After an update to sidecar = false, a prestart task's clean exit is final and no failure.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Prestart(true), RescheduleAttempts(0))
		job.AwaitDeployed()
		job.Update(Prestart(false))
		c.Settle()
		c.Await(job.Runs(1))
		alloc := job.Live()[0]
		alloc.ExitTask("helper", 0)
		c.Settle()
		t.Check("clean-exit-is-final").Holds(alloc.IsAtVersion(1))
	},
}

var rollingUpdate = Scenario{
	Name: "rolling_update",
	Rule: "An update replaces max_parallel allocations, and no more until those are healthy.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Count(3), MaxParallel(2))
		job.AwaitDeployed()
		job.Update(Revision(1), HealthyAfter(outlasts))
		c.Settle()
		t.Check("waits-for-health").Holds(job.RunsVersion(0, 1), job.RunsVersion(1, 2))
		job.Update(Revision(2), HealthyAfter(100*time.Millisecond))
		t.Check("completes").Eventually(job.IsDeployed(), job.RunsVersion(2, 3), job.Runs(3))
	},
}

var canaryPromotion = Scenario{
	Name: "canary_promotion",
	Rule: "A canary runs beside the old version until it is promoted, and then the rest follows.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Count(2), Canaries(1))
		old := job.AwaitDeployed()
		job.Update(Revision(1))
		canary := job.AwaitCanaries(1)[0]
		c.Settle()
		t.Check("old-version-runs-on").Holds(job.RunsOnly(old[0], old[1], canary))
		job.Promote()
		t.Check("rest-follows").Eventually(job.IsDeployed(), job.Runs(2), job.RunsVersion(1, 2), canary.Undisturbed())
	},
}

var autoPromote = Scenario{
	Name: "auto_promote",
	Rule: "With auto_promote, a healthy canary is promoted with no one's help.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Canaries(1), Updating(func(u *api.UpdateStrategy) { u.AutoPromote = new(true) }))
		old := job.AwaitDeployed()[0]
		job.Update(Revision(1))
		t.Check("promoted").Eventually(job.IsDeployed(), job.Runs(1), job.RunsVersion(1, 1), old.HasNoProcess())
	},
}

// broken is a version whose task fails, and whose deployment fails with it.
func broken(s Spec) {
	Fails()(s)
	RescheduleAttempts(0)(s)
	// With a shorter min_healthy_time, the task can count as healthy before its exit is reported.
	HealthyAfter(3 * time.Second)(s)
	s.Group().Update.HealthyDeadline, s.Group().Update.ProgressDeadline = new(4*time.Second), new(5*time.Second)
}

var failedCanary = Scenario{
	Name: "failed_canary",
	Rule: "A canary that fails fails its deployment, and leaves the old version running.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Canaries(1))
		old := job.AwaitDeployed()[0]
		job.Update(broken)
		t.Check("deployment-fails").Eventually(job.DeploymentIs(1, api.DeploymentStatusFailed))
		c.Settle()
		t.Check("old-version-runs-on").Holds(job.RunsOnly(old), old.KeptItsProcess())
	},
}

var autoRevert = Scenario{
	Name: "auto_revert",
	Rule: "With auto_revert, a failed deployment brings the last stable version back.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Revision(7), Updating(func(u *api.UpdateStrategy) { u.AutoRevert = new(true) }))
		job.AwaitDeployed()
		job.Update(Revision(8), broken)
		if t.Check("reverts").Eventually(job.DeploymentIs(2, api.DeploymentStatusSuccessful), job.Runs(1)) {
			t.Check("reverts").Eventually(job.Live()[0].Reported("revision 7"))
		}
	},
}

var restartLimit = Scenario{
	Name: "restart_limit",
	Rule: "A failing task is restarted as often as its restart block allows, and then its allocation fails.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("batch", Fails(), RestartAttempts(2), RescheduleAttempts(0))
		if t.Check("fails-in-the-end").Eventually(job.Has(1, "failed")) {
			c.Settle()
			must.Eq(t.Check("restarts-counted"), 3, job.Allocs()[0].TaskStarts())
		}
	},
}

var rescheduleLimit = Scenario{
	Name: "reschedule_limit",
	Rule: "A failed allocation is replaced as often as its reschedule block allows, and then no more.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("batch", Fails(), RescheduleAttempts(2))
		t.Check("rescheduled").Eventually(job.Has(3, "failed"))
		job.Evaluate()
		c.Settle()
		t.Check("gives-up").Holds(job.HasPlaced(3))
	},
}

var scaling = Scenario{
	Name: "scaling",
	Rule: "Scaling adds and removes allocations, and restarts none.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service")
		first := job.AwaitDeployed()[0]
		job.Scale(3)
		t.Check("scales-out").Eventually(job.IsDeployed(), job.Runs(3))
		job.Scale(1)
		c.Settle()
		t.Check("scales-in").Holds(job.RunsOnly(first), first.KeptItsProcess(), job.HasPlaced(3))
	},
}

var allocStop = Scenario{
	Name: "alloc_stop",
	Rule: "A service allocation that a user stops is replaced, and its siblings run on.",
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Count(2))
		allocs := job.AwaitDeployed()
		allocs[0].Stop()
		c.Settle()
		t.Check("replaced").Holds(allocs[0].HasNoProcess(), allocs[0].IsReplaced("running"), allocs[1].Undisturbed(), job.Runs(2))
	},
}

func loseFirst(c *Cluster, job *Job) {
	c.Partition(c.Client(1))
	c.Await(c.Client(1).Is("down"), job.Runs(0))
	c.Client(2).SetEligible(true)
	job.Evaluate()
}

// #8671
var lostDuringCanary = Scenario{
	Name:  "lost_during_canary",
	Rule:  "Lost allocations are replaced once a node is available, also while a canary awaits promotion.",
	Needs: Needs{Clients: 2, Partitions: true},
	Run: func(t *T, c *Cluster) {
		job := startOnFirst(c, "service", Count(2), Canaries(1))
		job.AwaitDeployed()
		job.Update(Revision(1))
		job.AwaitCanaries(1)
		loseFirst(c, job)
		t.Check("lost-replaced").Eventually(job.RunsVersion(0, 2))
	},
}

// #3093, #2961
var lostAfterFailedDeployment = Scenario{
	Name:  "lost_after_failed_deployment",
	Rule:  "Lost allocations are replaced once a node is available, even when the deployment has failed.",
	Needs: Needs{Clients: 2, Partitions: true},
	Run: func(t *T, c *Cluster) {
		job := startOnFirst(c, "service")
		job.AwaitDeployed()
		job.Update(Revision(1), HealthyAfter(outlasts))
		c.Await(job.RunsVersion(1, 1))
		job.FailDeployment()
		loseFirst(c, job)
		t.Check("lost-replaced").Eventually(job.RunsOn(c.Client(2)))
	},
}
