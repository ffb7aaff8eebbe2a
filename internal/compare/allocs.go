package compare

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// allocAspects are what runs, where, and why.
var allocAspects = []aspect{
	{name: allocations, runs: true, ofAlloc: func(in interval, s *allocSeries) {
		if a := s.At(in.to); !a.Ended() {
			in.add("%s", with(a.Status(), in.versionOf(a), when(a.DeploymentStatus.Canary, "canary"), when(a.DesiredTransition.Migrate, "marked to migrate")))
		}
	}},
	{name: "placed allocations", runs: true, ofAlloc: func(in interval, s *allocSeries) {
		if a := s.First(); in.holds(s.Born()) {
			in.add("%s", with(in.reasonFor(s), when(a.DeploymentStatus.Canary, "canary")))
		}
	}},
	{name: "stopped allocations", ofAlloc: func(in interval, s *allocSeries) {
		if at, stopped := s.When(func(a *history.Alloc) bool { return !a.Wanted() }); stopped && in.holds(at) {
			in.add("%s: %s", s.At(at).DesiredStatus, generalise(s.At(at).DesiredDescription))
		}
	}},
	{name: "ended allocations", runs: true, ofAlloc: func(in interval, s *allocSeries) {
		if a, before := s.At(in.to), s.At(in.from); a.Ended() && (before == nil || before.ClientStatus != a.ClientStatus) {
			in.add("%s", a.ClientStatus)
		}
	}},
	{name: "updates in place", runs: true, ofAlloc: func(in interval, s *allocSeries) {
		if before, now := s.At(in.from), s.At(in.to); before != nil && before.Version != nil && now.Version != nil && *before.Version != *now.Version {
			in.add("%s", before.ClientStatus)
		}
	}},
	{name: "deleted allocations", ofJob: func(in interval, job *jobSeries) {
		for _, s := range in.WorkOf(job.First().JobKey).Allocs {
			if before := s.At(in.from); before != nil && s.At(in.to) == nil {
				in.in(before.TaskGroup).add("%s", before.Status())
			}
		}
	}},
	{name: "allocation health", ofAlloc: func(in interval, s *allocSeries) {
		// Outside a deployment nothing waits for health, so it is a race whether it has been decided.
		if a := s.At(in.to); a.Live() && a.DeploymentID != "" && a.DeploymentStatus.Healthy != nil {
			in.add("%s", wording.Either(a.Healthy(), "healthy", "unhealthy"))
		}
	}},
	{name: "allocation names", detail: true, ofAlloc: func(in interval, s *allocSeries) {
		if a := s.At(in.to); a.Wanted() && !a.Ended() && !a.DeploymentStatus.Canary && !in.wasEvicted(a.Job()) {
			in.add("%s", a.Name)
		}
	}},
	{name: "allocation resources", detail: true, ofAlloc: func(in interval, s *allocSeries) {
		a := s.At(in.to)
		if !a.Live() {
			return
		}
		in.add("%d MB of disk", a.AllocatedResources.Shared.DiskMB)
		for _, port := range a.AllocatedResources.Shared.Ports {
			in.add("the port %s", port.Label)
		}
		for name, task := range a.AllocatedResources.Tasks {
			// The MHz of a core are the machine's.
			cores := len(task.CPU.ReservedCores)
			in.in(name).add("%s", with(fmt.Sprint(task.Memory.MemoryMB, " MB"), when(cores == 0, fmt.Sprint(task.CPU.Shares, " MHz")), when(cores > 0, fmt.Sprint(cores, " cores"))))
		}
	}},
	{name: "nodes of allocations", runs: true, detail: true, needs: inspected, ofAlloc: func(in interval, s *allocSeries) {
		if a := s.At(in.to); a.Live() {
			in.add("%s", wording.Either(in.placedByChance(a.Job()), "any of several equals", a.NodeName))
		}
	}},
	{name: "placement scores", needs: inspected, ofAlloc: func(in interval, s *allocSeries) {
		for _, node := range s.First().Metrics.ScoreMetaData {
			if node.NodeID == s.First().NodeID && in.holds(s.Born()) {
				for name, score := range preferences(node) {
					in.add("%s %.2f", name, score)
				}
			}
		}
	}},
	{name: "size of the first plan", ofJob: firstPlan},
}

func (in interval) versionOf(a *history.Alloc) string {
	job := in.Jobs.Get(a.Job()).At(in.to)
	return when(a.Version != nil && job != nil && *a.Version != job.JobVersion, "old version")
}

// reasonFor says what an allocation replaced. What triggered its evaluation is left out, since several race to place it.
func (in interval) reasonFor(s *allocSeries) string {
	previous := in.Allocs.Get(s.First().PreviousAllocation).Known(s.Born())
	switch {
	case previous == nil:
		return "new"
	case previous.Failed() || previous.Lost() || previous.Unknown():
		return "replaces one that is " + previous.ClientStatus
	case previous.DesiredTransition.Migrate:
		return "replaces one that migrates"
	}
	return "replaces another"
}

// preferences are a node's scores without that of bin packing, which depends on the order in which other jobs came.
func preferences(node history.NodeScore) map[string]float64 {
	scores := maps.Clone(node.Scores)
	maps.DeleteFunc(scores, func(name string, score float64) bool { return name == "binpack" || math.Abs(score) < 0.005 })
	return scores
}

// placedByChance reports whether any allocation of a job so far had a rival node that the job liked as much.
func (in interval) placedByChance(job history.JobKey) bool {
	return slices.ContainsFunc(in.WorkOf(job).Allocs, func(s *allocSeries) bool {
		scored := s.First().Metrics.ScoreMetaData
		return s.Born() <= in.to && len(scored) > 1 && maps.Equal(preferences(scored[0]), preferences(scored[1]))
	})
}

// wasEvicted reports whether an allocation of a job has been preempted. Which of its equals that hits is chance.
func (in interval) wasEvicted(job history.JobKey) bool {
	return slices.ContainsFunc(in.WorkOf(job).Allocs, func(s *allocSeries) bool {
		return history.Value(s.Known(in.to)).DesiredStatus == api.AllocDesiredStatusEvict
	})
}

// firstPlan counts what the interval's first plan placed in each group. That shows an update or a drain that has become
// slower or faster. The size of later plans depends on timing.
func firstPlan(in interval, job *jobSeries) {
	first := map[string]history.Time{}
	for _, s := range in.WorkOf(job.First().JobKey).Allocs {
		if group := s.First().TaskGroup; in.holds(s.Born()) && (first[group] == 0 || first[group] == s.Born()) {
			first[group] = s.Born()
			in.in(group).add("placed")
		}
	}
}
