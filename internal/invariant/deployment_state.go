package invariant

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var deploymentFollowsPolicy = Invariant{
	Check: "deployment-follows-policy",
	Rule:  "A deployment is promoted, succeeds, fails and reverts only when its allocations, its update block or a user say so, and stands still while it is paused.",
	Docs:  "docs/job-specification/update",
	Kinds: []string{
		"promoted-early", "succeeded-early", "failed-early", "failed-while-paused", "updated-while-paused", "deadline-ignored",
		"not-reverted", "reverted-wrongly", "not-cancelled",
	},
	always: func(j *judge) {
		for _, s := range bornInEpoch(j, j.Deployments.All) {
			spec := j.Spec(s.First().Job(), s.First().Version())
			if spec == nil {
				continue
			}
			changes(j, s, func(before, after *history.Deployment, t history.Time) {
				d := deploymentAt{j, s, after, spec, t}
				d.judgePromotions(before)
				if after.Status == api.DeploymentStatusSuccessful && before.Active() {
					d.judgeSuccess()
				} else if after.Status == api.DeploymentStatusFailed && before.Active() {
					d.judgeFailure(before)
					d.judgeRevert()
				}
			})
			j.judgePause(s)
		}
	},
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		for _, job := range j.touchedJobs(t) {
			for _, s := range j.deployments[job.JobKey].during(t, t) {
				if d := s.At(t); d != nil && d.Active() && (job.Stop || d.Version() != job.JobVersion) && !j.hasPendingEval(job.JobKey, t) {
					j.violate("not-cancelled", t, ofDeployment(d, "", nil), "the deployment %s of version %d of %s is still %s, though the job has moved on", history.Short(d.ID), d.JobVersion, job.ID, d.Status)
				}
			}
		}
	},
	due: deadlines.dueProgress,
}

// deploymentAt is a deployment just after a change.
type deploymentAt struct {
	j      *judge
	series *deploymentSeries
	*history.Deployment
	spec *api.Job
	t    history.Time
}

func (d deploymentAt) name() string {
	return "the deployment " + history.Short(d.ID) + " of " + d.JobID
}

func (d deploymentAt) groups() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.TaskGroups)), func(name string) bool {
		return d.TaskGroups[name] == nil || d.spec.LookupTaskGroup(name) == nil
	})
}

func (d deploymentAt) update(group string) api.UpdateStrategy {
	return history.Value(d.spec.LookupTaskGroup(group).Update)
}

// everMatched returns the states in which the allocations of a group first matched while they were in the deployment.
func (d deploymentAt) everMatched(group string, match func(*history.Alloc) bool) (found []history.State[history.Alloc]) {
	for _, s := range d.j.attached[d.ID] {
		for _, state := range s.Between(d.series.Born(), d.t) {
			if a := state.Value; a != nil && a.DeploymentID == d.ID && a.TaskGroup == group && match(a) {
				found = append(found, state)
				break
			}
		}
	}
	return found
}

func (d deploymentAt) judgePromotions(before *history.Deployment) {
	for _, group := range d.groups() {
		if !before.TaskGroups[group].AwaitsPromotion() || !d.TaskGroups[group].Promoted {
			continue
		}
		want := d.TaskGroups[group].DesiredCanaries
		healthy := len(d.everMatched(group, func(a *history.Alloc) bool { return a.Healthy() }))
		if healthy < want {
			d.j.violate("promoted-early", d.t, ofDeployment(d.Deployment, group, nil), "%s was promoted with %d of the %d canaries of the group %s healthy", d.name(), healthy, want, group)
		} else if !history.Value(d.update(group).AutoPromote) && !d.j.mayHave(history.PromoteDeployment, d.series.Born(), d.t) && d.j.HasCommands {
			d.j.violate("promoted-early", d.t, ofDeployment(d.Deployment, group, nil), "%s was promoted by nobody, though the group %s has no auto_promote", d.name(), group)
		}
	}
}

func (d deploymentAt) judgeSuccess() {
	for _, group := range d.groups() {
		rollout := d.TaskGroups[group]
		// A system job's deployment wants fewer as nodes leave.
		if healthy := len(d.everMatched(group, (*history.Alloc).Healthy)); healthy < rollout.DesiredTotal && *d.spec.Type == api.JobTypeService {
			d.j.violate("succeeded-early", d.t, offBy(rollout.DesiredTotal-healthy, ofDeployment(d.Deployment, group, nil)), "%s succeeded with %d of the %d allocations of the group %s healthy", d.name(), healthy, rollout.DesiredTotal, group)
		} else if rollout.AwaitsPromotion() {
			d.j.violate("succeeded-early", d.t, ofDeployment(d.Deployment, group, nil), "%s succeeded before the canaries of the group %s were promoted", d.name(), group)
		}
	}
}

// deadlineSlack covers the delay with which we learn of the placement or the health that starts a progress deadline.
const deadlineSlack = 2500 * time.Millisecond

