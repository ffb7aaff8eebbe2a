package invariant

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var choiceRight = Invariant{
	Check: "choice-right",
	Rule:  "A lower count stops the highest indexes, preemption is allowed and takes the lowest priority first, and a sticky disk keeps its node while that has room.",
	Docs:  "docs/concepts/scheduling/preemption",
	Kinds: []string{"stopped-low-index", "preemption-off", "evicted-higher-priority", "sticky-ignored"},
	always: func(j *judge) {
		plans := map[planKey]*surplus{}
		for _, s := range j.Allocs.All {
			if t, stopped := s.When(func(a *history.Alloc) bool { return !a.Wanted() }); stopped && t > s.Born() {
				if s.At(t).DesiredStatus == api.AllocDesiredStatusEvict {
					j.judgeEviction(s, t)
				} else {
					j.judgeSurplus(s, t, plans)
				}
			}
			if !inherited(j, s) {
				j.judgeSticky(s)
			}
		}
	},
}

func (j *judge) judgeSurplus(s *allocSeries, t history.Time, plans map[planKey]*surplus) {
	a := s.At(t)
	from := j.decidedFrom(a.Job(), t)
	versions := j.jobVersions(groupOf(a), from, t)
	if len(versions) == 0 || a.NextAllocation != "" || a.Lost() || !s.Always(from, t-1, func(a *history.Alloc) bool { return isPlain(a) && a.Live() }) || s.Ever(0, t, (*history.Alloc).Unknown) {
		return
	}
	v := versions[len(versions)-1]
	if slices.ContainsFunc(versions, func(other version) bool { return other != v }) || v.group == nil || v.perNode() || indexOf(a) >= v.count() {
		return
	}
	plan := plans[planKey{v.key(), t}]
	if plan == nil {
		plan = j.surplusAt(v, from, t)
		plans[planKey{v.key(), t}] = plan
	}
	// Otherwise a canary, a replacement or a twin has its index.
	if kept := plan.kept; kept != nil && plan.named[a.Name] == 1 {
		j.violate("stopped-low-index", t, ofAllocs(a, kept), "for a count of %d, %s was stopped and %s %s was kept", v.count(), a.Label(), kept.Label(), kept.Status())
	}
}

// surplus is a group as a plan leaves it: how many have each name, and one that stays with an index beyond the count.
type surplus struct {
	named map[string]int
	kept  *history.Alloc
}

func (j *judge) surplusAt(v version, from, t history.Time) *surplus {
	found := &surplus{named: map[string]int{}}
	for _, s := range j.groupAllocs[v.key()].during(from, t) {
		a := s.Known(t)
		found.named[a.Name]++
		if indexOf(a) >= v.count() && !a.Succeeded() && s.Always(from, t, isPlain) && j.Nodes.Get(a.NodeID).Always(from, t, (*history.Node).Ready) && !j.purged(a, t) {
			found.kept = a
		}
	}
	return found
}

// isPlain reports whether nothing but its index decides whether an allocation is one too many.
func isPlain(a *history.Alloc) bool {
	return a.Wanted() && !isMigrating(a) && !a.DeploymentStatus.Canary && !a.Unknown() && a.NextAllocation == ""
}

func (j *judge) judgeEviction(s *allocSeries, t history.Time) {
	a := s.At(t)
	by := j.Allocs.Get(a.PreemptedByAllocation)
	own, known := j.versionOf(a)
	if by == nil || !known {
		return
	}
	from := j.placedFrom(by)
	// We learn of a change to the configuration only after the step that made it.
	if v, ok := j.versionOf(by.First()); ok && j.Scheduler.Always(from, t+staleness, func(c *history.Scheduler) bool { return c.SchedulerAlgorithm != "" && !preempts(c, v.kind()) }) {
		j.violate("preemption-off", t, ofAllocs(a, by.First()), "%s was evicted for %s, though preemption is off for %s jobs", a.Label(), by.First().Label(), v.kind())
	}

	// One that holds a port, bandwidth or a core may be the only one that will do.
	if len(a.AllocatedResources.Shared.Ports)+len(a.AllocatedResources.Cores()) > 0 ||
		slices.ContainsFunc(own.group.Tasks, func(task *api.Task) bool { return len(history.Value(task.Resources).Networks) > 0 }) {
		return
	}
	freed := usageOf(a)
	for _, other := range j.nodeAllocs[a.NodeID].during(t, t) {
		b := other.Known(t)
		v, ok := j.versionOf(b)
		if !ok || !other.Always(from, t, (*history.Alloc).Live) || b.Job() == by.First().Job() || !runsAllAtOnce(v.group) || j.purged(b, t) {
			continue
		}
		if holds := usageOf(b); *v.job.Priority < *own.job.Priority && holds[cpuMHz] >= freed[cpuMHz] && holds[memoryMB] >= freed[memoryMB] && holds[diskMB] >= freed[diskMB] {
			j.violate("evicted-higher-priority", t, ofAllocs(a, b), "%s of priority %d was evicted, though %s of priority %d holds as much", a.Label(), *own.job.Priority, b.Label(), *v.job.Priority)
		}
	}
}

func preempts(c *history.Scheduler, jobType string) bool {
	on := c.PreemptionConfig
	return map[string]bool{
		api.JobTypeService: on.ServiceSchedulerEnabled, api.JobTypeBatch: on.BatchSchedulerEnabled,
		// Old releases have one switch for both.
		api.JobTypeSystem: on.SystemSchedulerEnabled, api.JobTypeSysbatch: on.SysBatchSchedulerEnabled || on.SystemSchedulerEnabled,
	}[jobType]
}

func (j *judge) judgeSticky(s *allocSeries) {
	a, t := s.First(), s.Born()
	v, known := j.versionOf(a)
	previous := j.Allocs.Get(a.PreviousAllocation)
	if !known || v.perNode() || !history.Value(history.Value(v.group.EphemeralDisk).Sticky) || previous == nil || previous.First().NodeID == a.NodeID {
		return
	}
	p, from := previous.Known(t), j.placedFrom(s)
	old, known := j.versionOf(p)
	// The scheduler avoids a node on which an allocation has failed, and looks afresh when the job's datacenters change.
	if !known || p.Failed() || !j.Nodes.Get(p.NodeID).Always(from, t, (*history.Node).Eligible) || !slices.Equal(old.job.Datacenters, v.job.Datacenters) || history.Value(old.job.NodePool) != history.Value(v.job.NodePool) {
		return
	}
	var neighbours []*history.Alloc
	for _, other := range j.nodeAllocs[p.NodeID].during(from, t) {
		if other != previous || p.Wanted() {
			neighbours = append(neighbours, other.Known(t))
		}
	}
	if j.Nodes.Get(p.NodeID).Always(from, t, func(n *history.Node) bool { return j.hasRoom(n, v, neighbours, t).answer == yes }) {
		j.violate("sticky-ignored", t, ofAllocs(a, p), "%s replaced %s on another node, though its disk is sticky and %s has room", a.Label(), p.Label(), p.NodeName)
	}
}
