package invariant

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// deadlines works out what Nomad still has to do at a moment, and by when.
type deadlines struct{ *queries }

// This file and due_allocs.go work out what Nomad still has to do at a moment, and by when.

// drainerLag covers the second for which the drainer batches its work.
const drainerLag = 1500 * time.Millisecond

// watcherLag covers the second for which a deployment's watcher batches its work, and the time that it takes to notice.
const watcherLag = 2 * time.Second

// nackTimeout is how long the broker waits for a worker to answer.
const nackTimeout = time.Minute

// keepAlive is how long a call can hang on a server that has fallen silent, even one that another server has passed on.
const keepAlive = 40 * time.Second

func (ix deadlines) dueEvals(t history.Time) []Pending {
	if ix.cannotSchedule(t) != "" {
		return nil
	}
	var due []Pending
	for _, s := range ix.evals.during(t, t) {
		e := s.At(t)
		if e == nil || !isPending(e) {
			continue
		}
		// A new leader restarts an evaluation's Wait.
		at := max(s.Born()+e.Delay(), s.Changed(t), ix.lastFault("", t)+e.Wait)
		if len(ix.Scheduler.States) > 0 {
			at = max(at, min(t, ix.Scheduler.Changed(t)))
		}
		if at <= t+horizon+ix.clockSkewDelay(s) {
			// If its worker was on a server that a fault took away, it is retried only after the nack timeout.
			if fault := ix.lastFault("", t); fault > 0 {
				at = max(at, fault+nackTimeout)
			}
			due = append(due, Pending{What: "the evaluation " + e.String(), By: at + grace, owed: true, kind: "still-pending", subject: ofEval(e)})
		}
	}
	return due
}

// clockSkewDelay is how much of an evaluation's delay is due to a client's clock being ahead. The servers count a
// reschedule delay from the time of failure that the client reports.
func (ix deadlines) clockSkewDelay(s *evalSeries) (ahead time.Duration) {
	e := s.First()
	if e.Delay() <= horizon {
		return 0
	}
	for _, alloc := range ix.WorkOf(e.Job()).Allocs {
		if a := alloc.Last(); a.FollowupEvalID == e.ID && a.Failed() {
			ahead = max(ahead, min(e.Delay(), finishedAt(a).Sub(time.Unix(0, e.CreateTime))))
		}
	}
	return ahead
}

func (ix deadlines) dueNodes(t history.Time) []Pending {
	if !ix.hasQuorum(t, t) {
		return nil
	}
	var due []Pending
	for _, s := range ix.nodes.during(t, t) {
		node := s.At(t)
		if node == nil {
			continue
		}
		isolated := slices.ContainsFunc(ix.faults.during(t, t), func(f *history.FaultSpan) bool { return ix.Isolates(f, node.Name) })
		if !isolated && !node.Ready() && !ix.abandoned(s, t) {
			// The client's back-off grows with the heartbeat's length.
			by := max(ix.lastFault(node.Name, t), s.Changed(t)) + startGrace + min(ix.Heartbeat, horizon)
			owed := true
			for _, fault := range ix.faults.during(t, t) {
				if ix.hangsClients(fault) {
					by = max(by, fault.From+keepAlive+startGrace)
					// A server that is cut off from the others can hold the client's watch on its allocations for minutes.
					owed = owed && (fault.AgentFrozen || !isInitializing(node))
				}
			}
			due = append(due, Pending{What: node.Name + " to be ready again", By: by, owed: owed, kind: "node-not-ready", subject: ofAgent(node.Name)})
		}
		if expiry := ix.lastExpiry(node, t); expiry > 0 && ix.Heartbeat < history.LongHeartbeat && t < expiry+ix.Heartbeat {
			// The evaluation at the end of lost_after can run a millisecond early and do nothing. The next missed
			// heartbeat then marks the allocation lost.
			due = append(due, Pending{What: "the servers to give up on " + node.Name, By: expiry + ix.Heartbeat})
		}
		since, silent := ix.silentSince(node.Name, t)
		if ix.abandoned(s, t) {
			since, silent = max(ix.LastWipe(node.Name, t), ix.lastFault("", t)), true
		}
		if silent && node.Ready() && ix.Heartbeat < history.LongHeartbeat {
			// A client that only drops inbound packets still gets one more heartbeat through.
			due = append(due, Pending{What: "the servers to miss " + node.Name, By: since + 2*ix.Heartbeat + grace})
		}
	}
	return due
}

// lastExpiry returns when lost_after last ran out, up to t, for an allocation still unknown on a disconnected node.
func (ix deadlines) lastExpiry(node *history.Node, t history.Time) (last history.Time) {
	if !isDisconnected(node) {
		return 0
	}
	for _, s := range ix.nodeAllocs[node.ID].during(t, t) {
		a := s.At(t)
		if a == nil || !a.Unknown() {
			continue
		}
		if v, ok := ix.versionOf(a); ok {
			window := history.DisconnectOf(v.group)
			if expiry := s.Since(t, (*history.Alloc).Unknown) + window.LostAfter; window.LostAfter > 0 && window.Replace && expiry <= t {
				last = max(last, expiry)
			}
		}
	}
	return last
}

