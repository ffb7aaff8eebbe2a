package standin

import (
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// DropServices takes out of a job only what a server refuses when it has no Consul,
// Vault or licence. The rest stays as it was written, for the server to find fault with.
func DropServices(job *api.Job) {
	job.Multiregion = nil
	for _, group := range job.TaskGroups {
		group.Consul = nil
		for _, task := range group.Tasks {
			task.Consul, task.Vault, task.Schedule = nil, nil, nil
			if task.Resources != nil {
				task.Resources.NUMA = nil
			}
		}
		for _, service := range history.ServicesOf(group) {
			service.Cluster = ""
			// A server writes a gateway's configuration to Consul as it registers the job.
			if history.Value(service.Connect).Gateway != nil {
				service.Connect = nil
			}
		}
	}
}
