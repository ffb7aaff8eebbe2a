package csi

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Program is the name under which a host has this executable.
const Program = "csi-plugin"

// Jobs returns the system jobs that run the plugin on every client. With a controller on each, one is in reach whichever
// client a scenario takes away.
func Jobs(nomad release.Version, datacenters []string, dataDir string) []*api.Job {
	var jobs []*api.Job
	for _, part := range []api.CSIPluginType{api.CSIPluginTypeController, api.CSIPluginTypeNode} {
		task := &api.Task{
			Name: "plugin", Driver: "raw_exec", Config: map[string]any{"command": host.BinDir + "/" + Program},
			Env:       map[string]string{roleVariable: "${node.unique.name}"},
			Resources: &api.Resources{CPU: new(10), MemoryMB: new(64)},
			// A raw_exec task has no mounts, so it must be given the paths as the host has them.
			CSIPluginConfig: &api.TaskCSIPluginConfig{ID: history.StoragePlugin, Type: part, StagePublishBaseDir: dataDir + "/client/csi/" + string(part) + "/" + history.StoragePlugin},
		}
		group := &api.TaskGroup{
			Name: new(string(part)), Tasks: []*api.Task{task},
			// A client reports an allocation as ended before it has unmounted its volumes, and a drain then stops the plugin at once.
			ShutdownDelay: new(2 * time.Second),
			RestartPolicy: &api.RestartPolicy{Attempts: new(100), Interval: new(time.Hour), Delay: new(500 * time.Millisecond), Mode: new("delay")},
		}
		job := &api.Job{ID: new("csi-" + string(part)), Type: new(api.JobTypeSystem), Priority: new(100), Datacenters: datacenters, TaskGroups: []*api.TaskGroup{group}}
		if nomad.Has(release.DisabledLogs) {
			task.LogConfig = &api.LogConfig{Disabled: new(true)}
		}
		if nomad.Has(release.NodePools) {
			job.NodePool = new(api.NodePoolAll)
		}
		if nomad.Has(release.SystemDeployments) {
			// With no deployment, a bug in those cannot show in a scenario that is about something else.
			group.Update = &api.UpdateStrategy{MaxParallel: new(0)}
		}
		jobs = append(jobs, job)
	}
	return jobs
}
