package cause

import (
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// This file has the questions about a history that several causes ask. None looks past the violation.

// when returns the first moment at which an allocation matched, if that came no later than the violation.
func (s scene) when(a *allocSeries, match func(*history.Alloc) bool) (history.Time, bool) {
	if a == nil {
		return 0, false
	}
	t, ok := a.When(match)
	return t, ok && t <= s.v.At
}

func (s scene) was(a *allocSeries, match func(*history.Alloc) bool) bool {
	_, ok := s.when(a, match)
	return ok
}

// now is an allocation as it was at the violation.
func (s scene) now(a *allocSeries) *history.Alloc { return a.Known(max(s.v.At, a.Born())) }

func toldToStop(a *history.Alloc) bool { return !a.Wanted() }
func migrating(a *history.Alloc) bool  { return a.DesiredTransition.Migrate }

// previous returns the allocation that one replaced, or nil.
func (s scene) previous(a *allocSeries) *allocSeries {
	return s.Allocs.Get(a.First().PreviousAllocation)
}

// siblings returns the other allocations so far of one's group.
func (s scene) siblings(a *allocSeries) []*allocSeries {
	return where(s.WorkOf(a.First().Job()).Allocs, func(b *allocSeries) bool {
		return b != a && b.Born() <= s.v.At && b.First().TaskGroup == a.First().TaskGroup
	})
}

// replacements returns the allocations that name one as their predecessor.
func (s scene) replacements(a *allocSeries) []*allocSeries {
	return where(s.siblings(a), func(b *allocSeries) bool { return b.First().PreviousAllocation == a.First().ID })
}

// onNode returns the allocations that had been placed on a node by the violation.
func (s scene) onNode(nodeID string) []*allocSeries {
	return where(s.AllocsOn(nodeID), func(a *allocSeries) bool { return a.Born() <= s.v.At })
}

// holding returns the allocations that hold resources on a node at t.
func (s scene) holding(nodeID string, t history.Time) []*allocSeries {
	return where(s.AllocsOn(nodeID), func(a *allocSeries) bool { return a.At(t) != nil && !a.At(t).Ended() })
}

// group returns an allocation's group in the job version that it had at the violation. It is empty if that is not known.
func (s scene) group(a *allocSeries) api.TaskGroup { return history.Value(s.GroupOf(s.now(a))) }

func (s scene) disconnect(a *allocSeries) history.Disconnect {
	return history.DisconnectOf(new(s.group(a)))
}

func (s scene) jobType(a *allocSeries) string {
	if job := s.Jobs.Get(a.First().Job()).Known(a.Born()); job != nil {
		return job.Type()
	}
	return ""
}

// nodeStatus is that of an allocation's node at t.
func (s scene) nodeStatus(a *allocSeries, t history.Time) string {
	return history.Value(s.Nodes.Get(a.First().NodeID).Known(t)).Status
}

// trigger says what brought about the evaluation that placed an allocation.
func (s scene) trigger(a *allocSeries) string {
	return history.Value(s.Evals.Get(a.First().EvalID).Last()).TriggeredBy
}

// purgedAt returns when an allocation's job was purged, if that came no later than the violation.
func (s scene) purgedAt(a *allocSeries) (history.Time, bool) {
	for _, state := range s.Jobs.Get(a.First().Job()).Between(a.Born(), s.v.At) {
		if state.Value == nil {
			return state.At, true
		}
	}
	return 0, false
}

// reconnectedAt returns when an unknown allocation was first reported on again.
func (s scene) reconnectedAt(a *allocSeries) (history.Time, bool) {
	away, was := s.when(a, (*history.Alloc).Unknown)
	for _, state := range a.Between(away, s.v.At) {
		if was && state.Value != nil && (state.Value.Running() || state.Value.Pending()) {
			return state.At, true
		}
	}
	return 0, false
}

// foundNoRoom reports whether an evaluation failed to place an allocation's group from some moment on.
func (s scene) foundNoRoom(a *allocSeries, from history.Time) bool {
	return slices.ContainsFunc(s.WorkOf(a.First().Job()).Evals, func(e *evalSeries) bool {
		t, failed := e.When(func(e *history.Eval) bool { return !isBlocked(e) && e.FailedTGAllocs[a.First().TaskGroup] != nil })
		return failed && from <= t && t <= s.v.At
	})
}

func isBlocked(e *history.Eval) bool { return e.Status == api.EvalStatusBlocked }

// vacant reports whether nothing has taken an allocation's place.
func (s scene) vacant(a *allocSeries) bool {
	mine := a.First()
	_, purged := s.purgedAt(a)
	return !purged && !s.now(a).DeploymentStatus.Canary && !slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
		return b.Born() > a.Born() && (b.First().PreviousAllocation == mine.ID || b.First().Name == mine.Name && !s.now(b).DeploymentStatus.Canary)
	})
}

