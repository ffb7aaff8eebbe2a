package invariant

import (
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

var disconnectPaced = Invariant{
	Check: "disconnect-paced",
	Rule:  "An allocation on a client that is out of touch is replaced only if, and no sooner than, its disconnect and reschedule blocks allow.",
	Docs:  "docs/job-specification/disconnect",
	Kinds: []string{"before-stop-after", "replace-false-ignored", "reschedule-off-ignored", "before-reschedule-delay"},
	placement: func(j *judge, s *allocSeries) {
		a, t := s.First(), s.Born()
		v, ok := j.specOf(a)
		if !ok || v.perNode() || a.DeploymentStatus.Canary {
			return
		}
		if absent := j.replacedWhileAway(s); absent != nil && sameVersion(a, absent.At(t)) {
			j.judgeReplacement(s, absent, v)
		}
	},
}

// namesakesOpen bounds the look for an earlier allocation of the same name that Nomad is not done with.
const namesakesOpen = 8

// replacedWhileAway returns the unknown or lost allocation, on a node that is not ready, that s replaces, or nil.
func (j *judge) replacedWhileAway(s *allocSeries) *allocSeries {
	a, t := s.First(), s.Born()
	candidates := []*allocSeries{j.Allocs.Get(a.PreviousAllocation)}
	for other := j.namesake[s]; a.PreviousAllocation == "" && other != nil && len(candidates) < namesakesOpen; other = j.namesake[other] {
		candidates = append(candidates, other)
	}
	for _, other := range candidates {
		b := other.At(t)
		if b == nil || !b.Wanted() && b.Ended() && other.Changed(t) < t && a.PreviousAllocation == "" || b.Name != a.Name || !b.Unknown() && !b.Lost() || b.DesiredTransition != (history.Transition{}) ||
			b.NextAllocation != "" && b.NextAllocation != a.ID {
			continue
		}
		if node := j.Nodes.Get(b.NodeID).At(t); node != nil && !node.Ready() {
			return other
		}
	}
	return nil
}

func (j *judge) judgeReplacement(s, absent *allocSeries, v version) {
	a, t := s.First(), s.Born()
	b := absent.At(t)
	window, reschedule := history.DisconnectOf(v.group), policyOf(v.group)
	away := t - j.Nodes.Get(b.NodeID).Since(t, func(n *history.Node) bool { return !n.Ready() })
	if away == t-j.ReplacedAt && inherited(j, absent) {
		return
	}
	tooSoon := func(kind, what string, wait time.Duration) {
		j.violate(kind, t, ofAllocs(a, b), "%s replaced %s %s after its node was missed, though %s is %s",
			a.Label(), b.Label(), history.Seconds(away), what, wait)
	}
	sooner := func(wait time.Duration) bool {
		return away < wait-earlyBy-lateBy && away < wait-max(earlyBy, j.leeway(b, t))-j.lateAt(t-away)
	}

	switch {
	case b.Lost() && sooner(window.StopAfter):
		tooSoon("before-stop-after", "stop_on_client_after", window.StopAfter)
	case b.Lost() || !b.Wanted():
	case !window.Replace && (window.LostAfter > 0 || j.promises(release.NoReplaceAlone, t)):
		j.violate("replace-false-ignored", t, ofAllocs(a, b), "%s replaced the unknown %s in spite of replace = false", a.Label(), b.Label())
	case !j.promises(release.DisconnectReschedules, t):
	case !reschedule.unlimited && reschedule.attempts == 0:
		j.violate("reschedule-off-ignored", t, ofAllocs(a, b), "%s replaced the unknown %s, though rescheduling is off", a.Label(), b.Label())
	case sooner(reschedule.delay):
		tooSoon("before-reschedule-delay", "the reschedule delay", reschedule.delay)
	}
}
