package cause

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// These are the queries that several causes share. None looks at what happened after the violation.

// when returns the first moment at which an allocation matched, if that was by the violation.
func (s search) when(a *allocSeries, match func(*history.Alloc) bool) (history.Time, bool) {
	if a == nil {
		return 0, false
	}
	t, ok := a.When(match)
	return t, ok && t <= s.v.At
}

func (s search) was(a *allocSeries, match func(*history.Alloc) bool) bool {
	_, ok := s.when(a, match)
	return ok
}

// now returns an allocation as it was at the violation.
func (s search) now(a *allocSeries) *history.Alloc { return a.Known(max(s.v.At, a.Born())) }

func toldToStop(a *history.Alloc) bool { return !a.Wanted() }
func notEnded(a *history.Alloc) bool   { return !a.Ended() }
func migrating(a *history.Alloc) bool  { return a.DesiredTransition.Migrate }

func sameNode(a, b *allocSeries) bool { return a.First().NodeID == b.First().NodeID }
func sameName(a, b *allocSeries) bool { return a.First().Name == b.First().Name }

func matchesAt[T any](s *history.Series[T], t history.Time, match func(*T) bool) bool {
	return s.Ever(t, t, match)
}

func (s search) job(a *allocSeries) *history.Series[history.Job] { return s.Jobs.Get(a.First().Job()) }
func (s search) node(a *allocSeries) *nodeSeries                 { return s.Nodes.Get(a.First().NodeID) }
func (s search) evals(a *allocSeries) []*evalSeries              { return s.WorkOf(a.First().Job()).Evals }

// previous returns the allocation that one replaced, or nil.
func (s search) previous(a *allocSeries) *allocSeries {
	return s.Allocs.Get(a.First().PreviousAllocation)
}

// siblings returns the other allocations of an allocation's group that exist by the violation.
func (s search) siblings(a *allocSeries) []*allocSeries {
	return where(s.WorkOf(a.First().Job()).Allocs, func(b *allocSeries) bool {
		return b != a && b.Born() <= s.v.At && b.First().TaskGroup == a.First().TaskGroup
	})
}

func (s search) replacements(a *allocSeries) []*allocSeries {
	return where(s.siblings(a), func(b *allocSeries) bool { return b.First().PreviousAllocation == a.First().ID })
}

func (s search) placedOn(nodeID string) []*allocSeries {
	return where(s.AllocsOn(nodeID), func(a *allocSeries) bool { return a.Born() <= s.v.At })
}

// holding returns the allocations that hold resources on a node at the violation.
func (s search) holding(nodeID string) []*allocSeries {
	return where(s.AllocsOn(nodeID), func(a *allocSeries) bool { return matchesAt(a, s.v.At, notEnded) })
}

// group returns an allocation's group in the job version that it had at the violation. It is empty if that is not known.
func (s search) group(a *allocSeries) api.TaskGroup { return history.Value(s.GroupOf(s.now(a))) }

func (s search) disconnect(a *allocSeries) history.Disconnect {
	return history.DisconnectOf(new(s.group(a)))
}

func (s search) jobType(a *allocSeries) string {
	if job := s.job(a).Known(a.Born()); job != nil {
		return job.Type()
	}
	return ""
}

func (s search) nodeStatus(a *allocSeries, t history.Time) string {
	return history.Value(s.node(a).Known(t)).Status
}

func (s search) trigger(a *allocSeries) string {
	return history.Value(s.Evals.Get(a.First().EvalID).Last()).TriggeredBy
}

// purgedAt returns when an allocation's job was purged, if that was by the violation.
func (s search) purgedAt(a *allocSeries) (history.Time, bool) {
	for _, state := range s.job(a).Between(a.Born(), s.v.At) {
		if state.Value == nil {
			return state.At, true
		}
	}
	return 0, false
}

func (s search) purged(a *allocSeries) bool {
	_, purged := s.purgedAt(a)
	return purged
}

