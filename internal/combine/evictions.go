package combine

import (
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// evictionScenarios are about preemption.
var evictionScenarios = []scenario{
	{
		name: "evictions", rule: "A job evicts only as much as it needs, of the lowest priority, and only where that is allowed.",
		jobs: preemptionJobs, operation: operation{steps: func(w *script) {
			w.only("low", w.start)
			w.only("margin", w.plan)
			for _, name := range []string{"margin-met", "margin-wide"} {
				w.only(name, w.start)
				w.only(name, w.stop)
			}
			w.only("mid", w.start)
			w.only("top-system", w.start)
			w.allowPreemption()
			w.only("mid", func(j *job) { w.evaluate(j, false) })
			for _, name := range []string{"top-band", "top-port", "top-task-port", "top-batch", "close"} {
				w.only(name, func(j *job) {
					w.plan(j)
					w.start(j)
				})
			}
			w.only("top-system", w.stop)
		}},
	},
	{
		name: "eviction_by_type", rule: "By default only a system job evicts. Each other type does so once that is allowed.",
		jobs: listed(
			share("low", service, 10, 24, "count=4"),
			share("top-sysbatch", sysbatch, 80, 20, ""), share("top-batch", batch, 80, 20, ""), share("top-service", service, 80, 20, ""), share("top-system", api.JobTypeSystem, 80, 20, ""),
		),
		operation: operation{steps: func(w *script) {
			w.only("low", w.start)
			for range 2 {
				for _, name := range []string{"top-sysbatch", "top-batch", "top-service", "top-system"} {
					w.only(name, func(j *job) {
						w.plan(j)
						w.start(j)
					})
					w.only(name, func(j *job) { w.stopWith(j, "-purge") })
				}
				w.allowPreemption()
			}
		}},
	},
}

// share returns a job for the victim that takes a percentage of its memory.
func share(name, jobType string, priority, percent int, features string) job {
	perNode := jobType == api.JobTypeSystem || jobType == sysbatch
	j := custom(name, jobType, fmt.Sprintf("priority=%d memory=%d %s", priority, jobfeature.Roomy/100*percent, features))
	j.Job = j.With(wording.Either(perNode, "constraint", "placement"), wording.Either(perNode, victim, "pinned"))
	return j
}

// preemptionJobs are all for the victim. The low ones fill 92 % of it. No job that is evicted can evict another in turn,
// since the order of that would be a race.
func preemptionJobs() []job {
	// A task's own network is deprecated, and the only way to ask for bandwidth.
	bandwidth := func(j job, mbits int) job {
		j.Job = j.Edited(jobfeature.Edit{Block: "group.task.resources.network", Set: fmt.Sprint("mbits = ", mbits)})
		return j
	}
	taskPort := func(j job) job {
		j.Job = j.Edited(jobfeature.Edit{Block: "group.task.resources.network.port", Set: `LABEL = "own"; static = 7100`})
		return j
	}
	return []job{
		taskPort(share("low-task-port", api.JobTypeService, 19, 0, "memory=100")), taskPort(share("top-task-port", api.JobTypeService, 80, 0, "memory=100")),
		share("low-small", api.JobTypeService, 10, 12, ""), share("low-large", api.JobTypeService, 10, 34, ""),
		share("low-pair", api.JobTypeService, 15, 18, "count=2"), share("low-port", api.JobTypeService, 19, 8, "port=static"),
		share("mid", api.JobTypeService, 80, 20, "count=2"),
		share("top-system", api.JobTypeSystem, 89, 20, ""), share("top-port", api.JobTypeService, 80, 1, "port=static"), share("top-batch", api.JobTypeBatch, 85, 25, ""),
		// Their sizes differ, or it would be chance which of them goes for its memory.
		bandwidth(share("low-band-wide", api.JobTypeService, 10, 1, ""), 500), bandwidth(share("low-band-thin", api.JobTypeService, 10, 0, "memory=2600"), 300),
		bandwidth(share("top-band", api.JobTypeService, 85, 1, ""), 450),
		// They are just under, at and over the margin by which a priority must be higher.
		share("margin-missed", api.JobTypeSystem, 19, 10, ""), share("margin-met", api.JobTypeSystem, 20, 10, ""), share("margin-passed", api.JobTypeSystem, 21, 10, ""),
		// It needs more than the lowest priority has, and then no longer the small ones of that.
		share("margin-wide", api.JobTypeSystem, 89, 56, ""),
		share("close", api.JobTypeService, 19, 10, ""),
	}
}
