package combine

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// operation is something that happens to all the jobs of a scenario.
type operation struct {
	name string
	// story completes "... when" in the scenario's rule.
	story string
	// about names the features that it bears on most, whose every choice it gets.
	about string
	// avoids leaves a choice out.
	avoids func(jobType string, c choice) bool
	// replaces is set if a new allocation follows an old one on its node, and stopsAgent if an agent is then asked to end.
	replaces, stopsAgent bool

	// silences is set if the servers are to miss a client, and upgrades if the agents start on an older release.
	silences, upgrades bool
	// victimSettings are more of jobfeature.NodeSettings for the victim.
	victimSettings []string

	// before comes before the jobs are started, and steps after.
	before, steps func(*script)
}

// operations has one for each fault of the table, and those that users do.
func operations() []operation {
	var all []operation
	for _, verb := range fault.All() {
		all = append(all, underFault(verb))
	}
	return slices.Concat(all, userOperations)
}

// underFault injects a fault on the victim, and undoes it. To the servers all ways of falling silent look alike, so they
// get to miss the client only if it is cut off or ends with no warning. The other faults show what the client does.
func underFault(verb *fault.Verb) operation {
	lasts := verb.Undo != nil && !verb.UndoAtOnce
	return operation{
		name: verb.Name, story: verb.Story, about: wording.Either(verb.Effects.DropsPackets(), "lost_after reconcile", ""),
		silences: verb.After != nil || lasts && (verb.Effects.DropsPackets() || verb.Effects.AgentDown && !verb.Effects.ShutsDown),
		steps: func(w *script) {
			if verb.After != nil {
				w.inject(verb.After, victim)
			}
			w.inject(verb, victim)
			if verb.After != nil {
				w.settle()
				w.inject(verb.After.Undo, victim)
			} else if lasts {
				w.settle()
				w.inject(verb.Undo, victim)
			}
			w.settle()
			if verb.Effects.AgentDown || verb.Effects.DropsPackets() {
				w.changeVariables()
			}
		},
	}
}

// changeVariables shows whether the jobs' templates still work.
func (w *script) changeVariables() {
	w.putVariables()
	w.settle()
}

// rollOut takes every job to a version that needs new allocations.
func (w *script) rollOut() {
	w.each(w.replace)
	w.each(w.promote)
}

var userOperations = []operation{
	{name: "update", replaces: true, about: "canary system_canary disk dynamic_volume", story: "they are updated in place, and then with new allocations", steps: func(w *script) {
		w.each(func(j *job) { w.change(j, "kill_timeout", "4s") })
		w.changeVariables()
		w.rollOut()
		w.each(func(j *job) {
			w.plan(j)
			w.register(j)
		})
	}},
	{name: "revert", replaces: true, story: "an update fails, and they are reverted", steps: func(w *script) {
		w.each(func(j *job) {
			j.Job = j.With("reschedule", wording.Either(jobfeature.Named("reschedule").Fits(j.Type), "never", ""))
			w.change(j, "task", "fails")
		})
		w.each(func(j *job) { w.revert(j, 0) })
	}},
	{name: "scale", about: "shutdown_delay", story: "they are scaled up and down", steps: func(w *script) {
		for _, count := range []int{3, 1, 0} {
			w.each(func(j *job) { w.scale(j, count) })
		}
	}},
	{name: "stop-jobs", about: "hook", avoids: longShutdownDelay, story: "they are stopped, run again and purged", steps: func(w *script) {
		w.each(w.stop)
		w.each(w.start)
		w.each(func(j *job) { w.stopWith(j, "-purge -no-shutdown-delay") })
	}},
	{name: "drain", about: "migrate disk dynamic_volume", story: "their nodes are drained, and made eligible again", steps: func(w *script) {
		w.drain(victim, 0, true)
		w.drain(victim, time.Second, false)
		w.endDrain(victim)
		w.drain(second, -1, false)
		w.endDrain(second)
	}},
	{name: "failure", about: "restart reschedule", story: "their tasks are killed, again and again", steps: func(w *script) {
		w.killTasks(victim, second)
		w.killTasks(victim, second)
		w.each(func(j *job) { w.evaluate(j, true) })
	}},
	{
		name: "full-node", about: "priority port", story: "their nodes are full, and they are evicted", before: fillNodes, steps: makeRoomAndEvict,
		avoids: func(jobType string, c choice) bool {
			// A failed system allocation that has a blocked evaluation is placed again without end, and so the cluster would
			// never settle for the other jobs. Repro/failed_system_job_loops has that defect.
			return c.feature == "task" && c.stalls() && (jobType == api.JobTypeSystem || jobType == api.JobTypeSysbatch)
		},
	},
	{name: "collection", avoids: longShutdownDelay, story: "garbage is collected around them", steps: func(w *script) {
		w.collectGarbage()
		w.each(func(j *job) { w.evaluate(j, false) })
		w.each(w.stop)
		w.collectGarbage()
	}},
	{name: "upgrade", story: "the server and then the clients are upgraded", upgrades: true, steps: func(w *script) {
		for _, host := range []string{"s1", victim, second} {
			w.restart(host)
		}
		w.settle()
		w.each(w.register)
		w.changeVariables()
		w.each(w.stop)
	}},
	{name: "restart-agents", replaces: true, stopsAgent: true, about: "template canary", story: "the server and their client restart in the middle of an update", steps: func(w *script) {
		w.each(w.replace)
		w.saveSnapshot()
		w.restart("s1")
		w.restart(victim)
		w.settle()
		w.each(func(j *job) {
			w.promote(j)
			w.launch(j)
		})
		w.each(w.stop)
	}},
	{name: "alloc-commands", story: "an allocation of theirs is signalled and restarted", steps: func(w *script) {
		w.each(func(j *job) { w.signalTask(j, jobfeature.MainTask) })
		w.each(func(j *job) { w.restartAlloc(j, j.Slot%2 == 0) })
	}},
	{name: "node-changes", about: "constraint", story: "their node's meta and eligibility change", steps: func(w *script) {
		w.applyMeta("rack=b")
		w.applyMeta("rack")
		w.setEligible(victim, false)
		w.each(w.stopAlloc)
		w.setEligible(victim, true)
	}},
	{name: "update-while-cut-off", replaces: true, about: "reconcile", story: "they are updated while their client is cut off", silences: true, steps: func(w *script) {
		w.cutOff(victim)
		w.each(w.replace)
		w.heal(victim)
		w.each(w.promote)
	}},
	{name: "shutdown-drain", stopsAgent: true, story: "their client drains itself as it shuts down", victimSettings: []string{"drains"}, steps: func(w *script) {
		w.restart(victim)
		w.settle()
	}},
}

// longShutdownDelay is avoided before allocations are deleted, since two such allocations keep their client from stopping any other.
// Repro/purge_waits_for_other_jobs has that defect.
func longShutdownDelay(_ string, c choice) bool { return c.feature == "shutdown_delay" && c.stalls() }

// filler returns a job that takes all the memory of the victim or of the second client, and may evict any other.
func filler(host string) *job {
	memory := jobfeature.Roomy - wording.Either(host == victim, jobfeature.ReservedMemory, 0)
	return new(custom("fill-"+host, service, fmt.Sprintf("constraint=%s memory=%d priority=100 max_parallel=0", host, memory)))
}

func fillNodes(w *script) {
	w.register(filler(victim))
	w.register(filler(second))
	w.settle()
}

func makeRoomAndEvict(w *script) {
	w.stop(filler(victim))
	w.settle()
	w.allowPreemption()
	w.register(filler(victim))
	w.settle()
	w.stop(filler(second))
	w.settle()
}
