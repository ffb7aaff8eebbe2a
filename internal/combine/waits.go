package combine

import (
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
)

// soonOverdue leaves an allocation time to become healthy on a busy machine.
const soonOverdue = `healthy_deadline = "11s"; progress_deadline = "12s"`

// waitScenarios have something happen while work is waiting, and then end the wait.
var waitScenarios = []scenario{
	{
		name: "new_leader_while_waiting", rule: "A new leader takes over the blocked evaluations, delayed reschedules, canaries and drains that were waiting.",
		jobs: listed(
			custom("blocked", service, "placement=pinned"), custom("blocked-batch", batch, "placement=pinned"), custom("blocked-system", api.JobTypeSystem, "constraint=c1"),
			custom("delayed", service, "datacenters=dc2 task=fails reschedule=late"), custom("canary", service, "datacenters=dc2 canary=manual"),
			custom("drained", batch, "count=2"),
		),
		operation: operation{steps: func(w *script) {
			w.register(filler(victim))
			w.settle()
			w.each(w.start)
			w.only("canary", w.replace)
			w.beginDrain(second, 6*time.Second, false)
			w.restart("s1")
			w.settle()
			w.stop(filler(victim))
			w.settle()
			w.each(w.promote)
			w.only("delayed", func(j *job) { w.evaluate(j, true) })
		}},
	},
	{
		name: "partly_placed", rule: "A deployment that has room for only some of its allocations or canaries is not promoted, and fails at its progress deadline.",
		jobs: listed(
			custom("first", service, "placement=distinct count=3"),
			custom("grown", service, "placement=distinct count=2 auto_revert=true"),
			custom("canaries", service, "placement=distinct count=2 wildcard=dc* canary=auto auto_revert=true", "group.update", "canary = 2"),
		),
		operation: operation{steps: func(w *script) {
			// Two nodes can take these jobs, and three the one with canaries.
			w.only("grown canaries", w.start)
			w.each(func(j *job) {
				if strings.HasPrefix(j.Name, "grown") {
					j.Job = j.With("count", "3")
				}
				j.Job = j.Edited(jobfeature.Edit{Block: "group.update", Set: soonOverdue})
				w.replace(j)
			})
		}},
	},
	{
		name: "failure_while_cut_off", tasks: 20, rule: "A task that restarts while it or its original is cut off counts for that when the client returns.",
		jobs: func() (jobs []job) {
			for _, strategy := range append([]string{"best_score"}, jobfeature.Named("reconcile").Choices...) {
				jobs = append(jobs, custom(fmt.Sprint("restarted-", len(jobs)), service, "restart=2 lost_after=10m reconcile="+strategy))
			}
			return append(jobs, custom("kept", service, "restart=2 lost_after=10m replace=false"), custom("everywhere", api.JobTypeSystem, "restart=2 lost_after=10m"))
		},
		operation: operation{silences: true, steps: func(w *script) {
			w.each(w.start)
			w.cutOff(victim)
			w.killTasks(victim)
			// The servers hear nothing of the restart, so there is no event to await.
			w.outlast(3 * time.Second)
			w.heal(victim)
			w.cutOff(victim)
			w.killTasks(second)
			w.heal(victim)
		}},
	},
}
