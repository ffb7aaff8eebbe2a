package invariant

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// maxKillTimeout is where a client's default configuration cuts a kill_timeout off.
const maxKillTimeout = 30 * time.Second

// healthLag is how long after min_healthy_time the servers should have heard.
const healthLag = 3 * time.Second

// holdBackLag is how long a client gets to show that it is not holding an allocation back.
const holdBackLag = 2 * time.Second

// stopLag is how much later than the servers a client may begin a kill_timeout, and see its end.
const stopLag = 3 * time.Second

func (ix deadlines) dueAllocs(t history.Time) []Pending {
	var due []Pending
	add := func(a *history.Alloc, p Pending) {
		if p.What != "" {
			p.What, p.subject = a.Label()+" "+p.What, ofAllocs(a)
			due = append(due, p)
		}
	}
	for _, s := range ix.allocs.during(t, t) {
		a := s.At(t)
		if a == nil || a.Ended() || ix.Rewound(a.ID) || !ix.connected(a.NodeID, t, t) {
			continue
		}
		v, known := ix.versionOf(a)
		switch since := max(s.Changed(t), ix.connectedSince(a.NodeID, t)); {
		case !known:
		case a.Unknown():
			add(a, Pending{What: "to be reported on by its client, which is back", By: since + startGrace, owed: true, kind: "alloc-still-unknown"})
		case !a.Wanted():
			add(a, ix.dueStop(s, t))
		default:
			add(a, ix.dueStart(a, v, since, t))
			add(a, ix.dueHealth(a, v, since, t))
		}
	}
	// The servers are done with purged and lost allocations, but their processes may still run.
	for _, p := range ix.processes.during(t, t) {
		s := ix.Allocs.Get(p.AllocID)
		if a := s.Known(t); a != nil && (s.At(t) == nil || a.Lost()) && ix.connected(a.NodeID, t, t) {
			stop := ix.dueStop(s, t)
			stop.owed, stop.kind, stop.By = false, "", stop.By-grace+stopLag // processesMatch reports it if it keeps running
			add(a, stop)
		} else if a != nil {
			add(a, ix.dueStopAfterDisconnect(s, p, t))
		}
	}
	return due
}

// dueStopAfterDisconnect expects a cut-off client to obey stop_on_client_after, unless its agent was stopped and lost the
// timer.
func (ix deadlines) dueStopAfterDisconnect(s *allocSeries, p *history.Life, t history.Time) Pending {
	first, firstKnown := ix.versionOf(s.First())
	current, known := ix.versionOf(s.Known(t))
	if !firstKnown || !known {
		return Pending{}
	}
	// The client may not have heard of a change.
	after := history.DisconnectOf(first.group).StopAfter
	if after == 0 || after != history.DisconnectOf(current.group).StopAfter {
		return Pending{}
	}
	plan, _ := ix.stopPlanOf(s, t) // called late, since it reads every state of the allocation
	if !plan.exact || plan.hasPoststop {
		return Pending{}
	}
	since, cut := ix.cutOffSince(p.Host, t)
	interrupted := slices.ContainsFunc(ix.faults.during(s.Born(), t), func(f *history.FaultSpan) bool { return f.Host == p.Host && f.StopsAgent() })
	if by := since + after + plan.takes; cut && !interrupted && by <= t+horizon {
		return Pending{What: "to be stopped by its cut-off client, as stop_on_client_after says", By: by + min(ix.Heartbeat, horizon) + grace, owed: true, kind: "stop-after-ignored"}
	}
	return Pending{}
}

func (ix *queries) connectedSince(nodeID string, t history.Time) history.Time {
	if ready := ix.ready[nodeID].during(t, t); len(ready) > 0 {
		return max(ready[0], ix.lastFault(ix.Nodes.Get(nodeID).First().Name, t))
	}
	return t
}

// stopPlan is the timetable of an allocation that is to stop.
type stopPlan struct {
	signalAt, killBy history.Time
	// takes is the longest from the client's decision to the end.
	takes time.Duration
	// exact is set if no client's max_kill_timeout can change killBy.
	exact, hasPoststop bool
}

func (ix *queries) stopPlanOf(s *allocSeries, t history.Time) (plan stopPlan, known bool) {
	a := s.Known(t)
	v, known := ix.versionOf(a)
	if !known {
		return plan, false
	}
	markedAt, marked := s.When(func(a *history.Alloc) bool { return !a.Wanted() })
	if !marked || markedAt > t {
		markedAt = s.Changed(t)
	}
	delay, timeout := history.Value(v.group.ShutdownDelay), time.Duration(0)
	// Leaders, main tasks and sidecars are stopped in turn.
	for _, task := range v.group.Tasks {
		delay, timeout = delay+task.ShutdownDelay, timeout+history.Value(task.KillTimeout)
		plan.hasPoststop = plan.hasPoststop || history.Value(task.Lifecycle).Hook == api.TaskLifecycleHookPoststop
	}
	if a.DesiredTransition.NoShutdownDelay {
		delay = 0
	}
	plan.signalAt = max(markedAt, ix.connectedSince(a.NodeID, t)) + delay
	plan.killBy, plan.takes, plan.exact = plan.signalAt+timeout, delay+timeout, timeout <= maxKillTimeout
	return plan, true
}

