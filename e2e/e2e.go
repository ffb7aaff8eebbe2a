// Package e2e is the catalogue: Nomad's promises, each with the steps that put it to the test.
// Numbers in comments are issues and pull requests of hashicorp/nomad.
package e2e

import (
	"time"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// Families returns the whole catalogue.
func Families() []Family {
	return []Family{Reconnect, Failover, Recovery, Upgrade, Drain, Update, VolumeMount, Overlap, SystemDC, Docker, Repro, Generated}
}

// outlasts is a timer that is longer than any scenario, and that Settle does not wait for.
const outlasts = 4 * time.Minute

// startOnFirst runs a job on c1 without tying it there. It leaves the other clients ineligible.
func startOnFirst(c *Cluster, jobspec string, options ...Option) *Job {
	for _, node := range c.Agents() {
		if node.NodeID != "" && node.Name != c.Client(1).Name && node.State().SchedulingEligibility != "ineligible" {
			node.SetEligible(false)
		}
	}
	return c.Run(jobspec, options...)
}

// deployOnFirst deploys a service on c1, with c2 free to take it over.
func deployOnFirst(c *Cluster, options ...Option) (*Job, []*Alloc) {
	job := startOnFirst(c, "service", options...)
	allocs := job.AwaitDeployed()
	c.Client(2).SetEligible(true)
	return job, allocs
}
