package e2e

import (
	"time"

	"github.com/hashicorp/nomad/api"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// These scenarios of the Reconnect family are about replacements, and about which allocation is kept afterwards.

var replaceOn = Scenario{
	Name:  "replace_on",
	Rule:  "An allocation on a disconnected client is replaced elsewhere, and itself stays unknown.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c, LostAfter(outlasts), Replace(true))
		cutOff(c, originals[0])
		t.Check("replaced").Eventually(job.RunsOn(c.Client(2)))
		c.Settle()
		t.Check("original-kept").Holds(originals[0].Is("run/unknown"), originals[0].KeptItsProcess(), job.HasPlaced(2))
	},
}

var replaceOff = Scenario{
	Name:  "replace_off",
	Rule:  "With replace = false, an allocation on a disconnected client is not replaced, and resumes when the client returns.",
	Needs: disconnecting(DisconnectBlock),
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c, LostAfter(outlasts), Replace(false))
		cut := cutOff(c, originals[0])
		c.Settle()
		t.Check("not-replaced").Holds(job.HasPlaced(1))
		cut.Heal()
		c.Settle()
		t.Check("same-process").Holds(originals[0].Undisturbed(), job.Runs(1))
	},
}

// #27028
var replaceFalseAlone = Scenario{
	Name:  "replace_false_alone",
	Rule:  "With replace = false and no lost_after, an allocation on a down node stays unknown and is not replaced.",
	Needs: disconnecting(NoReplaceAlone),
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c, Replace(false))
		c.Partition(c.Client(1))
		c.Client(1).Await("down", "disconnected")
		c.Settle()
		t.Check("not-replaced").Holds(originals[0].Is("unknown"), job.HasPlaced(1))
	},
}

// #16515, #18701, #27053
var disconnectNoReschedule = Scenario{
	Name:  "disconnect_no_reschedule",
	Rule:  "The replacement of an unknown allocation obeys the reschedule block.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		never := startOnFirst(c, "service", Named("never"), LostAfter(outlasts), RescheduleAttempts(0))
		never.AwaitRunning(1)
		later, allocs := deployOnFirst(c, Named("later"), LostAfter(outlasts), RescheduleAfter(2*time.Minute))
		never.AwaitDeployed()
		cutOff(c, allocs[0])
		c.Settle()
		t.Check("obeys-reschedule").Holds(never.HasPlaced(1), later.HasPlaced(1))
	},
}

var lostAfterExpiry = Scenario{
	Name:  "lost_after_expiry",
	Rule:  "Once lost_after has passed an unknown allocation is lost, and its task is stopped when the client returns.",
	Needs: disconnecting(),
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c, LostAfter(RescheduleDelay+2*time.Second))
		cut := cutOff(c, originals[0])
		t.Check("lost-in-time").Eventually(originals[0].Is("lost"), job.RunsOn(c.Client(2)))
		cut.Heal()
		t.Check("task-stops").Eventually(originals[0].HasNoProcess(), job.RunsOn(c.Client(2)))
	},
}

var lostWithoutWindow = Scenario{
	Name:  "lost_without_window",
	Rule:  "With no disconnect window, an allocation on a down node is lost and replaced, and its task is stopped when the client returns.",
	Needs: Needs{Clients: 2, Partitions: true},
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c)
		cut := c.Partition(c.Client(1))
		t.Check("lost-and-replaced").Eventually(originals[0].Is("stop/lost"), job.RunsOn(c.Client(2)))
		cut.Heal()
		t.Check("task-stops").Eventually(originals[0].HasNoProcess(), job.RunsOn(c.Client(2)))
	},
}

// #26523
var disconnectNoRoom = Scenario{
	Name:  "disconnect_no_room",
	Rule:  "The replacement of an unknown allocation that finds no room waits in a blocked evaluation, and is placed when there is some.",
	Needs: Needs{Clients: 2, Partitions: true, Fills: true, Features: []Feature{Disconnects}},
	Run: func(t *T, c *Cluster) {
		filler := c.Run("service", Named("filler"), PinTo(c.Client(2)), Memory(1500))
		filler.AwaitRunning(1)
		job := c.Run("service", Memory(1500), LostAfter(outlasts), Replace(true))
		cutOff(c, job.AwaitDeployed()[0])
		c.Settle()

		filler.Stop()
		t.Check("placed-once-there-is-room").Eventually(job.RunsOn(c.Client(2)))
	},
}

// #16644
var disconnectDuringCanary = Scenario{
	Name:  "disconnect_during_canary",
	Rule:  "While a canary awaits promotion, an allocation of the old version stays unknown for its disconnect window, and is replaced once there is room.",
	Needs: Needs{Clients: 3, Partitions: true, Fills: true, Features: []Feature{Disconnects}},
	Run: func(t *T, c *Cluster) {
		job, originals := deployOnFirst(c, Memory(1500), LostAfter(outlasts), Replace(true), Canaries(1))
		job.Update(Revision(1))
		job.AwaitCanaries(1)
		cutOff(c, originals[0])
		c.Settle()
		t.Check("original-stays-unknown").Holds(originals[0].Is("run/unknown"))

		c.Client(3).SetEligible(true)
		job.Evaluate()
		t.Check("old-version-replaced").Eventually(job.RunsOn(c.Client(2), c.Client(3)), job.RunsVersion(0, 1))
	},
}

