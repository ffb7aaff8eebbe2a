package cause

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// replacementCauses are the scheduler's mistakes with allocations that are unknown, lost or failed.
var replacementCauses = map[string]explainer{
	"replaced-before-client-reports": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return sameNode(a, b) && matchesAt(b, a.Born(), (*history.Alloc).Unknown)
		})
	}),

	"failed-replacement-preferred": onAlloc(func(s search, a *allocSeries) bool { return s.failedReplacements(a) >= 1 }),

	"failed-chain-preferred": onAlloc(func(s search, a *allocSeries) bool { return s.failedReplacements(a) >= 2 }),

	// The scheduler reschedules the failures that are due before it chooses between an original and its replacements.
	"rescheduled-while-original-reconnects": onSurplus(func(s search, a *allocSeries) bool {
		old := s.previous(a)
		if !matchesAt(old, a.Born(), (*history.Alloc).Failed) {
			return false
		}
		for matchesAt(old, a.Born(), (*history.Alloc).Failed) {
			old = s.previous(old)
		}
		back, reconnected := s.reconnectedAt(old)
		// The plan that takes the original back raises its AllocModifyIndex.
		return reconnected && back <= a.Born() && old.Known(max(back, a.Born()-1)).AllocModifyIndex == old.At(back).AllocModifyIndex
	}),

	// One plan writes the original twice, with and without NextAllocation. Go's map order decides which write wins.
	"original-not-linked": func(s search) bool {
		unlinked := func(s search, a *allocSeries) bool {
			return slices.ContainsFunc(s.replacements(a), func(next *allocSeries) bool {
				return matchesAt(a, next.Born(), func(a *history.Alloc) bool { return a.Unknown() && a.NextAllocation == "" })
			})
		}
		if s.v.Check == "stop-has-cause" {
			return onAlloc(unlinked)(s)
		}
		return onEnoughAllocs(unlinked)(s)
	},

	"replaced-at-once": onAlloc(func(s search, a *allocSeries) bool {
		since, was := s.when(s.previous(a), (*history.Alloc).Unknown)
		return was && since == a.Born()
	}),

	"replace-false-without-lost-after": onAlloc(func(s search, a *allocSeries) bool {
		policy := s.disconnect(a)
		return !policy.Replace && policy.LostAfter == 0 && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return sameName(a, b) && matchesAt(b, a.Born(), (*history.Alloc).Unknown)
		})
	}),

	// To count a property's values, the scheduler takes the live allocations, and subtracts those that the plan stops. A plan
	// stops the failed allocation that it replaces, which was not among the live ones.
	"failed-alloc-subtracted-from-property": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(append(s.siblings(a), a), func(b *allocSeries) bool {
			return b.Born() == a.Born() && matchesAt(s.previous(b), b.Born()-1, func(old *history.Alloc) bool { return old.Failed() && old.Wanted() })
		})
	}),

	// The follow-up evaluation is timed from one clock reading, and the expiry from a later one. If it runs between the
	// two, the allocation is still unknown, and the scheduler replaces it again.
	"timeout-evaluation-before-expiry": onSurplus(func(s search, a *allocSeries) bool {
		old := s.previous(a)
		return old != nil && s.trigger(a) == "max-disconnect-timeout" && len(s.replacements(old)) > 1 &&
			matchesAt(old, a.Born(), func(o *history.Alloc) bool { return o.Wanted() && o.Unknown() && o.FollowupEvalID == a.First().EvalID })
	}),

	"replaced-unknown-counted-in-update": func(s search) bool {
		if s.v.Check == "deployment-counts" {
			return onEnoughAllocs(func(s search, a *allocSeries) bool { return s.unknownAndReplaced(a, s.v.At-1) })(s)
		}
		return onSurplus(func(s search, a *allocSeries) bool {
			// The plan stops both the unknown allocation and its replacement, and may name either as the one that it updates.
			stoppedUnknown := func(b *allocSeries) bool {
				return b != nil && s.unknownAndReplaced(b, a.Born()-1) && !b.Known(a.Born()).Wanted()
			}
			old := s.previous(a)
			return old != nil && (stoppedUnknown(old) || stoppedUnknown(s.previous(old))) && s.SpecOf(a.First()) != s.SpecOf(old.First())
		})(s)
	},

	"replaced-unknown-counted-in-scaling": onEnoughAllocs(func(s search, a *allocSeries) bool {
		job, began := s.job(a).At(s.v.At), s.GroupOf(a.First())
		return s.unknownAndReplaced(a, s.v.At) && job != nil && began != nil &&
			history.Value(history.Value(job.Spec.LookupTaskGroup(*began.Name)).Count) > history.Value(began.Count)
	}),

	"unknown-replacement-found-no-room": func(s search) bool {
		// The same evaluation may also have failed to replace a sibling that had failed.
		return slices.ContainsFunc(s.inScope(), s.unknownWithNoRoom) && onEnoughAllocs(func(s search, a *allocSeries) bool {
			failed, has := s.when(a, (*history.Alloc).Failed)
			return s.unknownWithNoRoom(a) || has && s.unreplaced(a) && s.placementFailed(a, failed)
		})(s)
	},

	// The fault that loses a replacement often leaves its siblings with no room, so they count too.
	"replacement-of-unknown-lost": func(s search) bool {
		lost := func(a *allocSeries) bool {
			old := s.previous(a)
			return old != nil && s.now(a).Lost() && s.unreplaced(a) && s.now(old).Unknown() && s.now(old).Wanted()
		}
		return slices.ContainsFunc(s.inScope(), lost) && onEnoughAllocs(func(s search, a *allocSeries) bool { return lost(a) || s.unknownWithNoRoom(a) })(s)
	},

	"unknown-stopped-during-canary": onEnoughAllocs(func(s search, a *allocSeries) bool {
		told, stopped := s.when(a, toldToStop)
		return stopped && a.At(told).Unknown() && s.unreplaced(a) && s.awaitsPromotion(a) && s.placementFailed(a, told-evalLag)
	}),

	"lost-found-no-room-during-canary": onEnoughAllocs(func(s search, a *allocSeries) bool { return s.lostWithNoRoom(a) && s.awaitsPromotion(a) }),

	"lost-found-no-room-after-failed-deployment": onEnoughAllocs(func(s search, a *allocSeries) bool {
		return (s.lostWithNoRoom(a) || s.lostWithStopAfter(a)) && s.deployment(a).Status == api.DeploymentStatusFailed
	}),

	// While a deployment holds placements back, the scheduler allows one for each lost allocation. It takes those from
	// the front of a list in which the failed allocations come first.
	"lost-placement-taken-by-failed": onEnoughAllocs(func(s search, a *allocSeries) bool {
		lost, was := s.when(a, (*history.Alloc).Lost)
		status := s.deployment(a).Status
		heldBack := status == api.DeploymentStatusFailed || status == api.DeploymentStatusPaused || s.awaitsPromotion(a)
		return was && heldBack && s.unreplaced(a) && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return b.Born() == lost && matchesAt(s.previous(b), lost, (*history.Alloc).Failed)
		})
	}),

	// The note of a reschedule that found no room is written with the job's current version. Other updates in place name
	// their evaluation, and this one does not.
	"unknown-given-new-version": onAlloc(func(s search, a *allocSeries) bool {
		states := a.Between(a.Born(), s.v.At)
		for i := 1; i < len(states); i++ {
			was, is := states[i-1].Value, states[i].Value
			if was != nil && is != nil && is.Unknown() && s.SpecOf(is) != s.SpecOf(was) && is.EvalID == was.EvalID {
				return s.placementFailed(a, states[i].At-evalLag)
			}
		}
		return false
	}),

	"stop-after-during-canary": onEnoughAllocs(func(s search, a *allocSeries) bool { return s.lostWithStopAfter(a) && s.awaitsPromotion(a) }),

	"stop-after-on-disconnected-node": onEnoughAllocs(func(s search, a *allocSeries) bool {
		return s.lostWithStopAfter(a) && s.nodeStatus(a, s.v.At) == api.NodeStatusDisconnected
	}),

	"failed-replacement-of-unknown": onEnoughAllocs(func(s search, a *allocSeries) bool {
		return s.failedUnreplaced(a) && s.was(s.previous(a), (*history.Alloc).Unknown)
	}),

	// The allocation keeps the FollowupEvalID from when it was unknown, so its reschedule seems to be planned already.
	"failed-after-reconnect": onEnoughAllocs(func(s search, a *allocSeries) bool {
		back, reconnected := s.reconnectedAt(a)
		return reconnected && s.failedUnreplaced(a) && s.now(a).FollowupEvalID != "" && s.now(a).FollowupEvalID == a.At(back).FollowupEvalID
	}),

	"first-reschedule-found-no-room": onEnoughAllocs(func(s search, a *allocSeries) bool {
		failed, _ := s.when(a, (*history.Alloc).Failed)
		return s.failedUnreplaced(a) && !s.was(s.previous(a), (*history.Alloc).Failed) &&
			!history.Value(history.Value(s.group(a).ReschedulePolicy).Unlimited) && s.placementFailed(a, failed)
	}),

	"failed-as-deployment-succeeds": onEnoughAllocs(func(s search, a *allocSeries) bool {
		failed, _ := s.when(a, (*history.Alloc).Failed)
		d := s.Deployments.Get(s.now(a).DeploymentID)
		return s.failedUnreplaced(a) && a.At(failed).Healthy() && s.now(a).FollowupEvalID == "" &&
			matchesAt(d, failed, (*history.Deployment).Active) && d.Known(s.v.At).Status == api.DeploymentStatusSuccessful
	}),
}