func (ix deadlines) dueDeployments(t history.Time) []Pending {
	if ix.cannotSchedule(t) != "" {
		return nil
	}
	var due []Pending
	for _, d := range ix.activeDeployments(t) {
		job := ix.Jobs.Get(d.Job()).At(t)
		if d.Status != api.DeploymentStatusRunning {
			continue
		}
		changed := max(ix.Deployments.Get(d.ID).Changed(t), ix.lastFault("", t))
		name := fmt.Sprintf("the deployment %s of %s", history.Short(d.ID), d.JobID)
		allHealthy, toPromote, byHand := !ix.hasPendingEval(d.Job(), t) && !ix.hasEval(d.Job(), t, isBlocked), false, false
		for _, group := range job.Spec.TaskGroups {
			rollout, update := d.TaskGroups[*group.Name], history.Value(group.Update)
			if rollout == nil {
				continue
			}
			want := rollout.DesiredTotal
			if rollout.AwaitsPromotion() {
				want, toPromote, byHand = rollout.DesiredCanaries, true, byHand || !history.Value(update.AutoPromote)
			}
			open := allocsAt(ix.groupAllocs[groupKey{d.Job(), *group.Name}], t, (*history.Alloc).Wanted)
			healthy := count(open, func(a *history.Alloc) bool { return a.DeploymentID == d.ID && a.Running() && a.Healthy() })
			groupHealthy := healthy >= want && rollout.HealthyAllocs >= want && !slices.ContainsFunc(open, func(a *history.Alloc) bool { return !a.Live() })
			allHealthy = allHealthy && groupHealthy
			for _, a := range open {
				if a.DeploymentID == d.ID && a.Failed() && !a.DesiredTransition.Reschedule {
					due = append(due, Pending{What: name + " to allow the reschedule of " + a.Label(), By: ix.Allocs.Get(a.ID).Changed(t) + watcherLag})
				}
			}
			if limit := history.Value(update.ProgressDeadline); !groupHealthy && limit > 0 && changed+limit <= t+horizon {
				due = append(due, Pending{What: "the progress deadline of " + name, By: changed + limit + grace})
			}
		}
		if allHealthy && !byHand {
			next := wording.Either(toPromote, " to promote its healthy canaries", " to end, all its allocations being healthy")
			due = append(due, Pending{
				What: name + next, By: max(changed, ix.lastAllocChange(d.Job(), job.Spec, t)) + grace, owed: true,
				kind: wording.Either(toPromote, "deployment-not-promoted", "deployment-not-ended"), subject: ofDeployment(d, "", nil),
			})
		}
	}
	return due
}

func (ix deadlines) lastAllocChange(key history.JobKey, spec *api.Job, t history.Time) (last history.Time) {
	for _, group := range spec.TaskGroups {
		for _, s := range ix.groupAllocs[groupKey{key, *group.Name}].during(t-grace, t) {
			last = max(last, s.Changed(t))
		}
	}
	return last
}

func (ix deadlines) dueDrains(t history.Time) []Pending {
	if !ix.hasQuorum(t, t) {
		return nil
	}
	var due []Pending
	for _, s := range ix.drains.during(t, t) {
		node := s.At(t)
		changed := max(s.Changed(t), ix.lastFault("", t))
		if deadline, _ := ix.drainDeadline(node.ID, t); deadline <= t+horizon {
			due = append(due, Pending{
				What: "the drain of " + node.Name + " to end at its deadline", By: max(deadline, changed) + grace,
				owed: true, kind: "drain-past-deadline", subject: ofAgent(node.Name),
			})
		}
		for _, alloc := range ix.nodeAllocs[node.ID].during(t-grace, t) {
			changed = max(changed, alloc.Changed(t))
		}
		due = append(due, Pending{What: "the drainer's next look at " + node.Name, By: changed + drainerLag})
		// A drain may wait for a node that is out of touch.
		owed, empty := ix.connected(node.ID, t, t), !ix.IsShared(node.Name)
		// A purged job's task runs on through its shutdown delay.
		empty = empty && !slices.ContainsFunc(ix.processes.during(t, t), func(p *history.Life) bool {
			return p.Host == node.Name && ix.Allocs.Get(p.AllocID).At(t) == nil
		})
		for _, a := range ix.neighbours(node.ID, t) {
			if v, ok := ix.versionOf(a); ok && v.kind() == api.JobTypeSystem {
				continue
			}
			empty, owed = false, owed && !ix.Rewound(a.ID)
			if spec := ix.movable(a, t); spec != nil {
				by := max(changed, ix.lastAllocChange(a.Job(), spec, t)) + grace
				due = append(due, Pending{What: "the drain to move " + a.Label(), By: by, owed: owed, kind: "drain-not-moving", subject: ofAllocs(a)})
			}
		}
		if empty && owed {
			due = append(due, Pending{
				What: "the drain of " + node.Name + " to end, the node being empty", By: changed + grace,
				owed: true, kind: "drain-not-ended", subject: ofAgent(node.Name),
			})
		}
	}
	return due
}

// movable returns the allocation's job if its migrate block would let a drain move it now.
func (ix deadlines) movable(a *history.Alloc, t history.Time) *api.Job {
	versions := ix.jobVersions(groupOf(a), t, t)
	if !a.Wanted() || isMigrating(a) || len(versions) != 1 {
		return nil
	}
	v := versions[0]
	if v.group == nil || v.kind() != api.JobTypeService || int(ix.countOf(groupOf(a), drainerCounts).at(t)) <= v.minHealthy() {
		return nil
	}
	return v.job
}

func (ix deadlines) dueWork(t history.Time) []Pending {
	return slices.Concat(ix.dueNodes(t), ix.dueRegistrations(t), ix.dueVotes(t), ix.dueAllocs(t), ix.dueDeployments(t), ix.dueDrains(t))
}