// reconciles reconnects a client whose allocation was replaced, and checks that only the right one is kept.
func reconciles(t *T, c *Cluster, keepsOriginal bool, options ...Option) {
	job, originals := deployOnFirst(c, append(options, LostAfter(outlasts), Replace(true))...)
	cut := cutOff(c, originals[0])
	c.Await(job.RunsOn(c.Client(2)))
	kept, dropped := job.Live()[0], originals[0]
	if keepsOriginal {
		kept, dropped = dropped, kept
	}
	c.Settle()
	cut.Heal()
	c.Settle()
	t.Check("right-one-kept").Holds(job.RunsOnly(kept), kept.KeptItsProcess(), dropped.HasNoProcess())
}

var keepOriginal = Scenario{
	Name:  "keep_original",
	Rule:  "keep_original keeps the original at reconnect, even on the worse node.",
	Needs: disconnecting(DisconnectBlock),
	Run: func(t *T, c *Cluster) {
		reconciles(t, c, true, Reconcile(api.ReconcileOptionKeepOriginal), Prefer(c.Client(2), 100))
	},
}

var keepReplacement = Scenario{
	Name:  "keep_replacement",
	Rule:  "keep_replacement keeps the replacement at reconnect, even on the worse node.",
	Needs: disconnecting(DisconnectBlock),
	Run: func(t *T, c *Cluster) {
		reconciles(t, c, false, Reconcile(api.ReconcileOptionKeepReplacement), Prefer(c.Client(1), 100))
	},
}

var bestScore = Scenario{
	Name:  "best_score",
	Rule:  "best_score keeps, at reconnect, the allocation whose node scored better.",
	Needs: disconnecting(DisconnectBlock),
	Run: func(t *T, c *Cluster) {
		reconciles(t, c, false, Reconcile(api.ReconcileOptionBestScore), Prefer(c.Client(2), 100))
	},
}

var longestRunning = Scenario{
	Name:  "longest_running",
	Rule:  "longest_running keeps, at reconnect, the allocation that has run longer.",
	Needs: Needs{Clients: 2, Partitions: true, Clocks: true, Features: []Feature{DisconnectBlock}},
	Run: func(t *T, c *Cluster) {
		reconciles(t, c, true, Reconcile(api.ReconcileOptionLongestRunning), Prefer(c.Client(2), 100))
	},
}

// #25799
var reconcileStrategy = Scenario{
	Name:  "reconcile_strategy",
	Rule:  "keep_replacement keeps the replacement of every job, and each original is linked to its replacement.",
	Needs: disconnecting(DisconnectBlock),
	Run: func(t *T, c *Cluster) {
		// The bug depends on Go's map order, and hits one replacement in eight. With 36, one run in 120 misses it.
		jobs := make([]*Job, 18)
		for i := range jobs {
			jobs[i] = startOnFirst(c, "service", Quiet(), LostAfter(outlasts), Replace(true), Reconcile(api.ReconcileOptionKeepReplacement))
			// Limit how many start at once, or they would overload the machine.
			jobs[max(0, i-3)].AwaitRunning(1)
		}
		c.Await(Each(jobs, (*Job).IsDeployed)...)
		c.Client(2).SetEligible(true)
		if keepsReplacements(t, c, jobs, c.Client(1), c.Client(2)) {
			keepsReplacements(t, c, jobs, c.Client(2), c.Client(1))
		}
	},
}

// keepsReplacements cuts off the client that runs some jobs, and checks that they move to another for good.
func keepsReplacements(t *T, c *Cluster, jobs []*Job, from, to *Agent) bool {
	moved := Each(jobs, func(job *Job) Condition { return job.RunsOn(to) })
	cut := c.Partition(from)
	c.Await(moved...)
	linked := t.Check("replacement-kept").Holds(Each(jobs, func(job *Job) Condition {
		return job.On(from).Satisfies("to name its replacement", func(a AllocState) bool { return a.NextAllocation != "" })
	})...)
	cut.Heal()
	c.Settle()
	return t.Check("replacement-kept").Holds(moved...) && linked
}

// keptAfterFailures checks that a running original is kept after its replacements have failed. They use up the job's
// attempts, so that no other is placed however long the client takes to return.
func keptAfterFailures(t *T, c *Cluster, failures int) {
	job, originals := deployOnFirst(c, FailsExceptOn(c.Client(1)), LostAfter(outlasts), Reconcile(api.ReconcileOptionKeepOriginal), RescheduleAttempts(failures))
	cut := cutOff(c, originals[0])
	if !t.Check("failures-rescheduled").Eventually(job.Has(failures, "failed")) {
		return
	}
	cut.Heal()
	c.Settle()
	// The bug shows in the evaluation after the reconnect's own. Nomad does not always make one, so force it.
	job.Evaluate()
	c.Settle()
	t.Check("original-kept").Holds(job.RunsOnly(originals[0]), originals[0].KeptItsProcess())
}

// #15483, #16609
var reconnectFailedReplacement = Scenario{
	Name:  "reconnect_failed_replacement",
	Rule:  "At reconnect, a running original is kept when its replacement has failed.",
	Needs: disconnecting(),
	Run:   func(t *T, c *Cluster) { keptAfterFailures(t, c, 1) },
}

// #24165
var reconnectFailedChain = Scenario{
	Name:  "reconnect_failed_chain",
	Rule:  "At reconnect, keep_original keeps a running original against a whole chain of failed replacements.",
	Needs: Needs{Clients: 2, Partitions: true, Clocks: true, Features: []Feature{Disconnects}},
	Run:   func(t *T, c *Cluster) { keptAfterFailures(t, c, 2) },
}
