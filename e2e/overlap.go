package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Overlap is about who may use a port, a core or a share of a node, and from when.
var Overlap = Family{Name: "Overlap", Scenarios: []Scenario{
	staticPort, memoryHeld, cpuHeld, coresHeld, portWithinJob, portBetweenGroups, portAfterPurge, preemption,
	systemPortBlocksOthers, portCollisionReason, oneDynamicPort, coresAfterUpdate,
}}

const port = 7234

// takeOver runs a job that needs a resource which another job's stopping task still holds.
func takeOver(t *T, c *Cluster, resource Option) {
	holder := c.Run("service", Named("holder"), resource, Lingers())
	first := holder.AwaitRunning(1)[0]
	holder.Stop()
	c.Await(first.IsStopping())

	taker := c.Run("service", Named("taker"), resource, RescheduleAttempts(0))
	taker.AwaitEvaluated()
	blocked := t.Check("blocked-while-held").Holds(taker.IsBlocked().About(first))
	c.Settle()

	first.Exit(0)
	first.Await("complete")
	if blocked && !t.Check("runs-once-free").Eventually(taker.Runs(1)) {
		return
	}
	startsAfter(t, c, taker.Allocs()[0], first)
}

func startsAfter(t *T, c *Cluster, second, first *Alloc) {
	c.Settle()
	t.Check("never-together").Holds(second.StartedAfter(first))
}

var staticPort = Scenario{
	Name: "static_port", Core: true,
	Rule: "A static port is free only once its allocation has ended on the client, not once it is told to stop.",
	Run:  func(t *T, c *Cluster) { takeOver(t, c, StaticPort(port)) },
}

var memoryHeld = Scenario{
	Name:  "memory_held",
	Rule:  "Memory is free only once its allocation has ended on the client.",
	Needs: Needs{Fills: true},
	Run:   func(t *T, c *Cluster) { takeOver(t, c, Memory(1500)) },
}

var cpuHeld = Scenario{
	Name:  "cpu_held",
	Rule:  "CPU is free only once its allocation has ended on the client.",
	Needs: Needs{Fills: true},
	Run:   func(t *T, c *Cluster) { takeOver(t, c, CPU(1500)) },
}

// A reserved core counts at its real speed against the client's CPU, so the default 2000 MHz is too little.
var roomForCores = map[string]string{"c1": "client { cpu_total_compute = 2000000 }"}

var coresHeld = Scenario{
	Name:  "cores_held",
	Rule:  "Reserved cores are free only once their allocation has ended on the client.",
	Needs: Needs{Cores: 1, Config: roomForCores},
	Run: func(t *T, c *Cluster) {
		takeOver(t, c, Cores(len(c.Client(1).State().NodeResources.CPU.ReservableCores)))
	},
}

// handOver updates a job, so that the new version needs the port which the old one still holds.
func handOver(t *T, c *Cluster, change Option) {
	job := c.Run("service", StaticPort(port), Lingers(), RescheduleAttempts(0))
	old := job.AwaitDeployed()[0]
	job.Update(change)
	c.Await(old.IsStopping())
	c.Settle()

	old.Exit(0)
	c.Await(old.Is("complete"), job.HasPlaced(2))
	startsAfter(t, c, job.Allocs()[1], old)
}

var portWithinJob = Scenario{
	Name: "port_within_job",
	Rule: "In an update, the new task starts on a static port only once the old one has exited.",
	Run:  func(t *T, c *Cluster) { handOver(t, c, Revision(1)) },
}

// #24904
var portBetweenGroups = Scenario{
	Name: "port_between_groups",
	Rule: "A task does not start on a port that a stopping task of another group still holds.",
	Run:  func(t *T, c *Cluster) { handOver(t, c, GroupNamed("renamed")) },
}

var portAfterPurge = Scenario{
	Name:  "port_after_purge",
	Rule:  "The static port of a purged job stays reserved until its task has exited.",
	Needs: Needs{Processes: true},
	Run: func(t *T, c *Cluster) {
		holder := c.Run("service", Named("holder"), StaticPort(port), Lingers())
		first := holder.AwaitRunning(1)[0]
		holder.Purge()
		c.Settle()
		c.Await(first.KeptItsProcess())

		taker := c.Run("service", Named("taker"), StaticPort(port), RescheduleAttempts(0))
		taker.AwaitEvaluated()
		if t.Check("blocked-while-held").Holds(taker.IsBlocked().About(first)) {
			first.Crash()
			t.Check("runs-once-free").Eventually(taker.Runs(1))
		}
	},
}

