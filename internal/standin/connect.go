package standin

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var notInName = regexp.MustCompile(`[^\w-]+`)

// addProxies adds the Envoy tasks and ports that a server would, since they use resources and delay a shutdown.
func addProxies(group *api.TaskGroup) {
	for _, service := range group.Services {
		connect := history.Value(service.Connect)
		var kind string
		switch gateway := history.Value(connect.Gateway); {
		case connect.SidecarService != nil:
			kind = "connect-proxy"
		case gateway.Ingress != nil:
			kind = "connect-ingress"
		case gateway.Terminating != nil:
			kind = "connect-terminating"
		case gateway.Mesh != nil:
			kind = "connect-mesh"
		default:
			continue
		}
		// A job that was read back from a server has them already.
		if slices.ContainsFunc(group.Tasks, func(t *api.Task) bool { return t.Kind == kind+":"+service.Name }) {
			continue
		}

		name := kind + "-" + notInName.ReplaceAllString(service.Name, "")
		own := history.Value(connect.SidecarTask)
		resources := history.Value(own.Resources)
		if history.Value(resources.Cores) == 0 {
			resources.CPU = cmp.Or(resources.CPU, new(250))
		}
		resources.MemoryMB = cmp.Or(resources.MemoryMB, new(128))
		task := &api.Task{
			Name: cmp.Or(own.Name, name), Driver: cmp.Or(own.Driver, "docker"), Kind: kind + ":" + service.Name,
			User: own.User, Config: own.Config, Env: own.Env, Meta: own.Meta, VolumeMounts: own.VolumeMounts,
			Resources: &resources, KillTimeout: own.KillTimeout, ShutdownDelay: *cmp.Or(own.ShutdownDelay, new(5*time.Second)),
			LogConfig: cmp.Or(own.LogConfig, &api.LogConfig{MaxFiles: new(2), MaxFileSizeMB: new(2)}),
		}
		group.Tasks = append(group.Tasks, task)

		switch {
		case connect.SidecarService != nil:
			task.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart, Sidecar: true}
			addPort(group, cmp.Or(connect.SidecarService.Port, name))
		case connect.Gateway.Terminating != nil && service.PortLabel == "":
			addPort(group, name)
		case connect.Gateway.Mesh != nil:
			addPort(group, name+"-lan")
		}
	}
}

func addPort(group *api.TaskGroup, label string) {
	if len(group.Networks) == 0 {
		return
	}
	network := group.Networks[0]
	if !slices.ContainsFunc(slices.Concat(network.ReservedPorts, network.DynamicPorts), func(p api.Port) bool { return p.Label == label }) {
		network.DynamicPorts = append(network.DynamicPorts, api.Port{Label: label})
	}
}
