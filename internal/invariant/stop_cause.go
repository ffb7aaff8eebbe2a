package invariant

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// preemptionMargin is how much higher a job's priority must be for it to evict another.
const preemptionMargin = 10

var stopHasCause = Invariant{
	Check: "stop-has-cause",
	Rule:  "A healthy allocation is stopped only for a cause: an old version runs until promotion, and a change that needs no restart causes none.",
	Docs:  "docs/job-specification/update",
	Kinds: []string{"no-cause", "needless-restart", "before-promotion", "evicted-for-nothing", "evicted-without-priority"},
	alloc: func(j *judge, s *allocSeries) {
		t, stopped := s.When(func(a *history.Alloc) bool { return !a.Wanted() })
		if !stopped {
			return
		}
		a := s.At(t)
		from := j.decidedFrom(a.Job(), t)
		// Having been unknown a moment ago does not justify a stop, but having been lost does.
		healthy := func(a *history.Alloc) bool {
			return (a.Running() || a.Unknown()) && !a.Unhealthy() && a.DesiredTransition == history.Transition{}
		}
		if !s.Always(from, t-1, healthy) || !s.At(t-1).Running() || a.Lost() || !j.Nodes.Get(a.NodeID).Ever(t, t, (*history.Node).Ready) {
			return
		}
		if v, ok := j.specOf(a); ok {
			if wrong := j.wrongStopOf(s, v, from, t); wrong != nil {
				j.violate(wrong.kind, t, ofAllocs(a), "%s was healthy, and was stopped %s", a.Label(), wrong.how)
			}
		}
	},
}

// wrongStop is a stop that has no cause. how completes "was stopped ...".
type wrongStop struct{ kind, how string }

// wrongStopOf returns nil if any state that the scheduler can have seen gives a cause.
func (j *judge) wrongStopOf(s *allocSeries, own version, from, t history.Time) (wrong *wrongStop) {
	a := s.At(t)
	if a.DesiredStatus == api.AllocDesiredStatusEvict {
		return j.wrongEviction(a, own)
	}
	if d := j.Deployments.Get(a.DeploymentID).Known(t); s.At(from).DeploymentStatus.Canary && (d == nil || !d.Active()) {
		return nil
	}
	reconnected := s.Ever(0, t, (*history.Alloc).Unknown)
	if reconnected && a.NextAllocation != "" && history.DisconnectOf(own.group).Reconcile == api.ReconcileOptionKeepReplacement {
		return nil
	}

	for _, current := range j.jobVersions(groupOf(a), from, t) {
		switch {
		case current.group == nil || *current.job.CreateIndex != *own.job.CreateIndex:
			return nil
		case current.job != own.job && reconnected:
			return nil // Nomad does not update a reconnected allocation in place
		case current.job != own.job:
			wrong = j.wrongUpdate(a, own, current, from, t)
		case own.perNode() && !j.Nodes.Get(a.NodeID).Always(from, t, func(n *history.Node) bool { return j.fits(n, own, a.Name).answer == yes }), own.perNode() && len(propertyLimits(own)) > 0:
			return nil
		default:
			wrong = &wrongStop{"no-cause", "with no cause"}
		}
		if wrong == nil || j.isSurplus(s, current, from, t) {
			return nil
		}
	}
	return wrong
}

func (j *judge) wrongEviction(a *history.Alloc, own version) *wrongStop {
	by := j.Allocs.Get(a.PreemptedByAllocation)
	if by == nil {
		return &wrongStop{"evicted-for-nothing", "by an eviction for no allocation"}
	}
	if v, ok := j.versionOf(by.First()); ok && *v.job.Priority < *own.job.Priority+preemptionMargin {
		// The priority may have changed since the allocation's version.
		if job := j.Jobs.Get(a.Job()).At(by.Born()); job != nil && *v.job.Priority < *job.Spec.Priority+preemptionMargin {
			return &wrongStop{"evicted-without-priority", fmt.Sprintf("for %s, whose priority is only %d against %d", by.First().Label(), *v.job.Priority, *own.job.Priority)}
		}
	}
	return nil
}