// evalLag allows for an evaluation's update being in a different Raft entry from its plan.
const evalLag = time.Second

// failedReplacements returns the length of the chain of replacements that a once unknown allocation had when it was
// told to stop. It returns 0 unless all of them had failed.
func (s search) failedReplacements(original *allocSeries) (n int) {
	told, stopped := s.when(original, toldToStop)
	if !stopped || !original.Ever(0, told, (*history.Alloc).Unknown) {
		return 0
	}
	for a := original; ; n++ {
		next := where(s.replacements(a), func(b *allocSeries) bool { return b.Born() < told })
		if len(next) == 0 {
			return n
		} else if a = next[len(next)-1]; !a.Known(told).Failed() {
			return 0
		}
	}
}

func (s search) unknownAndReplaced(a *allocSeries, t history.Time) bool {
	return matchesAt(a, t, func(a *history.Alloc) bool { return a.Wanted() && a.Unknown() }) &&
		slices.ContainsFunc(s.replacements(a), func(b *allocSeries) bool { return b.Born() <= t })
}

func (s search) lostWithNoRoom(a *allocSeries) bool {
	lost, was := s.when(a, (*history.Alloc).Lost)
	return was && s.unreplaced(a) && s.placementFailed(a, lost-evalLag)
}

func (s search) lostWithStopAfter(a *allocSeries) bool {
	return s.was(a, (*history.Alloc).Lost) && s.unreplaced(a) && s.disconnect(a).StopAfter > 0
}

func (s search) failedUnreplaced(a *allocSeries) bool {
	return s.now(a).Failed() && s.now(a).Wanted() && s.unreplaced(a)
}

// unknownWithNoRoom reports whether an unknown allocation lacks a replacement that an evaluation has failed to place.
func (s search) unknownWithNoRoom(a *allocSeries) bool {
	since, was := s.when(a, (*history.Alloc).Unknown)
	return was && s.now(a).Unknown() && s.unreplaced(a) && s.placementFailed(a, since-evalLag)
}