// reconnectedAt returns when the client of an unknown allocation first reported it again.
func (s search) reconnectedAt(a *allocSeries) (history.Time, bool) {
	since, was := s.when(a, (*history.Alloc).Unknown)
	for _, state := range a.Between(since, s.v.At) {
		if was && state.Value != nil && (state.Value.Running() || state.Value.Pending()) {
			return state.At, true
		}
	}
	return 0, false
}

// placementFailed reports whether an evaluation failed to place an allocation's group at or after from.
func (s search) placementFailed(a *allocSeries, from history.Time) bool {
	return slices.ContainsFunc(s.evals(a), func(e *evalSeries) bool {
		t, failed := e.When(func(e *history.Eval) bool {
			return e.Status != api.EvalStatusBlocked && e.FailedTGAllocs[a.First().TaskGroup] != nil
		})
		return failed && from <= t && t <= s.v.At
	})
}

// unreplaced reports whether an allocation lacks a replacement. A canary or a purged job's allocation needs none.
func (s search) unreplaced(a *allocSeries) bool {
	since := a.Born() + 1
	if s.now(a).Unknown() {
		since = a.Since(s.v.At, (*history.Alloc).Unknown) // a replacement from an earlier disconnect has been stopped
	} else if back, reconnected := s.reconnectedAt(a); reconnected && s.now(a).Failed() {
		since = back
	}
	return !s.purged(a) && !s.now(a).DeploymentStatus.Canary && !slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
		return b.Born() > a.Born() && (b.Born() >= since || s.now(b).Wanted()) && (b.First().PreviousAllocation == a.First().ID || sameName(a, b) && !s.now(b).DeploymentStatus.Canary)
	})
}

// deployment returns the latest deployment of an allocation's job by the violation, or an empty one.
func (s search) deployment(a *allocSeries) history.Deployment {
	for _, d := range slices.Backward(s.WorkOf(a.First().Job()).Deployments) {
		if d.Born() <= s.v.At {
			return *d.Known(s.v.At)
		}
	}
	return history.Deployment{}
}

func (s search) awaitsPromotion(a *allocSeries) bool {
	d := s.deployment(a)
	return d.Active() && d.TaskGroups[a.First().TaskGroup].AwaitsPromotion()
}

// updatedInPlace returns an allocation's group when placed and at the violation. ok is true if the version changed.
func (s search) updatedInPlace(a *allocSeries) (began, now *api.TaskGroup, ok bool) {
	began, now = s.GroupOf(a.First()), s.GroupOf(s.now(a))
	return began, now, began != nil && now != nil && began != now
}

// faultsOn returns the faults in force at t that stopped a client's agent or stood between it and a server.
func (s search) faultsOn(client string, t history.Time) []*history.FaultSpan {
	return where(s.Faults, func(f *history.FaultSpan) bool { return f.From <= t && t <= f.To && s.Isolates(f, client) })
}

func isPartition(f *history.FaultSpan) bool { return f.DropsPackets() && f.Loss == 0 }

func (s search) hasEvent(a *allocSeries, kind string) bool {
	for _, task := range s.now(a).TaskStates {
		if slices.ContainsFunc(task.Events, func(e history.TaskEvent) bool { return e.Type == kind }) {
			return true
		}
	}
	return false
}

// electionLag is how long after a fault on a server another may take the lead.
const electionLag = 15 * time.Second

// logLag is how long after the response to a request we may read its panic in the log.
const logLag = 3 * time.Second

// onSchedulerPanic requires a match at a time when a scheduler recovered from a panic on the violation's job. It does
// not check the panic's function: the panic has a no-panic violation of its own, which does.
func onSchedulerPanic(match func(s search, at history.Time) bool) explainer {
	return func(s search) bool {
		return slices.ContainsFunc(s.Agents, func(state history.State[history.AgentEvent]) bool {
			e := state.Value
			if e.Kind != history.AgentPanicked || state.At > s.v.At+logLag || s.v.Check == "no-panic" && (state.At != s.v.At || e.Host != s.v.Agent) {
				return false
			}
			p := e.Panic()
			return !p.Fatal && s.IsServer(e.Host) && p.JobID != "" && (s.v.Job == "" || s.v.Job == p.JobID) && match(s, state.At)
		})
	}
}
