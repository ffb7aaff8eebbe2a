package combine

import (
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
)

// planScenarios show what the scheduler would do about changes that cannot be carried out here, or that move a job.
var planScenarios = []scenario{
	{
		name: "planned_changes", rule: "The plan of a change that needs Consul, a device, CSI or CNI says whether the allocation is replaced, and why no node can take it.",
		jobs: listed(
			custom("service", service, "service=group volume=aaa"), custom("batch", batch, "service=group volume=aaa"),
			custom("system", api.JobTypeSystem, "service=group volume=aaa"), custom("sysbatch", sysbatch, "service=group volume=aaa"),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			for _, edits := range plannedChanges {
				w.each(func(j *job) { w.plan(&job{Job: j.Edited(edits...)}) })
			}
		}},
	},
	{
		name: "moving_house", tasks: 20, rule: "A job that is given another datacenter or pool leaves its nodes, also with a sticky disk or in the middle of a deployment.",
		jobs: movingJobs,
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.only("rolling", w.replace)
			w.each(func(j *job) { w.change(j, "datacenters", "dc2") })
			w.each(func(j *job) {
				j.Job = j.With("datacenters", "")
				w.change(j, "node_pool", jobfeature.SparePool)
			})
			w.each(w.stop)
		}},
	},
}

// plannedChanges are each planned by itself, for a job that has a service and a volume.
var plannedChanges = [][]jobfeature.Edit{
	{{Block: "group.consul", Set: `partition = "other"`}},
	{{Block: "group.task.consul", Set: `partition = "other"`}},
	{{Block: "group.service", Set: `provider = "consul"`}},
	{{Block: "group.service", Set: `provider = "consul"; task = "main"`}, {Block: "group.service.connect", Set: "native = true"}},
	{{Block: "group.network", Set: `mode = "bridge"; hostname = "other"`}},
	{{Block: "group.network", Set: `mode = "cni/absent"`}},
	{{Block: "group.task.resources.device", Set: `LABEL = "gpu"`}},
	{{Block: "group.task.resources.network", Set: "mbits = 10"}},
	{{Block: "group.task.resources", Set: "cores = 1"}},
	{{Block: "group.task.csi_plugin", Set: `id = "absent"; type = "node"`}},
	{{Block: "group.task.volume_mount", Set: `volume = "static"; destination = "/mnt"`}},
	{{Block: "group.task.identity", Set: "env = true"}},
	{{Block: "group.volume", Set: `type = "csi"; access_mode = "single-node-writer"; attachment_mode = "file-system"`}},
}

func movingJobs() (jobs []job) {
	for _, jobType := range jobfeature.Types {
		jobs = append(jobs, custom(jobType, jobType, ""))
	}
	return append(jobs,
		custom("sticky", service, "disk=sticky"), custom("rolling", service, "count=2 canary=manual"), custom("rolling-system", api.JobTypeSystem, "system_canary=manual"),
	)
}
