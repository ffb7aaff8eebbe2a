package cause

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// The drainer gathers its marks for a second, and looks at nothing else meanwhile. The rest is for a busy machine.
	drainerBatch = 2500 * time.Millisecond
	// drainerResumes is how long after its marks are applied the drainer may take to watch again.
	drainerResumes = 500 * time.Millisecond
)

var drainCauses = map[string]explainer{
	"purged-unknown-counted-as-migrating": ofEach(func(s scene, a *allocSeries) bool {
		_, purged := s.purgedAt(a)
		return purged && a.Ever(s.v.At, s.v.At, func(a *history.Alloc) bool { return a.Unknown() && migrating(a) })
	}),

	"unknown-marked-by-drain": ofAlloc(func(s scene, a *allocSeries) bool {
		marked, was := s.drainedAt(a)
		return was && a.At(marked).Unknown()
	}),

	"gone-when-told-to-stop": ofNode(func(s scene, n *nodeSeries) bool {
		// Where no allocation is told to stop, as with batch work, the drain's end has another cause.
		busy := where(s.holding(n.First().ID, s.v.At), func(a *allocSeries) bool { return s.jobType(a) != api.JobTypeSystem })
		if !s.own() {
			busy = where(s.named(), func(a *allocSeries) bool { return s.jobType(a) != api.JobTypeSystem })
		}
		return len(busy) > 0 && !slices.ContainsFunc(busy, func(a *allocSeries) bool { return s.now(a).Wanted() })
	}),

	// An allocation that the drainer has marked counts as healthy until the scheduler stops it, if another node's drain has it look again before that.
	"marked-allocs-counted-as-healthy": ofEach(func(s scene, a *allocSeries) bool {
		marked, was := s.drainedAt(a)
		return was && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			earlier, was := s.drainedAt(b)
			return was && earlier <= marked && marked <= earlier+drainerBatch && (earlier < marked || b.First().NodeID != a.First().NodeID)
		})
	}),

	"ended-while-drainer-marks": func(s scene) bool {
		if s.v.Kind == "drain-not-moving" {
			return slices.ContainsFunc(s.inScope(), s.endedUnseen)
		}
		return ofLastToLeave(scene.endedUnseen)(s)
	},

	"sysbatch-not-watched-by-drainer": ofLastToLeave(func(s scene, a *allocSeries) bool { return s.jobType(a) == api.JobTypeSysbatch }),

	"purged-job-dropped-by-drainer": ofLastToLeave(func(s scene, a *allocSeries) bool {
		_, purged := s.purgedAt(a)
		return purged
	}),

	"lost-job-dropped-by-drainer": ofLastToLeave(func(s scene, a *allocSeries) bool {
		return s.was(a, (*history.Alloc).Lost) && !s.now(a).Lost()
	}),

	"forced-drain-waits-for-another": ofNode(func(s scene, n *nodeSeries) bool {
		deadline := func(n *nodeSeries) time.Duration {
			return history.Value(history.Value(n.At(s.v.At)).DrainStrategy).Deadline
		}
		return deadline(n) < 0 && slices.ContainsFunc(s.Nodes.All, func(other *nodeSeries) bool { return deadline(other) > 0 })
	}),

	"drained-batch-migrated": ofAlloc(func(s scene, a *allocSeries) bool {
		_, drained := s.drainedAt(s.previous(a))
		return drained && s.jobType(a) == api.JobTypeBatch
	}),

	"drained-batch-replaced-on-node-update": ofAlloc(func(s scene, a *allocSeries) bool {
		return s.jobType(a) == api.JobTypeBatch && s.trigger(a) == "node-update" && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			_, drained := s.drainedAt(b)
			return drained && b.First().Name == a.First().Name && b.Born() < a.Born()
		})
	}),
}

// drainedAt returns when an allocation was marked for migration, if its node was draining then.
func (s scene) drainedAt(a *allocSeries) (history.Time, bool) {
	marked, was := s.when(a, migrating)
	return marked, was && s.Nodes.Get(a.First().NodeID).Ever(marked-1, marked, func(n *history.Node) bool { return n.DrainStrategy != nil })
}

// leftAt returns when an allocation ceased to hold its node's drain up: at its end, or when the servers dropped it.
func (s scene) leftAt(a *allocSeries) history.Time {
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

// ofLastToLeave makes a cause of a mark on the last allocation to leave a draining node.
// The drainer looks at a node whenever it sees one of its allocations end, so no other can be to blame.
func ofLastToLeave(marked func(scene, *allocSeries) bool) explainer {
	return ofNode(func(s scene, n *nodeSeries) bool {
		allocs := where(s.onNode(n.First().ID), func(a *allocSeries) bool { return s.jobType(a) != api.JobTypeSystem })
		began := n.Since(s.v.At, func(n *history.Node) bool { return n.DrainStrategy != nil })
		return slices.ContainsFunc(allocs, func(a *allocSeries) bool {
			return s.leftAt(a) >= began && marked(s, a) && !slices.ContainsFunc(allocs, func(b *allocSeries) bool { return s.leftAt(b) > s.leftAt(a) })
		})
	})
}

// endedUnseen reports whether an allocation on a draining node ended while the drainer was marking some.
func (s scene) endedUnseen(a *allocSeries) bool {
	ended := s.leftAt(a)
	draining := s.Nodes.Get(a.First().NodeID).Ever(ended, ended, func(n *history.Node) bool { return n.DrainStrategy != nil })
	return draining && s.now(a).Ended() && slices.ContainsFunc(s.Allocs.All, func(b *allocSeries) bool {
		marked, was := s.drainedAt(b)
		// One that is stopped for its own mark ends after the drainer is done with that.
		return was && marked-drainerBatch <= ended && (ended <= marked || b != a && ended <= marked+drainerResumes)
	})
}
