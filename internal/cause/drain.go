package cause

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// The drainer batches migrations for a second, and watches nothing meanwhile. The rest allows for a busy machine.
	drainerBatch = 2500 * time.Millisecond
	// drainerResumes is how long after applying a batch the drainer may take to watch again.
	drainerResumes = 500 * time.Millisecond
	// shortestElection is Raft's heartbeat timeout. No server stands for election before it has missed the leader for this long.
	shortestElection = time.Second
)

var drainCauses = map[string]explainer{
	"purged-unknown-counted-as-migrating": onEnoughAllocs(func(s search, a *allocSeries) bool {
		return s.purged(a) && matchesAt(a, s.v.At, func(a *history.Alloc) bool { return a.Unknown() && migrating(a) })
	}),

	"unknown-marked-by-drain": onAlloc(func(s search, a *allocSeries) bool {
		marked, was := s.drainedAt(a)
		return was && a.At(marked).Unknown()
	}),

	"gone-when-told-to-stop": onNode(func(s search, n *nodeSeries) bool {
		// If an allocation was not told to stop, as with a batch job, the drain ended for another reason.
		busy := where(s.holding(n.First().ID), s.notSystem)
		if !s.own() {
			busy = where(s.named(), s.notSystem)
		}
		return len(busy) > 0 && !slices.ContainsFunc(busy, func(a *allocSeries) bool { return s.now(a).Wanted() })
	}),

	// An allocation that is marked to migrate counts as healthy until the scheduler stops it. If another node's drain
	// wakes the drainer before that, it marks too many.
	"marked-allocs-counted-as-healthy": onEnoughAllocs(func(s search, a *allocSeries) bool {
		marked, was := s.drainedAt(a)
		return was && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			earlier, was := s.drainedAt(b)
			stillCounted := b.Ever(max(earlier, marked-drainerBatch), marked, (*history.Alloc).Wanted) || marked <= earlier+drainerBatch
			return was && earlier <= marked && stillCounted && (earlier < marked || !sameNode(a, b))
		})
	}),

	"ended-while-drainer-marks": func(s search) bool {
		if s.v.Kind == "drain-not-moving" {
			return slices.ContainsFunc(s.inScope(), s.endedDuringBatch)
		}
		return onLastToLeave(search.endedDuringBatch)(s)
	},

	"sysbatch-not-watched-by-drainer": onLastToLeave(func(s search, a *allocSeries) bool { return s.jobType(a) == api.JobTypeSysbatch }),

	"purged-job-dropped-by-drainer": onLastToLeave(search.purged),

	"lost-job-dropped-by-drainer": onLastToLeave(func(s search, a *allocSeries) bool {
		return s.was(a, (*history.Alloc).Lost) && !s.now(a).Lost()
	}),

	"stopping-when-drain-began": onLastToLeave(func(s search, a *allocSeries) bool {
		return s.onlyStopping(a, s.node(a).Since(s.v.At, draining))
	}),

	// A history does not say when the leader changed. An allocation that the old leader stopped, and the new one saw end,
	// was stopping for a whole election. One that stopped promptly under the new leader does not match.
	"stopping-when-leader-changed": onLastToLeave(func(s search, a *allocSeries) bool {
		stopped, was := s.when(a, toldToStop)
		return was && slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
			elected := max(stopped, f.From) + shortestElection
			return s.TroublesServers(f) && stopped <= min(f.To, f.From+electionLag) && s.onlyStopping(a, elected)
		})
	}),

	"forced-drain-waits-for-another": onNode(func(s search, n *nodeSeries) bool {
		deadline := func(n *nodeSeries) time.Duration {
			return history.Value(history.Value(n.At(s.v.At)).DrainStrategy).Deadline
		}
		return deadline(n) < 0 && slices.ContainsFunc(s.Nodes.All, func(other *nodeSeries) bool { return deadline(other) > 0 })
	}),

	"drained-batch-migrated": onAlloc(func(s search, a *allocSeries) bool {
		_, drained := s.drainedAt(s.previous(a))
		return drained && s.jobType(a) == api.JobTypeBatch
	}),

	"drained-batch-replaced-on-node-update": onAlloc(func(s search, a *allocSeries) bool {
		trigger := history.Value(s.FirstEvalOf(a.First()).Last()).TriggeredBy
		return s.jobType(a) == api.JobTypeBatch && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			_, drained := s.drainedAt(b)
			// If the node's own update makes no evaluation, the drain of another node brings the next.
			evaluated := trigger == "node-update" || trigger == "node-drain" && matchesAt(s.node(b), a.Born(), (*history.Node).Eligible)
			return drained && evaluated && sameName(a, b) && b.Born() < a.Born()
		})
	}),
}

func draining(n *history.Node) bool { return n.DrainStrategy != nil }

func (s search) notSystem(a *allocSeries) bool { return s.jobType(a) != api.JobTypeSystem }

// drainedAt returns when an allocation was marked for migration, if its node was draining then.
func (s search) drainedAt(a *allocSeries) (history.Time, bool) {
	marked, was := s.when(a, migrating)
	return marked, was && s.node(a).Ever(marked-1, marked, draining)
}

// leftAt returns when an allocation stopped blocking its node's drain: when it ended, or the servers deleted it.
func (s search) leftAt(a *allocSeries) history.Time {
	if purged, was := s.purgedAt(a); was && !a.Known(purged).Ended() {
		return purged
	}
	left := s.v.At
	for _, state := range slices.Backward(a.Between(0, s.v.At)) {
		if state.Value != nil && !state.Value.Ended() {
			break
		}
		left = state.At
	}
	return left
}

// onlyStopping reports whether an allocation had been told to stop and had not ended at t, and its job had none on that
// node that should go on. The drainer chooses which jobs to watch when it takes up a node, and leaves such a job out.
func (s search) onlyStopping(a *allocSeries, t history.Time) bool {
	stopping := matchesAt(a, t, func(a *history.Alloc) bool { return toldToStop(a) && notEnded(a) })
	return stopping && !slices.ContainsFunc(s.WorkOf(a.First().Job()).Allocs, func(b *allocSeries) bool {
		return sameNode(a, b) && matchesAt(b, t, func(b *history.Alloc) bool { return b.Wanted() && notEnded(b) })
	})
}

// onLastToLeave requires the last allocation that left a draining node to match. The drainer checks a node whenever it
// sees one of its allocations end, so only missing the last one can stall the drain.
func onLastToLeave(match func(search, *allocSeries) bool) explainer {
	return onNode(func(s search, n *nodeSeries) bool {
		allocs := where(s.placedOn(n.First().ID), s.notSystem)
		began := n.Since(s.v.At, draining)
		return slices.ContainsFunc(allocs, func(a *allocSeries) bool {
			return s.leftAt(a) >= began && match(s, a) && !slices.ContainsFunc(allocs, func(b *allocSeries) bool { return s.leftAt(b) > s.leftAt(a) })
		})
	})
}

// endedDuringBatch reports whether an allocation on a draining node ended while the drainer was batching.
func (s search) endedDuringBatch(a *allocSeries) bool {
	ended := s.leftAt(a)
	wasDraining := matchesAt(s.node(a), ended, draining)
	return wasDraining && s.now(a).Ended() && slices.ContainsFunc(s.Allocs.All, func(b *allocSeries) bool {
		marked, was := s.drainedAt(b)
		// An allocation that a batch stops always ends after that batch, so its own batch does not count.
		return was && marked-drainerBatch <= ended && (ended <= marked || b != a && ended <= marked+drainerResumes)
	})
}