func (d deploymentAt) judgeFailure(before *history.Deployment) {
	if !d.j.HasCommands || d.j.mayHave(history.FailDeployment, d.series.Born(), d.t) || d.j.mayHave(history.SetHealth, d.series.Born(), d.t) {
		return
	}
	overdue := false
	for _, group := range d.groups() {
		if len(d.everMatched(group, (*history.Alloc).Unhealthy)) > 0 {
			return
		}
		placed := d.everMatched(group, func(*history.Alloc) bool { return true })
		if limit := history.Value(d.update(group).ProgressDeadline); limit > 0 && len(placed) > 0 {
			progress := d.series.Born()
			for _, healthy := range d.everMatched(group, (*history.Alloc).Healthy) {
				// Nomad counts from when the client found it healthy, which can be long before a cut-off client says so.
				found := history.Time(healthy.Value.DeploymentStatus.Timestamp.UnixNano()) + d.j.clockOffset(healthy.Value.NodeID)
				if healthy.At < d.t-deadlineSlack && d.j.connected(healthy.Value.NodeID, found, healthy.At) {
					progress = max(progress, min(found, healthy.At))
				}
			}
			overdue = overdue || d.t-progress > limit-deadlineSlack
		}
	}
	if pausedAt := d.series.Since(d.t-1, isPaused); isPaused(before) && d.t-pausedAt > deadlineSlack {
		d.j.violate("failed-while-paused", d.t, ofDeployment(d.Deployment, "", nil), "%s was paused and had no unhealthy allocation, and failed: %s", d.name(), d.StatusDescription)
	} else if !overdue {
		d.j.violate("failed-early", d.t, ofDeployment(d.Deployment, "", nil), "%s failed with no unhealthy allocation, and before its progress deadline: %s", d.name(), d.StatusDescription)
	}
}

func isPaused(d *history.Deployment) bool { return d.Status == api.DeploymentStatusPaused }

// judgeRevert goes by the deployments that have succeeded, and not by the flag that Nomad sets on their versions.
func (d deploymentAt) judgeRevert() {
	job := d.j.Jobs.Get(d.Job())
	before, after := job.At(d.t-1), job.At(d.t)
	if before == nil || after == nil || before.JobVersion != d.Version() || before.Stop || d.j.ReplacedAt != 0 || !d.j.HasCommands || d.j.mayHave(history.MarkVersion, 0, d.t) {
		return
	}
	var stable *api.Job
	for _, s := range d.j.WorkOf(d.Job()).Deployments {
		if other := s.Known(d.t); other != nil && other.Status == api.DeploymentStatusSuccessful && other.JobCreateIndex == d.JobCreateIndex {
			stable = d.j.Spec(d.Job(), other.Version())
		}
	}
	reverts := count(d.groups(), func(group string) bool { return history.Value(d.update(group).AutoRevert) })
	reverted := after.Version > before.Version
	subject := ofDeployment(d.Deployment, "", nil)
	switch {
	case reverted && reverts == 0:
		d.j.violate("reverted-wrongly", d.t, subject, "%s failed, and the job was reverted though no group has auto_revert", d.name())
	case reverted && (stable == nil || !sameGroups(stable, after.Spec)):
		d.j.violate("reverted-wrongly", d.t, subject, "%s failed, and the job was reverted to something other than its last stable version", d.name())
	case !reverted && reverts == len(d.groups()) && stable != nil && !sameGroups(stable, before.Spec):
		d.j.violate("not-reverted", d.t, subject, "%s failed, and the job was not reverted to version %d in spite of auto_revert", d.name(), *stable.Version)
	}
}

// sameGroups reports whether two versions of a job ask for the same.
func sameGroups(a, b *api.Job) bool { return slices.EqualFunc(a.TaskGroups, b.TaskGroups, sameGroup) }

// sameGroup leaves out the scaling policy, which has indexes of its own.
func sameGroup(a, b *api.TaskGroup) bool {
	left, right := *a, *b
	left.Scaling, right.Scaling = nil, nil
	return reflect.DeepEqual(left, right)
}

func (j *judge) judgePause(s *deploymentSeries) {
	if _, was := s.When(isPaused); !was {
		return
	}
	for _, alloc := range j.attached[s.First().ID] {
		a := alloc.First()
		if a.DeploymentID == s.First().ID && j.isUpdate(alloc) && s.Always(j.placedFrom(alloc), alloc.Born(), isPaused) {
			j.violate("updated-while-paused", alloc.Born(), ofDeployment(s.First(), a.TaskGroup, []*history.Alloc{a}), "%s replaced a running allocation while its deployment was paused", a.Label())
		}
	}
}

// dueProgress expects a deployment that gets nowhere to fail. dueDeployments waits for that in more cases than it is owed.
func (ix deadlines) dueProgress(t history.Time) (due []Pending) {
	if ix.cannotSchedule(t) != "" {
		return nil
	}
	for _, d := range ix.activeDeployments(t) {
		s := ix.Deployments.Get(d.ID)
		spec := ix.Spec(d.Job(), d.Version())
		// Nomad keeps one timer for all groups, and does not say what a pause does to it.
		if _, paused := s.When(isPaused); paused || d.Status != api.DeploymentStatusRunning || len(spec.TaskGroups) != 1 {
			continue
		}
		rollout, limit := d.TaskGroups[*spec.TaskGroups[0].Name], history.Value(history.Value(spec.TaskGroups[0].Update).ProgressDeadline)
		if rollout == nil || rollout.PlacedAllocs == 0 || limit == 0 || limit > horizon {
			continue
		}
		if want := rollout.DesiredTotal; rollout.HealthyAllocs < want && !rollout.AwaitsPromotion() || rollout.AwaitsPromotion() && rollout.HealthyAllocs < rollout.DesiredCanaries {
			due = append(due, Pending{
				What: "the deployment " + history.Short(d.ID) + " of " + d.JobID + " to fail at its progress deadline", By: max(s.Changed(t), ix.lastFault("", t)) + limit + grace,
				owed: true, kind: "deadline-ignored", subject: ofDeployment(d, "", nil),
			})
		}
	}
	return due
}
