package e2eutil

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// fitted returns the job as the cluster is to get it.
func (j *Job) fitted() *api.Job {
	needs := j.c.steps.Needs
	for _, group := range j.spec.TaskGroups {
		for _, task := range group.Tasks {
			r := history.Value(task.Resources)
			j.c.require(needs.Fills || !cluster.IsLarge(max(history.Value(r.CPU), history.Value(r.MemoryMB))), "Fills", "has a large task")
			j.c.require(needs.Volumes || needs.Disruptive() || len(task.VolumeMounts) == 0, "Volumes", "mounts a volume")
		}
		for _, network := range group.Networks {
			for _, port := range network.ReservedPorts {
				j.c.narrow(port.Value)
			}
		}
		for _, service := range group.Services {
			j.c.require(needs.HTTP || len(service.Checks) == 0, "HTTP", "has a service check")
		}
	}
	j.c.refrain(j.c.steps.Fit.JobHazard(j.spec))
	job, err := j.c.steps.Fit.Job(j.spec)
	j.c.steps.Must(err)
	// A server's refusal can quote a job that never gets into the history.
	j.c.steps.Text.Job(job)
	return job
}

// narrow has idle tasks hold a static port on all but one address of each node.
// Nomad gives a port out once for each address, such as IPv4 and IPv6, and scenarios count on once.
func (c *Cluster) narrow(port int) {
	if slices.Contains(c.narrowed, port) {
		return
	}
	c.narrowed = append(c.narrowed, port)
	for i, datacenter := range c.steps.Needs.ClientDatacenters() {
		node := c.Client(i + 1)
		if n := c.steps.Fit.SpareAddresses(node.NodeID); n > 0 {
			c.Run("service", Named("ballast"), Datacenters(datacenter), PinTo(node), Count(n), StaticPort(port), Env("LISTEN", "")).AwaitRunning(n)
		}
	}
}