func (ix deadlines) dueStop(s *allocSeries, t history.Time) Pending {
	plan, known := ix.stopPlanOf(s, t)
	if !known || plan.signalAt > t+horizon {
		return Pending{}
	}
	return Pending{What: "to stop", By: min(plan.killBy, plan.signalAt+maxKillTimeout) + grace, owed: plan.exact && !plan.hasPoststop, kind: "alloc-not-stopped"}
}

func (ix deadlines) dueStart(a *history.Alloc, v version, since, t history.Time) Pending {
	var restart Pending
	restarting := false
	for _, task := range v.group.Tasks {
		state := a.TaskStates[task.Name]
		if n := len(state.Events); state.State == history.TaskPending && n > 0 && state.Events[n-1].Type == api.TaskRestarting {
			restarting = true
			if at := since + state.Events[n-1].StartDelay; at <= t+horizon && at+grace > restart.By {
				restart = Pending{What: "to restart its task " + task.Name, By: at + grace}
			}
		}
	}
	if restarting {
		return restart
	}
	if !a.Pending() {
		// The main tasks wait for those that come before them, which may take any time.
		starting := slices.ContainsFunc(v.group.Tasks, func(task *api.Task) bool {
			return a.TaskStates[task.Name].State == history.TaskPending && history.Value(task.Lifecycle).Hook != api.TaskLifecycleHookPoststop
		})
		if starting {
			return Pending{What: "to start all its tasks", By: since + grace}
		}
		return Pending{}
	}

	if waitsForVolumes(a, v) {
		return Pending{What: "to start, unless it waits for a volume", By: since + holdBackLag} // dueClaims has the rest
	}

	// A client may delay an allocation until those that it replaces have stopped. Otherwise it soon starts on a task.
	begun := false
	for _, task := range a.TaskStates {
		begun = begun || slices.ContainsFunc(task.Events, func(e history.TaskEvent) bool { return e.Type != api.TaskReceived })
	}
	for _, s := range ix.nodeAllocs[a.NodeID].during(since, t) {
		if other := s.Known(t); !other.Wanted() && other.ID != a.ID {
			if !other.Ended() && s.At(t) != nil && !begun {
				return Pending{What: "to start, unless it is held back", By: since + holdBackLag}
			}
			since = max(since, s.Changed(t))
		}
	}
	// One that it has evicted holds it back also after a purge, for as long as that one's task runs.
	if !begun && slices.ContainsFunc(ix.processes.during(t, t), func(p *history.Life) bool {
		return history.Value(ix.Allocs.Get(p.AllocID).Known(t)).PreemptedByAllocation == a.ID
	}) {
		return Pending{What: "to start, unless it is held back", By: since + holdBackLag}
	}
	if previous := ix.Allocs.Get(a.PreviousAllocation); previous.At(t) != nil {
		disk := history.Value(v.group.EphemeralDisk)
		if !previous.At(t).Ended() && (history.Value(disk.Migrate) || history.Value(disk.Sticky)) {
			return Pending{}
		}
		since = max(since, previous.Changed(t))
		// A client that fails to read the previous allocation tries again within a minute.
		if fault := ix.lastFault(a.NodeName, t); fault > previous.Born() {
			since = max(since, fault+time.Minute-startGrace+grace)
		}
	}
	// Once a client has begun, a template or a download can keep a task waiting for ever.
	return Pending{What: "to start", By: since + startGrace + 3*ix.StartLag, owed: len(a.TaskStates) == 0 && a.PreviousAllocation == "", kind: "alloc-not-started"}
}

// dueHealth expects an allocation's health to be decided, if a deployment or a drain is waiting for that.
func (ix deadlines) dueHealth(a *history.Alloc, v version, since, t history.Time) Pending {
	if !a.Running() || a.DeploymentStatus.Healthy != nil {
		return Pending{}
	}
	var minHealthy, deadline time.Duration
	if d := ix.Deployments.Get(a.DeploymentID).At(t); d != nil && d.Active() {
		update := history.Value(v.group.Update)
		if history.Value(update.HealthCheck) == "manual" {
			return Pending{}
		}
		minHealthy, deadline = history.Value(update.MinHealthyTime), history.Value(update.HealthyDeadline)
	} else if v.kind() == api.JobTypeService && len(ix.drains.during(t, t)) > 0 {
		migrate := history.Value(v.group.Migrate)
		minHealthy, deadline = history.Value(migrate.MinHealthyTime), history.Value(migrate.HealthyDeadline)
	} else {
		return Pending{}
	}

	// A check's first run can come before the task listens, so allow for one more interval.
	wait := minHealthy
	for _, service := range history.ServicesOf(v.group) {
		for _, check := range service.Checks {
			wait = max(wait, minHealthy+check.Interval)
		}
	}
	if deadline <= horizon {
		wait = deadline
	}
	if since+wait > t+horizon || wait >= horizon {
		return Pending{}
	}
	by := since + wait + healthLag
	if fault := ix.lastFault(a.NodeName, t); fault > 0 {
		by = max(by, fault+Resync)
	}
	return Pending{What: "to be found healthy", By: by}
}