// isSurplus reports whether the group has all that it wants without this allocation.
func (j *judge) isSurplus(s *allocSeries, v version, from, t history.Time) bool {
	a := s.At(t)
	candidates := j.groupAllocs[groupOf(a)]
	if v.perNode() {
		candidates = j.groupAllocsOn[groupOnNode{groupOf(a), a.NodeID}]
	} else if int(j.countOf(groupOf(a), placeHolders).atLeastThroughout(t-1, t)) >= v.count() {
		return true
	}
	others := 0
	for _, other := range candidates.during(from, t) {
		b := other.Known(t)
		if other == s || other.Born() == t {
			continue
		}
		// A failed allocation holds its place until it is rescheduled, but not against the one that it was to replace.
		held := other.Ever(from, t-1, func(b *history.Alloc) bool {
			return b.Wanted() && !b.DeploymentStatus.Canary && (!b.Failed() || !j.replaces(b, a))
		})
		droppedToo := !b.Wanted() && other.Ever(t-1, t-1, (*history.Alloc).Wanted) && b.NextAllocation == "" && !isMigrating(b)
		if !held || droppedToo {
			continue
		}
		// After a reconnect, either the original or its replacement must stop, even if the group is short of others.
		if !b.Failed() && (j.replaces(a, b) && other.Ever(0, t, (*history.Alloc).Unknown) && !j.Nodes.Get(b.NodeID).Always(from, t, isDisconnected) ||
			j.replaces(b, a) && s.Ever(0, t, (*history.Alloc).Unknown)) {
			return true
		}
		others++
	}
	return others >= v.count()
}

func isDisconnected(n *history.Node) bool { return n.Status == api.NodeStatusDisconnected }

// replaces reports whether a is a replacement of ancestor, directly or through others.
func (ix *queries) replaces(a, ancestor *history.Alloc) bool {
	born := ix.Allocs.Get(ancestor.ID).Born()
	for ; a != nil && ix.Allocs.Get(a.ID).Born() >= born; a = ix.Allocs.Get(a.PreviousAllocation).Last() {
		if a.PreviousAllocation == ancestor.ID {
			return true
		}
	}
	return false
}

func (j *judge) wrongUpdate(a *history.Alloc, own, current version, from, t history.Time) *wrongStop {
	node := j.Nodes.Get(a.NodeID)
	staysPut := node.Always(from, t, func(n *history.Node) bool {
		// A system job's new version leaves an ineligible node.
		return j.fits(n, current, a.Name).answer == yes && (n.Eligible() || !current.perNode())
	})
	crowded := distinctHostsConflicts(current, []*history.Alloc{a}) != nil &&
		slices.ContainsFunc(distinctHostsConflicts(current, j.neighbours(a.NodeID, from)), func(b *history.Alloc) bool { return b.ID != a.ID })
	if staysPut && len(propertyLimits(current)) == 0 && !crowded && j.needsNoRestart(own, current) && !a.DeploymentStatus.Canary {
		return &wrongStop{"needless-restart", fmt.Sprintf("for job version %d, which needs no restart", *current.job.Version)}
	}

	if current.kind() != api.JobTypeService || a.DeploymentStatus.Canary {
		return nil
	}
	for _, s := range j.deployments[a.Job()].during(t, t) {
		unpromoted := func(d *history.Deployment) bool { return d.TaskGroups[a.TaskGroup].AwaitsPromotion() }
		if s.First().JobVersion == *current.job.Version && s.Always(max(from, s.Born()), t, unpromoted) {
			return &wrongStop{"before-promotion", fmt.Sprintf("before the canaries of job version %d were promoted", *current.job.Version)}
		}
	}
	return nil
}

// needsNoRestart reports whether two versions of a group differ only in what
// Nomad changes in place. A field that is not listed here may need a restart.
func (ix *queries) needsNoRestart(from, to version) bool {
	key := [2]*api.TaskGroup{from.group, to.group}
	same, known := ix.inPlace[key]
	if !known {
		same = reflect.DeepEqual(from.job.Meta, to.job.Meta) && reflect.DeepEqual(withoutInPlaceFields(*from.group), withoutInPlaceFields(*to.group))
		ix.inPlace[key] = same
	}
	return same
}

// withoutInPlaceFields blanks the fields that change in place.
func withoutInPlaceFields(g api.TaskGroup) api.TaskGroup {
	g.Count, g.Scaling, g.Constraints, g.Affinities, g.Spreads = nil, nil, nil, nil, nil
	g.Update, g.Migrate, g.ReschedulePolicy, g.ShutdownDelay, g.Disconnect = nil, nil, nil, nil, nil
	g.MaxClientDisconnect, g.StopAfterClientDisconnect, g.PreventRescheduleOnLost = nil, nil, nil //nolint:staticcheck // old releases have them
	if !slices.ContainsFunc(g.Services, func(s *api.Service) bool { return s.Connect != nil }) {
		g.Services = nil
	}
	g.Tasks = slices.Clone(g.Tasks)
	for i, original := range g.Tasks {
		task := *original
		task.Constraints, task.Affinities, task.Services, task.ScalingPolicies = nil, nil, nil, nil
		task.KillTimeout, task.ShutdownDelay = nil, 0
		g.Tasks[i] = &task
	}
	return g
}
