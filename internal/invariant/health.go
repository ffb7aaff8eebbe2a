package invariant

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const manualHealth = "manual"

var healthPaced = Invariant{
	Check: "health-paced",
	Rule:  "An allocation is healthy once its tasks have run for min_healthy_time, and unhealthy only when one fails or healthy_deadline is over.",
	Docs:  "docs/job-specification/update#min_healthy_time",
	Kinds: []string{"healthy-too-soon", "unhealthy-too-soon", "manual-ignored", "never-decided"},
	needs: inspections,
	placement: func(j *judge, s *allocSeries) {
		if t, decided := s.When(func(a *history.Alloc) bool { return a.DeploymentStatus.Healthy != nil }); decided {
			j.judgeHealth(s, t)
		}
	},
	due: deadlines.dueHealthDecisions,
}

// healthTimes returns the settings by which an allocation's health is decided: a deployment's, or else a drain's.
func healthTimes(a *history.Alloc, v version) (minHealthy, deadline time.Duration) {
	if update := history.Value(v.group.Update); a.DeploymentID != "" {
		return history.Value(update.MinHealthyTime), history.Value(update.HealthyDeadline)
	}
	migrate := history.Value(v.group.Migrate)
	return history.Value(migrate.MinHealthyTime), history.Value(migrate.HealthyDeadline)
}

func (j *judge) judgeHealth(s *allocSeries, t history.Time) {
	a, first := s.At(t), s.First()
	decided := a.DeploymentStatus.Timestamp
	v, known := j.versionOf(a)
	// After an update in place, the client may have gone by either version.
	if !known || !sameVersion(a, first) || a.DeploymentID != first.DeploymentID || decided.IsZero() || !a.Wanted() || a.Lost() ||
		j.agentDisturbed(a.NodeName, s.Born(), t) || j.mayHave(history.SetHealth, s.Born(), t) {
		return
	}
	if a.DeploymentID != "" && history.Value(history.Value(v.group.Update).HealthCheck) == manualHealth {
		// A client may still mark an allocation that has failed.
		if a.Healthy() && j.HasCommands {
			j.violate("manual-ignored", t, ofAllocs(a), "%s was found healthy, though its health_check is manual", a.Label())
		}
		return
	}
	minHealthy, deadline := healthTimes(a, v)
	troubled := false
	var received, started int64
	for _, l := range j.wholeTasksOf(s) {
		var taskStarted int64
		for _, e := range l.events {
			switch {
			case e.Time > decided.UnixNano():
			case e.is(api.TaskReceived):
				received = max(received, e.Time)
			case e.is(api.TaskStarted) && taskStarted == 0:
				taskStarted = e.Time
			case e.FailsTask || e.is(api.TaskRestarting, api.TaskKilling, api.TaskSetupFailure) || e.is(api.TaskTerminated) && (l.isMain() || l.isSidecar() || !e.succeeded()):
				troubled = true
			}
		}
		if l.isMain() && a.Healthy() && taskStarted == 0 {
			j.violate("healthy-too-soon", t, ofAllocs(a), "%s was found healthy before its task %s had started", a.Label(), l.spec.Name)
			return
		} else if l.isMain() {
			started = max(started, taskStarted)
		}
	}
	switch ran, waited := decided.Sub(time.Unix(0, started)), decided.Sub(time.Unix(0, received)); {
	case received == 0:
	case a.Healthy() && ran < minHealthy-timerSlack:
		j.violate("healthy-too-soon", t, ofAllocs(a), "%s was found healthy after %s, though min_healthy_time is %s", a.Label(), history.Seconds(ran), minHealthy)
	case a.Unhealthy() && !troubled && !a.Failed() && waited < deadline-timerSlack:
		j.violate("unhealthy-too-soon", t, ofAllocs(a), "%s was found unhealthy after %s with no failure, though healthy_deadline is %s", a.Label(), history.Seconds(waited), deadline)
	}
}

// dueHealthDecisions is for the allocations whose health nothing but a timer stands in the way of.
func (ix deadlines) dueHealthDecisions(t history.Time) (due []Pending) {
	for _, d := range ix.activeDeployments(t) {
		for _, s := range ix.attached[d.ID] {
			a := s.At(t)
			if a == nil || a.DeploymentID != d.ID || !a.Live() || a.DeploymentStatus.Healthy != nil || ix.Rewound(a.ID) || !ix.connected(a.NodeID, t, t) {
				continue
			}
			v, known := ix.versionOf(a)
			if !known || history.Value(history.Value(v.group.Update).HealthCheck) == manualHealth {
				continue
			}
			minHealthy, wait := healthTimes(a, v)
			hasChecks := slices.ContainsFunc(history.ServicesOf(v.group), func(s *api.Service) bool { return len(s.Checks) > 0 })
			steady := !slices.ContainsFunc(v.group.Tasks, func(task *api.Task) bool {
				state := a.TaskStates[task.Name]
				return state.State != history.TaskRunning && history.Value(task.Lifecycle).Hook != api.TaskLifecycleHookPoststop && (task.Lifecycle == nil || state.State != history.TaskDead)
			})
			if steady && !hasChecks {
				wait = minHealthy
			} else if len(a.TaskStates) == 0 || a.PreviousAllocation != "" && a.Pending() {
				continue // the deadline does not run while it waits for the one that it replaces
			}
			since := max(s.Changed(t), ix.connectedSince(a.NodeID, t))
			if fault := ix.lastFault(a.NodeName, t); fault > 0 {
				since = max(since, fault+Resync-grace)
			}
			if wait < horizon {
				due = append(due, Pending{What: "the health of " + a.Label() + " to be decided", By: since + wait + grace, owed: true, kind: "never-decided", subject: ofAllocs(a)})
			}
		}
	}
	return due
}
