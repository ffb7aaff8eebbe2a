package e2eutil

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// DeploymentState is what the servers say of a deployment.
type DeploymentState = history.Deployment

// Deployment returns the latest deployment of the job's current version. Its ID is empty if there is none.
func (j *Job) Deployment() DeploymentState {
	return j.deploymentOf(ask(j.c, func(l *history.Log) uint64 { return history.Value(l.Jobs.Get(j.key()).Last()).Version }))
}

func (j *Job) deploymentOf(version uint64) DeploymentState {
	return ask(j.c, func(l *history.Log) DeploymentState {
		want := history.JobVersion{CreateIndex: history.Value(l.Jobs.Get(j.key()).Last()).CreateIndex, Version: version}
		for _, s := range slices.Backward(l.WorkOf(j.key()).Deployments) {
			if s.Last().Version() == want {
				return *s.Last()
			}
		}
		return DeploymentState{}
	})
}

func (j *Job) deploymentIs(get func() DeploymentState, want string, match func(DeploymentState) bool) Condition {
	return Condition{want: fmt.Sprintf("the deployment of %s %s", j.ID, want), kind: "wrong-deployment", subject: j.subject(), about: j.Allocs, probe: func() (bool, string) {
		d := get()
		if d.ID == "" {
			return false, "no deployment"
		}
		return match(d), d.String()
	}}
}

// DeploymentIs says that the deployment of a job version has a status.
func (j *Job) DeploymentIs(version uint64, status string) Condition {
	return j.deploymentIs(func() DeploymentState { return j.deploymentOf(version) }, fmt.Sprintf("version %d to be %s", version, status),
		func(d DeploymentState) bool { return d.Status == status })
}

// IsDeployed says that the deployment of the current version is successful.
func (j *Job) IsDeployed() Condition {
	return j.deploymentIs(j.Deployment, "to be successful", func(d DeploymentState) bool { return d.Status == api.DeploymentStatusSuccessful })
}

// DeploymentCounts says how many allocations the current deployment wants, has placed and has found healthy.
func (j *Job) DeploymentCounts(desired, placed, healthy int) Condition {
	return j.deploymentIs(j.Deployment, fmt.Sprintf("to want %d, with %d placed and %d healthy", desired, placed, healthy), func(d DeploymentState) bool {
		r := history.Value(d.TaskGroups[*j.spec.TaskGroups[0].Name])
		return r.DesiredTotal == desired && r.PlacedAllocs == placed && r.HealthyAllocs == healthy
	})
}

// AwaitDeployed waits until the current version's deployment is successful, and returns the live allocations.
func (j *Job) AwaitDeployed() []*Alloc {
	j.c.Await(j.IsDeployed())
	return j.AwaitRunning(len(j.Live()))
}

// AwaitCanaries waits for n healthy canaries, and returns them.
func (j *Job) AwaitCanaries(n int) []*Alloc {
	j.c.Await(j.is(func() bool {
		return n == len(j.where(func(a *AllocState) bool { return a.Live() && a.DeploymentStatus.Canary && a.Healthy() }))
	}, "to have %d healthy canaries", n))
	return j.Canaries()
}

// Promote promotes the canaries.
func (j *Job) Promote() {
	j.c.change(func() error {
		_, _, err := j.c.API().Deployments().PromoteAll(j.Deployment().ID, nil)
		return err
	}, "promote %s", j.ID)
}

// FailDeployment fails the current deployment by hand.
func (j *Job) FailDeployment() {
	j.c.change(func() error {
		_, _, err := j.c.API().Deployments().Fail(j.Deployment().ID, nil)
		return err
	}, "fail the deployment of %s", j.ID)
}
