package combine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// operation is what happens to the jobs of a scenario.
type operation struct {
	name string
	// story completes "... when" in the scenario's rule.
	story string
	// servicesOnly leaves out batch and sysbatch jobs.
	servicesOnly bool
	// about names the features that it bears on most, whose every choice it gets.
	about string
	// avoids leaves a choice out.
	avoids func(jobType string, c choice) bool

	// silences is set if the servers are to miss a client, and upgrades if the agents start on an older release.
	silences, upgrades bool
	// victimSettings are more of jobfeature.NodeSettings for the victim, and serverConfig is HCL for the server.
	victimSettings []string
	serverConfig   string

	steps func(*script)
}

// operations has one for each fault of the table, and those that users do.
func operations() []operation {
	var all []operation
	for _, verb := range fault.All() {
		all = append(all, underFault(verb))
	}
	return slices.Concat(all, userOperations)
}

func underFault(verb *fault.Verb) operation {
	lasts := verb.Undo != nil && !verb.UndoAtOnce
	return operation{
		name: strings.ReplaceAll(verb.Name, "-", "_") + "_client", story: verb.Story,
		about:    wording.Either(verb.Effects.DropsPackets(), "lost_after reconcile reschedule", ""),
		silences: verb.After != nil || lasts && (verb.Effects.StopsAgent() || verb.Effects.DropsPackets()),
		steps: func(w *script) {
			w.each(w.start)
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
			w.checkUp()
		},
	}
}

// checkUp shows whether the jobs' templates and their ways of stopping still work.
func (w *script) checkUp() {
	w.putVariables()
	w.settle()
	w.each(w.stop)
}

// rollOut takes every job to a version that needs new allocations.
func (w *script) rollOut() {
	w.each(w.replace)
	w.each(w.promote)
}

var userOperations = []operation{
	{name: "update", about: "canary system_canary port placement disk dynamic_volume hook service", story: "they are updated in place, and then with new allocations", steps: func(w *script) {
		w.each(w.start)
		w.each(func(j *job) { w.change(j, "kill_timeout", "4s") })
		w.rollOut()
		w.each(func(j *job) {
			w.plan(j)
			w.start(j)
		})
		w.checkUp()
	}},
	{name: "revert", about: "canary", story: "an update fails, and they are reverted", steps: func(w *script) {
		w.each(w.start)
		w.each(func(j *job) { w.change(j, "task", "fails") })
		w.each(func(j *job) { w.revert(j, 0) })
		w.each(w.promote)
	}},
	{name: "scale", about: "placement min_healthy_time", story: "they are scaled up and down", steps: func(w *script) {
		w.each(w.start)
		for _, count := range []int{3, 1, 0} {
			w.each(func(j *job) { w.scale(j, count) })
		}
	}},
	{name: "stop", about: "task hook sidecar shutdown_delay", story: "they are stopped, run again and purged", steps: func(w *script) {
		w.each(w.start)
		w.each(w.stop)
		w.each(w.start)
		w.each(func(j *job) { w.stopWith(j, "-purge -no-shutdown-delay") })
	}},
	{name: "drain", about: "migrate placement disk dynamic_volume task min_healthy_time", story: "their node is drained, and made eligible again", steps: func(w *script) {
		w.each(w.start)
		w.drain(victim, 0, true)
		w.drain(victim, time.Second, false)
		w.endDrain(victim)
		w.drain(second, -1, false)
	}},
	{name: "failure", about: "restart reschedule hook sidecar disk", story: "their tasks are killed, again and again", steps: func(w *script) {
		w.each(w.start)
		w.killTasks(victim)
		w.killTasks(victim)
		w.killTasks(second)
		w.each(func(j *job) { w.evaluate(j, true) })
	}},
	{name: "full_node", about: "priority port", story: "their nodes are full, and when they are evicted", steps: fullNodes, avoids: func(jobType string, c choice) bool {
		// A failed system allocation that has a blocked evaluation is placed again without end, and so the cluster would
		// never settle for the other jobs. Repro/failed_system_job_loops has that defect.
		return c.feature == "task" && c.stalls() && (jobType == api.JobTypeSystem || jobType == api.JobTypeSysbatch)
	}},
	{name: "collection", story: "garbage is collected around them", steps: func(w *script) {
		w.each(w.start)
		w.each(w.stopAlloc)
		w.collectGarbage()
		w.each(func(j *job) { w.evaluate(j, false) })
		w.each(w.stop)
		w.collectGarbage()
	}},
	{name: "upgrade", story: "the server and then the clients are upgraded", upgrades: true, steps: func(w *script) {
		w.each(w.start)
		for _, host := range []string{"s1", victim, second} {
			w.restart(host)
		}
		w.settle()
		w.each(w.register)
		w.killTasks(victim)
		w.checkUp()
	}},
	{name: "restart_agents", about: "template hook canary", story: "the server and their client restart in the middle of an update", steps: func(w *script) {
		w.each(w.start)
		w.killTasks(victim)
		w.each(w.replace)
		w.saveSnapshot()
		w.restart("s1")
		w.restart(victim)
		w.settle()
		w.each(func(j *job) {
			w.promote(j)
			w.launch(j)
		})
		w.checkUp()
	}},
	{name: "alloc_commands", story: "an allocation of theirs is restarted and signalled", servicesOnly: true, steps: func(w *script) {
		w.each(w.start)
		w.each(func(j *job) { w.restartAlloc(j, false) })
		w.each(w.signalAlloc)
		w.each(func(j *job) { w.restartAlloc(j, true) })
	}},
	{name: "node_changes", about: "constraint", story: "their node's meta and eligibility change", servicesOnly: true, steps: func(w *script) {
		w.each(w.start)
		w.applyMeta(victim, "rack=b")
		w.applyMeta(victim, "rack")
		w.setEligible(victim, false)
		w.rollOut()
		w.setEligible(victim, true)
	}},
	{name: "update_while_cut_off", about: "reconcile", story: "they are updated while their client is cut off", servicesOnly: true, silences: true, steps: func(w *script) {
		w.each(w.start)
		w.inject(fault.Partition, victim)
		w.settle()
		w.each(w.replace)
		w.inject(fault.Partition.Undo, victim)
		w.settle()
		w.each(w.promote)
	}},
	{name: "shutdown_drain", story: "their client drains itself as it shuts down", servicesOnly: true, victimSettings: []string{"drains"}, steps: func(w *script) {
		w.each(w.start)
		w.restart(victim)
		w.settle()
	}},
}

func fullNodes(w *script) {
	filler := func(host string, memory int) *job {
		return &job{Job: jobfeature.Job{Name: "fill-" + host, Type: api.JobTypeService, Features: jobfeature.Choices{
			"constraint": host, "memory": fmt.Sprint(memory), "priority": "100", "max_parallel": "0",
		}}}
	}
	fillers := []*job{filler(victim, jobfeature.Roomy-jobfeature.ReservedMemory), filler(second, jobfeature.Roomy)}
	w.register(fillers[0])
	w.register(fillers[1])
	w.settle()
	w.each(w.start)
	w.stop(fillers[0])
	w.settle()
	w.allowPreemption()
	w.register(fillers[0])
	w.settle()
	w.stop(fillers[1])
	w.settle()
}
