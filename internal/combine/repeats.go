package combine

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
)

// firstLostAfter is long enough that a settle does not wait for it.
const firstLostAfter = 90 * time.Second

var timed = fmt.Sprint("lost_after=", firstLostAfter)

// repeatScenarios have something happen a second time, or to a second node. What the first time left behind, such as a
// timer, a count or a link to a replacement, must not decide the second.
var repeatScenarios = []scenario{
	{
		name: "second_disconnect", rule: "Each disconnect has the whole of lost_after.",
		jobs: listed(
			custom("timed", service, timed), custom("timed-batch", batch, timed),
			custom("timed-system", api.JobTypeSystem, timed),
		),
		operation: operation{silences: true, steps: func(w *script) {
			w.each(w.start)
			w.cutOff(victim)
			w.heal(victim)
			w.outlast(firstLostAfter)
			w.cutOff(victim)
			w.each(func(j *job) { w.evaluate(j, false) })
			w.heal(victim)
		}},
	},
	{
		name: "second_timer", rule: "Each job on a client that is cut off has its own stop_on_client_after, each time.",
		jobs: listed(custom("patient", service, "placement=pinned stop_on_client_after=10m"), custom("hasty", service, "placement=pinned stop_on_client_after=4s")),
		operation: operation{silences: true, steps: func(w *script) {
			w.each(w.start)
			for range 2 {
				w.cutOff(victim)
				w.heal(victim)
			}
		}},
	},
	{
		name: "chained_disconnects", tasks: 20, rule: "When a replacement's client is cut off in turn, each instance ends up running once, whichever client returns first.",
		jobs: chainedJobs, operation: operation{silences: true, steps: func(w *script) {
			w.each(w.start)
			for _, returning := range [][]string{{victim, second}, {second, victim}} {
				w.cutOff(victim)
				w.cutOff(second)
				w.heal(returning[0])
				w.heal(returning[1])
			}
		}},
	},
	{
		name: "changed_drain", rule: "A drain that is changed or cancelled keeps to its new deadline, and one whose client registers again goes on.",
		jobs: listed(custom("kept", batch, "count=2"), custom("moved", service, ""), custom("everywhere", api.JobTypeSystem, "")),
		operation: operation{steps: func(w *script) {
			const deadline = 6 * time.Second
			w.each(w.start)
			for _, next := range []func(){func() { w.drain(victim, 0, false) }, func() { w.drain(victim, time.Hour, true) }, func() { w.endDrain(victim) }} {
				w.beginDrain(victim, deadline, false)
				next()
				w.outlast(deadline)
			}
			w.drain(victim, time.Hour, false)
			// Each of these has the client register again.
			w.applyMeta("rack=b")
			w.restart(victim)
			w.settle()
			w.drain(victim, time.Second, false)
			w.endDrain(victim)
		}},
	},
	{
		name: "second_interval", rule: "Restarts and reschedules are counted afresh in each interval of their policies.",
		jobs: listed(
			custom("restarted", service, "restart=1 reschedule=never", "group.restart", `interval = "8s"`),
			custom("restarted-batch", batch, "restart=1 reschedule=never", "group.restart", `interval = "8s"`),
			custom("restarted-system", api.JobTypeSystem, "restart=1", "group.restart", `interval = "8s"`),
			custom("delayed", service, "restart_mode=delay", "group.restart", `interval = "8s"`),
			custom("rescheduled", service, "reschedule=once", "group.reschedule", `interval = "15s"`),
			custom("sticky-volume", service, "dynamic_volume=sticky"), custom("sticky-disk", service, "disk=sticky"),
			custom("used-up", service, "restart=1 reschedule=once"),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.killTasks(victim, second)
			for range 2 {
				w.outlast(16 * time.Second)
				w.killTasks(victim, second)
			}
		}},
	},
	{
		name: "limit_in_second_interval", rule: "A restart policy's limit holds in a later interval as it does in the first.",
		jobs: listed(
			custom("restarted", service, "restart=1 reschedule=never", "group.restart", `interval = "12s"`),
			custom("restarted-batch", batch, "restart=1 reschedule=never", "group.restart", `interval = "12s"`),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.outlast(12 * time.Second)
			w.killTasks(victim)
			w.killTasks(victim)
		}},
	},
	{
		name: "many_versions", rule: "A job with many versions goes back to the latest stable one, or to the one that is asked for while it is kept.",
		jobs: listed(
			custom("rolling", service, "auto_revert=true", "group.update", `progress_deadline = "0s"`),
			custom("canary", service, "auto_revert=true canary=auto", "group.update", `progress_deadline = "0s"`),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			// The second time, the latest stable version is not far from one that failed, and the oldest are no longer kept.
			for range 2 {
				w.each(w.replace)
				w.each(func(j *job) {
					healthy := j.Job
					w.change(j, "task", "fails")
					j.Job = healthy
				})
			}
			for _, version := range []uint64{0, 3} {
				w.each(func(j *job) { w.revert(j, version) })
			}
		}},
	},
	{
		name: "ended_work", rule: "Work that has finished, or failed for good, is run again only where its type says so, whatever evaluates its job.",
		jobs: listed(
			custom("failed", service, "task=fails reschedule=never", "group.update", "max_parallel = 0"),
			custom("failed-batch", batch, "task=fails reschedule=never"), custom("finished-batch", batch, "finishes=true"),
			custom("failed-sysbatch", sysbatch, "task=fails constraint=c1"), custom("finished-sysbatch", sysbatch, "finishes=true constraint=c1"),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.each(func(j *job) { w.evaluate(j, false) })
			w.each(w.register)
			w.setEligible(victim, false)
			w.setEligible(victim, true)
			w.applyMeta("rack=b")
			for _, host := range []string{victim, "s1"} {
				w.restart(host)
				w.settle()
			}
			w.each(w.replace)
		}},
	},
}

// chainedJobs can go on to the third client. Each strategy has a few, since the order in which the scheduler looks at a chain is chance.
// They have one instance each, since a second would lose its index. Repro/chained_replacement_repeats_index has that defect.
func chainedJobs() (jobs []job) {
	for _, strategy := range jobfeature.Named("reconcile").Choices {
		for i := range 3 {
			jobs = append(jobs, custom(fmt.Sprint(strategy, i+1), service, "wildcard=dc* lost_after=10m reconcile="+strategy))
		}
	}
	return append(jobs, custom("plain", service, "wildcard=dc*"), custom("kept", service, "wildcard=dc* lost_after=10m replace=false"), custom("working", batch, "wildcard=dc* lost_after=10m"))
}

func (w *script) cutOff(host string) {
	w.inject(fault.Partition, host)
	w.settle()
}

func (w *script) heal(host string) {
	w.inject(fault.Partition.Undo, host)
	w.settle()
}
