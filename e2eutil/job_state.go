package e2eutil

import (
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Allocs returns the job's allocations, oldest first, leaving out those from before a purge, and those that were lost with the servers' state.
func (j *Job) Allocs() []*Alloc {
	return ask(j.c, func(l *history.Log) (allocs []*Alloc) {
		current := l.Jobs.Get(j.key()).Last()
		for _, s := range l.WorkOf(j.key()).Allocs {
			if a := s.Last(); (a.Version == nil || a.Version.CreateIndex == current.CreateIndex) && !l.Forgot(s) {
				allocs = append(allocs, &Alloc{ID: a.ID, c: j.c})
			}
		}
		return allocs
	})
}

// With returns the allocations that have a status, as [Alloc.Is] takes it.
func (j *Job) With(status string) []*Alloc {
	return j.where(func(a *AllocState) bool { return hasStatus(a, status) })
}

// Live returns the allocations that are wanted, and running or about to.
func (j *Job) Live() []*Alloc { return j.where((*AllocState).Live) }

// Canaries returns the live canaries that are not yet promoted.
func (j *Job) Canaries() []*Alloc {
	return j.where(func(a *AllocState) bool { return a.Live() && a.DeploymentStatus.Canary })
}

func (j *Job) where(match func(*AllocState) bool) []*Alloc {
	return slices.DeleteFunc(j.Allocs(), func(a *Alloc) bool { return !match(new(a.State())) })
}

// is makes a condition that shows all the job's allocations when it is not met.
func (j *Job) is(met func() bool, format string, args ...any) Condition {
	return Condition{
		want:  j.ID + " " + fmt.Sprintf(format, args...),
		probe: func() (bool, string) { return met(), describe(j.Allocs()) },
		kind:  "wrong-allocs", subject: j.subject(), about: j.Allocs,
	}
}

// has makes a condition on how many of something the job has.
func (j *Job) has(n int, count func() int, format string, args ...any) Condition {
	return j.is(func() bool { return count() == n }, format, args...).counting(count, n)
}

func (j *Job) subject() history.Subject {
	return history.Subject{Namespace: j.key().Namespace, Job: j.ID}
}

// Has says that exactly n allocations have a status.
func (j *Job) Has(n int, status string) Condition {
	return j.has(n, func() int { return len(j.With(status)) }, "to have %d %s", n, status)
}

// HasPlaced says that exactly n allocations were ever created.
func (j *Job) HasPlaced(n int) Condition {
	return j.has(n, func() int { return len(j.Allocs()) }, "to have had %d allocations in all", n)
}

// runs says that n allocations are live, that they all run, and that they agree with same.
func (j *Job) runs(n int, same func(live []*Alloc) bool, format string, args ...any) Condition {
	return j.is(func() bool {
		live := j.Live()
		return len(live) == n && same(live) && !slices.ContainsFunc(live, func(a *Alloc) bool { return !hasStatus(new(a.State()), "run/running") })
	}, format, args...).counting(func() int { return len(j.Live()) }, n)
}

// Runs says that n allocations run, and no other is live.
func (j *Job) Runs(n int) Condition {
	return j.runs(n, func([]*Alloc) bool { return true }, "to run %d allocations", n)
}

// RunsOnly says that these allocations run, and no other is live.
func (j *Job) RunsOnly(allocs ...*Alloc) Condition {
	want := slices.Sorted(slices.Values(IDs(allocs)))
	return j.runs(len(want), func(live []*Alloc) bool { return slices.Equal(want, slices.Sorted(slices.Values(IDs(live)))) },
		"to run %s and no other", and(mapSlice(want, history.Short)))
}

// RunsOn says that an allocation runs on each of these nodes, and no other is live.
func (j *Job) RunsOn(nodes ...*Agent) Condition {
	want := slices.Sorted(slices.Values(names(nodes)))
	return j.runs(len(want), func(live []*Alloc) bool {
		have := mapSlice(live, func(a *Alloc) string { return a.State().NodeName })
		return slices.Equal(want, slices.Sorted(slices.Values(have)))
	}, "to run on exactly %s", and(want))
}

// RunsVersion says that exactly n allocations of a job version run, whatever else does.
func (j *Job) RunsVersion(version uint64, n int) Condition {
	return onVersions(j.has(n, func() int {
		return len(j.where(func(a *AllocState) bool {
			return a.Wanted() && a.Running() && atVersion(a, version)
		}))
	}, "to run %d allocations of version %d", n, version))
}

// HasHealthy says that exactly n live allocations of a job version are healthy.
func (j *Job) HasHealthy(version uint64, n int) Condition {
	return onVersions(j.has(n, func() int {
		return len(j.where(func(a *AllocState) bool { return a.Live() && a.Healthy() && atVersion(a, version) }))
	}, "to have %d healthy allocations of version %d", n, version))
}

// AwaitRunning waits until n allocations run, with their tasks ready, and returns them.
func (j *Job) AwaitRunning(n int) []*Alloc {
	j.c.Await(j.Runs(n))
	live := j.Live()
	for _, a := range live {
		a.awaitReady()
	}
	return live
}

// On returns the job's latest allocation on a node.
func (j *Job) On(node *Agent) *Alloc {
	allocs := j.where(func(a *AllocState) bool { return a.NodeID == node.NodeID })
	if len(allocs) == 0 {
		j.c.t.Fatalf("%s has no allocation on %s, only %s", j.ID, node.Name, describe(j.Allocs()))
	}
	return allocs[len(allocs)-1]
}
