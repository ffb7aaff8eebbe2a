package invariant

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// The drainer acts on a deadline up to a second early, and our clock for it starts late.
const deadlineLeeway = 2 * time.Second

var drainWaits = Invariant{
	Check: "drain-waits",
	Rule:  "A drain that is not forced, expired or cancelled completes only after its service and batch tasks have exited, and stops system tasks only then.",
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
				case history.Value(after.LastDrain).Status != api.DrainStatusComplete || !j.leisurely(after.ID, state.At-1):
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
func (ix *facts) drainDeadline(nodeID string, t history.Time) (history.Time, bool) {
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

// leisurely says whether a node is under a drain at t that is neither forced nor near its deadline.
func (ix *facts) leisurely(nodeID string, t history.Time) bool {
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
		if told, marked := s.When(isMigrating); marked && told > began && told <= ended && j.drained(s, told) {
			if busy := j.stillAlive(work, told); len(busy) > 0 {
				j.violate("system-stopped-early", told, ofAllocs(append(busy, s.At(told))...), "the drain told the system allocation %s to stop while tasks still ran there: %s",
					s.At(told).Label(), list(busy))
			}
		}
	}
}

// stillAlive returns the allocations that either witness has running at t. A drain counts a lost one as finished.
func (ix *facts) stillAlive(allocs []*allocSeries, t history.Time) []*history.Alloc {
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
