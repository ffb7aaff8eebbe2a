package e2e

import (
	"time"

	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Reconnect is about clients that lose touch with the servers.
var Reconnect = Family{Name: "Reconnect", Scenarios: []Scenario{
	cutFromLeader, restartWhileCutOff, reconcileStrategy, reconnectFailedChain, reconnectFailedReplacement,
	disconnectNoRoom, disconnectDuringCanary, failAfterReconnect, purgeWhileCutOff, stopAfterMany, stopOnClientAfter,
	pinnedJob, oneWay, flapping, pausedClient, packetLoss, systemReconnect, updateDuringCut, stopDuringCut,
	keepOriginal, keepReplacement, bestScore, longestRunning,
	replaceOn, replaceOff, replaceFalseAlone, disconnectNoReschedule, lostAfterExpiry, lostWithoutWindow,
}}

// disconnecting is what most of the family needs.
func disconnecting(features ...Feature) Needs {
	return Needs{Clients: 2, Partitions: true, Features: append([]Feature{Disconnects}, features...)}
}

// cutOff cuts an allocation's client off, and waits until the allocation is unknown.
func cutOff(c *Cluster, alloc *Alloc, options ...CutOption) *Cut {
	cut := c.Partition(alloc.Node(), options...)
	alloc.Await("unknown")
	return cut
}

// resumes checks that a pinned job's allocation keeps running while its client is away, and is not replaced.
func resumes(t *T, c *Cluster, absence func(*Alloc)) {
	job := c.Run("service", PinTo(c.Client(2)), DynamicPort(), LostAfter(2*time.Minute))
	original := job.AwaitDeployed()[0]

	absence(original)
	c.Settle()

	t.Check("no-extra-allocation").Holds(job.HasPlaced(1))
	t.Check("same-process").Holds(original.Undisturbed())
	must.Eq(t.Check("same-process"), 1, original.TaskStarts())
}

var pinnedJob = Scenario{
	Name: "pinned_job", Core: true,
	Rule:  "When a client reconnects in time, its allocation resumes and no other is created.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		resumes(t, c, func(original *Alloc) { cutOff(c, original).Heal() })
	},
}

var oneWay = Scenario{
	Name:  "one_way",
	Rule:  "A client that can hear the servers but not reach them is disconnected, and its allocation resumes afterwards.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		resumes(t, c, func(original *Alloc) { cutOff(c, original, Outbound()).Heal() })
	},
}

var flapping = Scenario{
	Name:  "flapping",
	Rule:  "An allocation resumes however often its client drops out and returns.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		resumes(t, c, func(original *Alloc) {
			for range 3 {
				cutOff(c, original, BothWays()).Heal()
				c.Await(original.Is("running"), original.Node().Is("ready"))
			}
		})
	},
}

var pausedClient = Scenario{
	Name:  "paused_client",
	Rule:  "An allocation resumes after its client's agent has been frozen for longer than its heartbeat.",
	Needs: Needs{Clients: 2, Restarts: true, Features: []Feature{Disconnects}},
	Run: func(t *T, c *Cluster) {
		resumes(t, c, func(original *Alloc) {
			original.Node().Pause()
			original.Await("unknown")
			original.Node().Resume()
		})
	},
}

// worksDuring checks that a client keeps its allocation, and starts a new one, while a fault lasts.
func worksDuring(t *T, c *Cluster, fault CutOption) {
	job := c.Run("service")
	first := job.AwaitDeployed()[0]
	cut := c.Partition(c.Client(1), fault)
	job.Scale(2)
	// A dead connection takes Nomad's keep-alive 40 s to notice.
	t.Check("takes-on-work").Within(90*time.Second, job.Runs(2))
	cut.Heal()
	c.Settle()
	t.Check("same-process").Holds(first.Undisturbed(), job.HasPlaced(2))
}

var packetLoss = Scenario{
	Name:  "packet_loss",
	Rule:  "A client that loses a fifth of the servers' packets keeps its allocations and takes on new ones.",
	Needs: Needs{Partitions: true, PatientServers: true},
	Run:   func(t *T, c *Cluster) { worksDuring(t, c, Losing(0.2)) },
}

var cutFromLeader = Scenario{
	Name:  "cut_from_leader",
	Rule:  "A client that is cut off from the leader alone carries on through the other servers.",
	Needs: Needs{Servers: 3, Partitions: true, PatientServers: true},
	Run:   func(t *T, c *Cluster) { worksDuring(t, c, From(c.Leader())) },
}

var systemReconnect = Scenario{
	Name:  "system_reconnect",
	Rule:  "A system allocation with a disconnect window is unknown while its client is away, and resumes when it returns.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		job := c.Run("system", LostAfter(outlasts))
		allocs := job.AwaitRunning(2)
		c.Settle()
		cut := c.Partition(allocs[0].Node())
		t.Check("becomes-unknown").Eventually(allocs[0].Is("unknown"))
		cut.Heal()
		c.Settle()
		t.Check("same-process").Holds(Each(allocs, (*Alloc).Undisturbed)...)
		t.Check("no-extra-allocation").Holds(job.HasPlaced(2))
	},
}

