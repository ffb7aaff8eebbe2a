package invariant

import (
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var hostsCleanedUp = Invariant{
	Check: "hosts-cleaned-up",
	Rule:  "Once settled, an allocation that has ended has no executor. Its client keeps its folder and logs until a threshold or a collection, and then deletes them.",
	Docs:  "docs/manage/garbage-collection#client-garbage-collection",
	Kinds: []string{"executor-left", "folder-left", "folder-deleted-early"},
	needs: hostInspections,
	settled: func(j *judge, t history.Time) {
		for _, s := range j.remains.during(t, t) {
			alloc := j.Allocs.Get(s.First().AllocID)
			if a := alloc.Known(t); a != nil && j.connectedOrSkip(a, t) {
				j.judgeRemains(alloc, s, t)
			}
		}
	},
}

func (j *judge) judgeRemains(s *allocSeries, remains *history.Series[history.Remains], t history.Time) {
	a, found := s.Known(t), remains.At(t)
	// processes-match reports a task that runs on. A client that was away may never hear that an allocation was deleted.
	runs, undisturbed := j.stillRuns(s, t), j.undisturbed(s, t)
	switch deleted := s.At(t) == nil; {
	// A client that comes back can report that a lost allocation has not ended after all.
	case runs || a.Lost() || !deleted && !a.Ended() || inherited(j, s):
	case found.Executor && !deleted:
		j.violate("executor-left", t, ofAllocs(a), "%s has ended, and its executor still runs", a.Label())
	case found.Folder && deleted && undisturbed && a.Ended() && !j.busyDestroying(a.NodeID, t):
		j.violate("folder-left", t, ofAllocs(a), "the servers have deleted %s, and its client keeps its folder", a.Label())
	// An allocation that is stopped while it waits for its predecessor gets no folder.
	case !found.Folder && !deleted && undisturbed && a.HasStartedATask() && !j.clientMayCollect(s, remains.Changed(t)):
		j.violate("folder-deleted-early", t, ofAllocs(a), "the folder of %s is gone with its logs, though nothing has asked for a collection", a.Label())
	}
}

// undisturbed reports whether no fault has touched an allocation's client since it was placed.
func (ix *queries) undisturbed(s *allocSeries, t history.Time) bool {
	host := s.First().NodeName
	return !slices.ContainsFunc(ix.faults.during(s.Born(), t), func(f *history.FaultSpan) bool { return f.Host == host || ix.Affects(f, host) })
}

func (ix *queries) stillRuns(s *allocSeries, t history.Time) bool {
	return slices.ContainsFunc(ix.ProcessesOf(s.First().ID), func(p *history.Life) bool { return p.GoneBy > t })
}

// parallelDestroys is the default of a client's gc_parallel_destroys.
const parallelDestroys = 2

// busyDestroying reports whether a client is stopping the tasks of as many deleted allocations as it destroys at once, so that the rest wait.
func (ix *queries) busyDestroying(nodeID string, t history.Time) bool {
	return count(ix.AllocsOn(nodeID), func(s *allocSeries) bool { return s.Born() <= t && s.At(t) == nil && ix.stillRuns(s, t-staleness) }) >= parallelDestroys
}

// fullDisk is the least threshold, in percent, that a disk with no fault on it is taken never to reach.
const fullDisk = 99

// clientMayCollect reports whether an allocation's client may have had a reason to collect it by t.
func (j *judge) clientMayCollect(s *allocSeries, t history.Time) bool {
	a := s.Known(t)
	placed := count(j.AllocsOn(a.NodeID), func(other *allocSeries) bool { return other.Born() <= t })
	belowThresholds := j.Settings.Get(a.NodeName).Always(t, t, func(s *history.Settings) bool {
		return s.GCDiskThreshold >= fullDisk && placed < s.GCMaxAllocs
	})
	// At stop_on_client_after a client destroys the allocation. That takes no fault if its heartbeats are further apart.
	return !j.HasCommands || j.purged(a, t+staleness) || history.DisconnectOf(j.GroupOf(a)).StopAfter > 0 || !belowThresholds ||
		slices.ContainsFunc([]history.CommandKind{history.CollectGarbage, history.CollectOnClient, history.ShellCommand}, func(kind history.CommandKind) bool {
			return j.mayHave(kind, s.Born(), t)
		})
}