// deployment returns the latest deployment of an allocation's job at t. It is empty if there is none.
func (s scene) deployment(a *allocSeries, t history.Time) history.Deployment {
	for _, d := range slices.Backward(s.WorkOf(a.First().Job()).Deployments) {
		if d.Born() <= t {
			return *d.Known(t)
		}
	}
	return history.Deployment{}
}

func (s scene) awaitsPromotion(a *allocSeries) bool {
	d := s.deployment(a, s.v.At)
	return d.Active() && d.TaskGroups[a.First().TaskGroup].AwaitsPromotion()
}

// updatedInPlace returns an allocation's group as it began and as it was at the violation, if those are of two job versions.
func (s scene) updatedInPlace(a *allocSeries) (began, now *api.TaskGroup, ok bool) {
	began, now = s.GroupOf(a.First()), s.GroupOf(s.now(a))
	return began, now, began != nil && now != nil && began != now
}

// tasksDiffer reports whether some task has another value of something in a second version of its group.
func tasksDiffer[T any](a, b *api.TaskGroup, of func(*api.Task) T) bool {
	return slices.ContainsFunc(a.Tasks, func(task *api.Task) bool {
		i := slices.IndexFunc(b.Tasks, func(other *api.Task) bool { return other.Name == task.Name })
		return i >= 0 && !reflect.DeepEqual(of(task), of(b.Tasks[i]))
	})
}

// faultsOn returns the faults in force at t that stopped a client's agent or stood between it and a server.
func (s scene) faultsOn(client string, t history.Time) []*history.FaultSpan {
	return where(s.Faults, func(f *history.FaultSpan) bool { return f.From <= t && t <= f.To && s.Isolates(f, client) })
}

func isPartition(f *history.FaultSpan) bool { return f.DropsPackets() && f.Loss == 0 }

// hasEvent reports whether any task of an allocation has had an event of a type, by the violation.
func (s scene) hasEvent(a *allocSeries, kind string) bool {
	for _, task := range s.now(a).TaskStates {
		if slices.ContainsFunc(task.Events, func(e history.TaskEvent) bool { return e.Type == kind }) {
			return true
		}
	}
	return false
}

// logLag is how long after the answer to a request its panic may reach us in the log.
const logLag = 3 * time.Second

// ofSchedulerPanic makes a cause of what was so when a scheduler recovered from a panic over the violation's job.
// Whether that panic was in the right function is for its own violation of no-panic to say.
func ofSchedulerPanic(marked func(s scene, job history.JobKey, at history.Time) bool) explainer {
	return func(s scene) bool {
		return slices.ContainsFunc(s.Agents, func(state history.State[history.AgentEvent]) bool {
			e := state.Value
			if e.Kind != history.AgentPanicked || state.At > s.v.At+logLag || s.v.Check == "no-panic" && (state.At != s.v.At || e.Host != s.v.Agent) {
				return false
			}
			p := e.Panic()
			return !p.Fatal && s.IsServer(e.Host) && p.JobID != "" && (s.v.Job == "" || s.v.Job == p.JobID) &&
				marked(s, history.JobKey{Namespace: p.Namespace, ID: p.JobID}, state.At)
		})
	}
}
