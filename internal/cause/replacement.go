package cause

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// replacementCauses are the scheduler's mistakes over allocations that are unknown, lost or failed.
var replacementCauses = map[string]explainer{
	"replaced-before-client-reports": ofAlloc(func(s scene, a *allocSeries) bool {
		return slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return b.First().NodeID == a.First().NodeID && b.Ever(a.Born(), a.Born(), (*history.Alloc).Unknown)
		})
	}),

	"failed-replacement-preferred": ofAlloc(func(s scene, a *allocSeries) bool { return s.lostToFailures(a) >= 1 }),

	"failed-chain-preferred": ofAlloc(func(s scene, a *allocSeries) bool { return s.lostToFailures(a) >= 2 }),

	// One plan writes the original twice, once with the link and once without, in the order of a Go map.
	"original-not-linked": func(s scene) bool {
		unlinked := func(s scene, a *allocSeries) bool {
			return slices.ContainsFunc(s.replacements(a), func(next *allocSeries) bool {
				return a.Ever(next.Born(), next.Born(), func(a *history.Alloc) bool { return a.Unknown() && a.NextAllocation == "" })
			})
		}
		if s.v.Check == "stop-has-cause" {
			return ofAlloc(unlinked)(s)
		}
		return ofEach(unlinked)(s)
	},

	"replaced-at-once": ofAlloc(func(s scene, a *allocSeries) bool {
		away, was := s.when(s.previous(a), (*history.Alloc).Unknown)
		return was && away == a.Born()
	}),

	"replace-false-without-lost-after": ofAlloc(func(s scene, a *allocSeries) bool {
		policy := s.disconnect(a)
		return !policy.Replace && policy.LostAfter == 0 && slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
			return b.First().Name == a.First().Name && b.Ever(a.Born(), a.Born(), (*history.Alloc).Unknown)
		})
	}),

	// The evaluation is timed from one reading of the clock, and the expiry from a later one. In
	// between, the allocation is still unknown and its follow-up evaluation has come, which means "replace it".
	"timeout-evaluation-before-expiry": ofAlloc(func(s scene, a *allocSeries) bool {
		old := s.previous(a)
		return old != nil && s.trigger(a) == "max-disconnect-timeout" && len(s.replacements(old)) > 1 &&
			old.Ever(a.Born(), a.Born(), func(o *history.Alloc) bool { return o.Wanted() && o.Unknown() && o.FollowupEvalID == a.First().EvalID })
	}),

	"replaced-unknown-counted-in-update": func(s scene) bool {
		if s.v.Check == "deployment-counts" {
			return ofEach(func(s scene, a *allocSeries) bool { return s.unknownAndReplaced(a, s.v.At-1) })(s)
		}
		return ofAlloc(func(s scene, a *allocSeries) bool {
			old := s.previous(a)
			return old != nil && s.unknownAndReplaced(old, a.Born()-1) && !old.Known(a.Born()).Wanted() && s.SpecOf(a.First()) != s.SpecOf(old.First())
		})(s)
	},

	"replaced-unknown-counted-in-scaling": ofEach(func(s scene, a *allocSeries) bool {
		job, began := s.Jobs.Get(a.First().Job()).At(s.v.At), s.GroupOf(a.First())
		return s.unknownAndReplaced(a, s.v.At) && job != nil && began != nil &&
			history.Value(history.Value(job.Spec.LookupTaskGroup(*began.Name)).Count) > history.Value(began.Count)
	}),

	"unknown-replacement-found-no-room": ofEach(func(s scene, a *allocSeries) bool {
		away, was := s.when(a, (*history.Alloc).Unknown)
		return was && s.now(a).Unknown() && s.vacant(a) && s.foundNoRoom(a, away-samePlan)
	}),

	"unknown-stopped-during-canary": ofEach(func(s scene, a *allocSeries) bool {
		told, stopped := s.when(a, toldToStop)
		return stopped && a.At(told).Unknown() && s.vacant(a) && s.awaitsPromotion(a) && s.foundNoRoom(a, told-samePlan)
	}),

	"lost-found-no-room-during-canary": ofEach(func(s scene, a *allocSeries) bool { return s.lostWithNoRoom(a) && s.awaitsPromotion(a) }),

	"lost-found-no-room-after-failed-deployment": ofEach(func(s scene, a *allocSeries) bool {
		return s.lostWithNoRoom(a) && s.deployment(a, s.v.At).Status == api.DeploymentStatusFailed
	}),

	"stop-after-during-canary": ofEach(func(s scene, a *allocSeries) bool { return s.lostWithStopAfter(a) && s.awaitsPromotion(a) }),

	"stop-after-on-disconnected-node": ofEach(func(s scene, a *allocSeries) bool {
		return s.lostWithStopAfter(a) && s.nodeStatus(a, s.v.At) == api.NodeStatusDisconnected
	}),

	"failed-replacement-of-unknown": ofEach(func(s scene, a *allocSeries) bool {
		return s.failedForGood(a) && s.was(s.previous(a), (*history.Alloc).Unknown)
	}),

	// It still names the follow-up evaluation from when it was unknown, and so seems to have its reschedule planned.
	"failed-after-reconnect": ofEach(func(s scene, a *allocSeries) bool {
		back, reconnected := s.reconnectedAt(a)
		return reconnected && s.failedForGood(a) && s.now(a).FollowupEvalID != "" && s.now(a).FollowupEvalID == a.At(back).FollowupEvalID
	}),

	"first-reschedule-found-no-room": ofEach(func(s scene, a *allocSeries) bool {
		failed, _ := s.when(a, (*history.Alloc).Failed)
		return s.failedForGood(a) && !s.was(s.previous(a), (*history.Alloc).Failed) &&
			!history.Value(history.Value(s.group(a).ReschedulePolicy).Unlimited) && s.foundNoRoom(a, failed)
	}),

	"failed-as-deployment-succeeds": ofEach(func(s scene, a *allocSeries) bool {
		failed, _ := s.when(a, (*history.Alloc).Failed)
		d := s.Deployments.Get(s.now(a).DeploymentID)
		return s.failedForGood(a) && a.At(failed).Healthy() && s.now(a).FollowupEvalID == "" &&
			d.Ever(failed, failed, (*history.Deployment).Active) && d.Known(s.v.At).Status == api.DeploymentStatusSuccessful
	}),
}

// samePlan allows for an evaluation's own update coming in another Raft entry than its plan.
const samePlan = time.Second

// lostToFailures returns how many failed replacements, one after another and with none after them, a returning original was stopped for.
func (s scene) lostToFailures(original *allocSeries) (n int) {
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

func (s scene) unknownAndReplaced(a *allocSeries, t history.Time) bool {
	return a.Ever(t, t, func(a *history.Alloc) bool { return a.Wanted() && a.Unknown() }) &&
		slices.ContainsFunc(s.replacements(a), func(b *allocSeries) bool { return b.Born() <= t })
}

func (s scene) lostWithNoRoom(a *allocSeries) bool {
	lost, was := s.when(a, (*history.Alloc).Lost)
	return was && s.vacant(a) && s.foundNoRoom(a, lost-samePlan)
}

func (s scene) lostWithStopAfter(a *allocSeries) bool {
	return s.was(a, (*history.Alloc).Lost) && s.vacant(a) && s.disconnect(a).StopAfter > 0
}

func (s scene) failedForGood(a *allocSeries) bool {
	return s.now(a).Failed() && s.now(a).Wanted() && s.vacant(a)
}