var preemption = Scenario{
	Name:  "preemption",
	Rule:  "A job of higher priority evicts one of lower priority, and starts only once that has exited.",
	Needs: Needs{Scheduler: true, Fills: true},
	Run: func(t *T, c *Cluster) {
		c.AllowPreemption()
		low := c.Run("service", Named("low"), Priority(20), Memory(1500), Lingers())
		evicted := low.AwaitDeployed()[0]

		high := c.Run("service", Named("high"), Priority(80), Memory(1500))
		if !t.Check("evicts").Eventually(evicted.Is("evict"), evicted.IsStopping(), high.HasPlaced(1)) {
			return
		}
		c.Settle()
		evicted.Exit(0)
		startsAfter(t, c, high.Allocs()[0], evicted)
		t.Check("evicted-job-waits").Holds(low.IsWaiting())
	},
}

// #18509
var systemPortBlocksOthers = Scenario{
	Name: "system_port_blocks_others",
	Rule: "A system job's update does not hold up other jobs on the node.",
	Run: func(t *T, c *Cluster) {
		system, service := c.Run("system", StaticPort(port), Lingers()), c.Run("service")
		old, bystander := system.AwaitRunning(1)[0], service.AwaitDeployed()[0]
		system.Update(Revision(1))
		c.Await(old.IsStopping())

		service.Update(Datacenters("dc1", "dc2"))
		service.AwaitEvaluated()
		t.Check("others-updated-in-place").Holds(service.PlacedAll(), bystander.IsAtVersion(1))
		old.Exit(0)
	},
}

// #19827, #19933
var portCollisionReason = Scenario{
	Name: "port_collision_reason",
	Rule: "A port collision is named in the evaluation's metrics.",
	Run: func(t *T, c *Cluster) {
		c.Run("service", StaticPort(port)).AwaitRunning(1)
		system := c.Run("system", StaticPort(port))
		system.AwaitEvaluated()
		t.Check("collision-named").Holds(system.EvalIs("to count one node as exhausted by the port", func(e EvalState) bool {
			metrics := e.FailedTGAllocs["app"]
			return metrics != nil && metrics.NodesExhausted == 1 &&
				slices.ContainsFunc(slices.Collect(maps.Keys(metrics.DimensionExhausted)), func(d string) bool { return strings.Contains(d, "port") })
		}))
	},
}

// #17619
var oneDynamicPort = Scenario{
	Name: "one_dynamic_port",
	Rule: "A dynamic range of one port can serve one port.",
	Needs: Needs{
		HTTP:     true,
		Features: []Feature{DynamicPortRange},
		Config:   map[string]string{"c1": "client {\n  min_dynamic_port = 25000\n  max_dynamic_port = 25000\n}"},
	},
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", DynamicPort())
		t.Check("runs").Eventually(job.Runs(1), c.Client(1).Listens(25000, true))
	},
}

// #18549, #25705
var coresAfterUpdate = Scenario{
	Name:  "cores_after_update",
	Rule:  "An in-place update leaves a task its cores.",
	Needs: Needs{Cores: 2, Config: roomForCores},
	Run: func(t *T, c *Cluster) {
		other := c.Run("service", Named("other"), Cores(1))
		vacating := other.AwaitRunning(1)[0]
		job := c.Run("service", Cores(1))
		alloc := job.AwaitRunning(1)[0]
		mine := alloc.State().AllocatedResources.Cores()
		other.Stop()
		vacating.Await("complete")

		job.Update(KillTimeout(7 * time.Second))
		c.Await(alloc.IsAtVersion(1))
		third := c.Run("service", Named("third"), Cores(1)).AwaitRunning(1)[0]
		hasMine := func(a AllocState) bool { return slices.Equal(mine, a.AllocatedResources.Cores()) }
		want := fmt.Sprint("to have the cores ", mine)
		t.Check("keeps-its-cores").Holds(alloc.Satisfies(want, hasMine), Not(third.Satisfies(want, hasMine)))
	},
}
