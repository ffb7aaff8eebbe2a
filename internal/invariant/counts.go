package invariant

import (
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// counts says how many allocations were in some state at any moment, and how much of a node they held.
type counts struct {
	// By group.
	wanted, unfinished tallyBy[groupKey]
	unfinishedOfJob    tallyBy[history.JobKey]

	// inStatus is by client status. stillCounted adds those that a job's summary may go on counting under it.
	inStatus, stillCounted tallyBy[groupStatus]
	// versionless has the groups with an allocation that is in neither, for want of its job's creation index.
	versionless map[groupKey]bool

	// By node. held is what has not ended, and booked the part of it that is wanted and certain to be in use all at once.
	held, booked tallyBy[nodeResource]
	// heldOn and unfinishedOn count a group's allocations on a node.
	heldOn, unfinishedOn tallyBy[groupOnNode]
}

type groupStatus struct {
	groupKey
	jobCreateIndex uint64
	status         string
}

type resource int

const (
	cpuMHz resource = iota
	memoryMB
	diskMB
	allocations
)

type nodeResource struct {
	node string
	resource
}

// counts is built when it is first needed, since the harness asks what is due far more often than what is wrong.
func (ix *queries) counts() *counts {
	if ix.counted == nil {
		ix.counted = &counts{versionless: map[groupKey]bool{}}
		for _, s := range ix.Allocs.All {
			ix.counted.add(s, ix.GroupOf(s.First()), ix.purgedAt(s))
		}
	}
	return ix.counted
}

func notEnded(a *history.Alloc) bool { return !a.Ended() }

func (c *counts) add(s *allocSeries, group *api.TaskGroup, purged history.Time) {
	a := s.First()
	key, onNode := groupOf(a), groupOnNode{groupOf(a), a.NodeID}
	uses := usageOf(a)
	c.wanted.addWhile(key, s, (*history.Alloc).Wanted, 1)
	for from, to := range intervals(s, unfinished) {
		c.unfinished.add(key, from, to, 1)
		c.unfinishedOfJob.add(a.Job(), from, to, 1)
		// The servers may drop a purged job's allocations with no event, which we notice only at the next audit.
		if to = min(to, purged-1); to < from {
			continue
		}
		c.unfinishedOn.add(onNode, from, to, 1)
		for r, weight := range uses {
			if r := resource(r); r == diskMB || r == allocations || runsAllAtOnce(group) {
				c.booked.add(nodeResource{a.NodeID, r}, from, to, weight)
			}
		}
	}
	for from, to := range intervals(s, notEnded) {
		c.heldOn.add(onNode, from, to, 1)
		for r, weight := range uses {
			c.held.add(nodeResource{a.NodeID, resource(r)}, from, to, weight)
		}
	}
	c.addStatuses(s)
}

// usageOf is indexed by resource. It adds up tasks that may never run at the same time.
func usageOf(a *history.Alloc) (uses [allocations + 1]int64) {
	for _, task := range a.AllocatedResources.Tasks {
		uses[cpuMHz], uses[memoryMB] = uses[cpuMHz]+task.CPU.Shares, uses[memoryMB]+task.Memory.MemoryMB
	}
	uses[diskMB], uses[allocations] = a.AllocatedResources.Shared.DiskMB, 1
	return uses
}

func runsAllAtOnce(group *api.TaskGroup) bool {
	for _, task := range history.Value(group).Tasks {
		if task.Lifecycle != nil {
			return false
		}
	}
	return group != nil
}

func (c *counts) addStatuses(s *allocSeries) {
	a := s.First()
	if a.Version == nil {
		c.versionless[groupOf(a)] = true
		return
	}
	for i := 0; i < len(s.States) && s.States[i].Value != nil; {
		state, end, collected := s.States[i], history.Forever, false
		for i++; i < len(s.States); i++ {
			if next := s.States[i].Value; next == nil || next.ClientStatus != state.Value.ClientStatus {
				end, collected = s.States[i].At-1, next == nil
				break
			}
		}
		key := groupStatus{groupOf(a), a.Version.CreateIndex, state.Value.ClientStatus}
		if c.inStatus.add(key, state.At, end, 1); collected || state.Value.Ended() {
			end = history.Forever
		}
		c.stillCounted.add(key, state.At, end, 1)
	}
}