var updateDuringCut = Scenario{
	Name:  "update_during_cut",
	Rule:  "When a job was updated while a client was away, only the new version runs after it returns.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c, LostAfter(outlasts))
		cut := cutOff(c, originals[0])
		originals[0].AwaitReplacement("running")
		job.Update(Revision(1))
		c.Await(job.RunsVersion(1, 1))
		cut.Heal()
		c.Settle()
		t.Check("only-new-version").Holds(job.Runs(1), job.RunsVersion(1, 1), originals[0].HasNoProcess())
	},
}

var stopDuringCut = Scenario{
	Name:  "stop_during_cut",
	Rule:  "When a job was stopped while a client was away, the client stops its task after it returns.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c, LostAfter(outlasts), RescheduleAfter(outlasts))
		cut := cutOff(c, originals[0])
		job.Stop()
		job.AwaitEvaluated()
		cut.Heal()
		t.Check("task-stops").Eventually(originals[0].HasNoProcess(), job.Runs(0))
	},
}

// #28242, #28394. The API shows nothing wrong: only the host's process table does.
var purgeWhileCutOff = Scenario{
	Name:  "purge_while_cut_off",
	Rule:  "The tasks of a purged job stop once the client is in touch with the servers.",
	Needs: Needs{Partitions: true, PatientServers: true},
	Run: func(t *T, c *Cluster) {
		keeper, a, b := c.Run("service", Named("keeper")), c.Run("service", Named("a")), c.Run("service", Named("b"))
		kept, purged := keeper.AwaitDeployed()[0], append(a.AwaitDeployed(), b.AwaitDeployed()...)
		c.Settle()

		cut := c.Partition(c.Client(1))
		a.Purge()
		c.Settle()
		b.Purge()
		c.Settle()
		// Lift keeps the connections, unlike Heal, so the delayed reply about the first purge still arrives.
		cut.Lift()
		t.Check("purged-tasks-stop").Eventually(Each(purged, (*Alloc).HasNoProcess)...)
		t.Check("others-run-on").Holds(kept.Undisturbed())
	},
}

// #12809, #25923
var failAfterReconnect = Scenario{
	Name:  "fail_after_reconnect",
	Rule:  "A reconnected allocation that later fails is rescheduled like any other.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		job := startOnFirst(c, "service", LostAfter(outlasts))
		original := job.AwaitDeployed()[0]
		cutOff(c, original).Heal()
		c.Settle()
		c.Await(original.Undisturbed())

		original.Crash()
		t.Check("rescheduled").Eventually(original.Is("failed"), job.Runs(1))
	},
}

// #26079, #24461
var restartWhileCutOff = Scenario{
	Name:  "restart_while_cut_off",
	Rule:  "Restarting a client's agent leaves its running tasks alone, even while it is cut off.",
	Needs: Needs{Partitions: true, Restarts: true, Features: []Feature{Disconnects, Services}},
	Run: func(t *T, c *Cluster) {
		plain := c.Run("service", Named("plain"), LostAfter(outlasts), RescheduleAttempts(0))
		registered := c.Run("service", Named("registered"), LostAfter(outlasts), RescheduleAttempts(0), DynamicPort(), Service())
		allocs := append(plain.AwaitDeployed(), registered.AwaitDeployed()...)

		cut := cutOff(c, allocs[1])
		c.Client(1).Stop()
		c.Client(1).Start()
		// The agent takes this long to give up on registering the service again.
		c.Allow(30*time.Second, allocs[1].HasNoProcess())
		cut.Heal()
		c.Settle()
		t.Check("same-process").Holds(Each(allocs, (*Alloc).Undisturbed)...)
	},
}

// stopsByItself checks that a cut-off client stops a group's tasks without being told to.
func stopsByItself(t *T, c *Cluster, count int) {
	// A shorter time could expire between two ordinary heartbeats.
	after := c.Heartbeat() + 2*time.Second
	allocs := c.Run("service", Count(count), StopOnClientAfter(after)).AwaitDeployed()
	c.Partition(c.Client(1))
	t.Check("client-stops-tasks").Within(2*after, Each(allocs, (*Alloc).HasNoProcess)...)
}

var stopOnClientAfter = Scenario{
	Name:  "stop_on_client_after",
	Rule:  "A client that is cut off for longer than stop_on_client_after stops the allocation.",
	Needs: Needs{Partitions: true},
	Run:   func(t *T, c *Cluster) { stopsByItself(t, c, 1) },
}

// #24679, #25946
var stopAfterMany = Scenario{
	Name:  "stop_after_many",
	Rule:  "A client that is cut off for longer than stop_on_client_after stops all such allocations.",
	Needs: Needs{Partitions: true},
	Run:   func(t *T, c *Cluster) { stopsByItself(t, c, 2) },
}
