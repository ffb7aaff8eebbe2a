package runtimes

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// InContainer has a task that is written for the machine's busybox run in an image that has one, with its group's ports.
func InContainer(task *api.Task, group *api.TaskGroup, image string) {
	task.Driver, task.Config["image"] = "docker", image
	var labels []string
	for _, network := range group.Networks {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			labels = append(labels, port.Label)
		}
	}
	if len(labels) > 0 {
		task.Config["ports"] = labels
	}
}
