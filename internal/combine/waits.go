package combine

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
)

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
