package invariant

import (
	"math"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// The drainer acts on a deadline up to a second early, and we learn of a drain only after it has begun.
const deadlineLeeway = 2 * time.Second

var drainWaits = Invariant{
	Check: "drain-waits",
	Rule:  "A drain that is not forced, expired or cancelled completes only after its service and batch tasks have exited, and stops system tasks only then.",
	Docs:  "commands/node/drain",
	Kinds: []string{"completed-early", "system-stopped-early"},
	always: func(j *judge) {
		for _, node := range j.Nodes.All {
			for i, state := range node.States[1:] {
				before, after := node.States[i].Value, state.Value
				if before == nil || after == nil || before.DrainStrategy == nil || after.DrainStrategy != nil {
					continue
				}
				began := node.Since(state.At-1, isDraining)
				switch {
				case history.Value(after.LastDrain).Status != api.DrainStatusComplete || !j.drainingBeforeDeadline(after.ID, state.At-1):
				case began == j.ReplacedAt && inherited(j, node):
				case !j.connected(after.ID, began, state.At):
					j.unchecked("%s may have been out of touch with the servers during its drain", after.Name)
				default:
					j.judgeDrain(after, began, state.At)
				}
			}
		}
	},
}

func isDraining(n *history.Node) bool { return n.DrainStrategy != nil }

// drainDeadline returns when the drain that a node is under at t runs out of time.
func (ix *queries) drainDeadline(nodeID string, t history.Time) (history.Time, bool) {
	node := ix.Nodes.Get(nodeID)
	drain := history.Value(node.At(t)).DrainStrategy
	if drain == nil {
		return 0, false
	}
	if drain.Deadline == 0 {
		return history.Forever, true
	}
	set := node.Since(t, func(n *history.Node) bool {
		return isDraining(n) && n.DrainStrategy.Deadline == drain.Deadline && n.DrainStrategy.ForceDeadline.Equal(drain.ForceDeadline)
	})
	return set + max(0, drain.Deadline), true
}

// drainingBeforeDeadline reports whether a node is under a drain at t that is neither forced nor near its deadline.
func (ix *queries) drainingBeforeDeadline(nodeID string, t history.Time) bool {
	deadline, draining := ix.drainDeadline(nodeID, t)
	return draining && t < deadline-deadlineLeeway
}

func (j *judge) judgeDrain(node *history.Node, began, ended history.Time) {
	var work, system []*allocSeries
	for _, s := range j.nodeAllocs[node.ID].during(began, began) {
		v, ok := j.specOf(s.Known(ended))
		switch {
		case !ok || slices.ContainsFunc(v.group.Tasks, func(t *api.Task) bool { return t.CSIPluginConfig != nil }):
		case v.kind() == api.JobTypeSystem:
			system = append(system, s)
		case !v.perNode():
			work = append(work, s)
		}
	}

	if busy := j.stillAlive(work, ended); len(busy) > 0 {
		j.violate("completed-early", ended, ofAllocs(busy...), "the drain of %s completed while tasks still ran there: %s", node.Name, list(busy))
		return
	}
	for _, s := range system {
		if markedAt, marked := s.When(isMigrating); marked && markedAt > began && markedAt <= ended && j.drained(s, markedAt) {
			if busy := j.stillAlive(work, markedAt); len(busy) > 0 {
				j.violate("system-stopped-early", markedAt, ofAllocs(append(busy, s.At(markedAt))...), "the drain told the system allocation %s to stop while tasks still ran there: %s",
					s.At(markedAt).Label(), list(busy))
			}
		}
	}
}

// stillAlive returns the allocations that run at t, by Nomad or by the host. A drain counts a lost one as finished.
func (ix *queries) stillAlive(allocs []*allocSeries, t history.Time) []*history.Alloc {
	var alive []*history.Alloc
	for _, s := range allocs {
		a := s.Known(t)
		onHost := slices.ContainsFunc(ix.ProcessesOf(a.ID), func(p *history.Life) bool { return p.AliveAt(t) })
		if !a.Lost() && (onHost || a.Running() && !ix.purged(a, t)) {
			alive = append(alive, a)
		}
	}
	return alive
}

var migrationPaced = Invariant{
	Check: "migration-paced",
	Rule:  "Before its deadline, a drain leaves a service group count - max_parallel healthy allocations, however many nodes drain.",
	Docs:  "docs/job-specification/migrate",
	Kinds: []string{"too-many-at-once"},
	alloc: func(j *judge, s *allocSeries) {
		if t := j.migrated[s]; j.drained(s, t) {
			j.judgeMigration(s.At(t), t)
		}
	},
}

func (j *judge) judgeMigration(a *history.Alloc, t history.Time) {
	if v, ok := j.specOf(a); !ok || v.kind() != api.JobTypeService || !j.drainingBeforeDeadline(a.NodeID, t) {
		return
	}
	from := t - staleness
	minHealthy := math.MaxInt
	for _, v := range j.jobVersions(groupOf(a), from, t) {
		if v.group == nil {
			return
		}
		minHealthy = min(minHealthy, v.minHealthy())
	}
	if int(j.countOf(groupOf(a), drainerCounts).at(t)) >= minHealthy {
		return
	}
	var leaving []*history.Alloc
	staying := 0
	for _, s := range j.groupAllocs[groupOf(a)].during(from, t) {
		if j.drained(s, t) {
			leaving = append(leaving, s.Known(t))
		} else if s.Ever(from, t, healthyForDrainer) {
			staying++
		}
	}
	if staying < minHealthy {
		j.violate("too-many-at-once", t, offBy(minHealthy-staying, ofGroup(groupOf(a), leaving)), "a drain left the group %s of %s with %d healthy allocations where the migrate block keeps %d: it is moving %s",
			a.TaskGroup, a.JobID, staying, minHealthy, list(leaving))
	}
}

// minHealthy is how many allocations the migrate block keeps in place.
func (v version) minHealthy() int {
	return v.count() - history.Value(history.Value(v.group.Migrate).MaxParallel)
}

// healthyForDrainer reports whether the drainer counts an allocation as healthy: it does once its health is set.
func healthyForDrainer(a *history.Alloc) bool {
	return a.Wanted() && !a.Ended() && a.DeploymentStatus.Healthy != nil && !isMigrating(a)
}
