package invariant

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// The scheduler treats a delay with under a second left as over.
	earlyBy = time.Second + 250*time.Millisecond
	// It gives allocations that are due within five seconds of each other one evaluation.
	batchedEarlyBy = 5 * time.Second
)

var reschedulePaced = Invariant{
	Check: "reschedule-paced",
	Rule:  "A failed allocation is replaced as soon as its reschedule block says, and no oftener than it allows.",
	Docs:  "docs/job-specification/reschedule",
	Kinds: []string{"too-often", "too-soon", "too-late"},
	always: func(j *judge) {
		// chains has, by allocation ID, the unbroken run of reschedules that led to it, latest first.
		chains := map[string][]attempt{}
		for _, s := range bornInEpoch(j, j.Allocs.All) {
			j.judgeFirstDelay(s)
			if failed := j.rescheduled(s); failed != nil {
				earlier := chains[failed.ID]
				j.judgeReschedule(s, failed, earlier)
				chains[s.First().ID] = append([]attempt{{s.First(), j.GroupOf(failed)}}, earlier[:min(len(earlier), longestChain-1)]...)
			}
		}
	},
}

// predecessor returns the allocation that this one replaced, or nil. Where Nomad has not linked them, that is the last
// of its name if it had failed and was still wanted, since a lost link would otherwise start the count again.
func (ix *queries) predecessor(s *allocSeries) *allocSeries {
	if a := s.First(); a.PreviousAllocation != "" || a.DeploymentStatus.Canary {
		return ix.Allocs.Get(a.PreviousAllocation)
	}
	if last := ix.namesake[s]; last.Always(ix.placedFrom(s), s.Born()-1, func(p *history.Alloc) bool {
		return p.Wanted() && p.Failed() && p.NextAllocation == "" && !p.DeploymentStatus.Canary
	}) {
		return last
	}
	return nil
}

// rescheduled returns the failed allocation that this one replaced under the reschedule block, or nil.
func (ix *queries) rescheduled(s *allocSeries) *history.Alloc {
	a := s.First()
	previous := ix.predecessor(s)
	p := previous.Known(s.Born())
	if p == nil || !p.Failed() || !sameVersion(a, p) || p.DesiredTransition.ForceReschedule || isMigrating(p) {
		return nil
	}
	// The scheduler may have been replacing one that it took for lost or unknown.
	from := ix.decidedFrom(a.Job(), s.Born())
	away := !ix.Nodes.Get(p.NodeID).Always(from, s.Born(), (*history.Node).Ready) && !previous.Ever(from, from, (*history.Alloc).Failed)
	if v, ok := ix.versionOf(p); !ok || v.perNode() || away || previous.Ever(s.Born()-staleness, s.Born(), (*history.Alloc).Unknown) {
		return nil
	}
	return p
}

func (j *judge) judgeReschedule(s *allocSeries, failed *history.Alloc, earlier []attempt) {
	a, group := s.First(), j.GroupOf(failed)
	policy, failedAt := policyOf(group), finishedAt(failed)
	if policy.exhausted(earlier, failedAt) {
		j.violate("too-often", s.Born(), ofAllocs(a, failed), "%s replaced %s, though the reschedule block allows %d attempts in %s and %d had been made",
			a.Label(), failed.Label(), policy.attempts, policy.interval, len(earlier))
		return
	}
	if failedAt.IsZero() {
		return
	}
	// A chain that began with a loss or an update may carry a back-off that we cannot see.
	delay := policy.delay
	if n := len(earlier); n > 0 && j.predecessor(j.predecessor(j.Allocs.Get(earlier[n-1].placed.ID))) == nil {
		delay = policy.delayAfter(n)
	}
	// A back-off grows from the last delay, which an update in place leaves as it was.
	for _, l := range earlier {
		if l.group != group && policy.function != "constant" {
			delay = min(delay, policy.delay, policyOf(l.group).delay)
		}
	}
	// The delay runs from the failure as it was first reported, though other tasks of the allocation may end later.
	series := j.Allocs.Get(failed.ID)
	if t, _ := series.When((*history.Alloc).Failed); !finishedAt(series.At(t)).IsZero() {
		failedAt = finishedAt(series.At(t))
	}
	// This compares the server's clock with the client's, as Nomad itself does.
	if waited := time.Unix(0, a.CreateTime).Sub(failedAt); waited < delay-earlyBy && waited < delay-j.leeway(failed, s.Born()) {
		j.violate("too-soon", s.Born(), ofAllocs(a, failed), "%s replaced %s %s after it failed, though the reschedule delay is %s",
			a.Label(), failed.Label(), history.Seconds(waited), delay)
	}
}

// rescheduleTriggers are what older and newer releases call the evaluation that waits out a reschedule delay.
var rescheduleTriggers = []string{"alloc-failure", "alloc-reschedule"}

// judgeFirstDelay checks the evaluation that an instance's first failure is left waiting for.
func (j *judge) judgeFirstDelay(s *allocSeries) {
	a := s.Last()
	eval, group := j.Evals.Get(a.FollowupEvalID), j.GroupOf(a)
	if eval == nil || group == nil || group != j.GroupOf(s.First()) || !slices.Contains(rescheduleTriggers, eval.First().TriggeredBy) || a.PreviousAllocation != "" || finishedAt(a).IsZero() ||
		!s.Ever(eval.Born(), eval.Born(), (*history.Alloc).Failed) || s.Ever(0, history.Forever, func(a *history.Alloc) bool { return a.Unknown() || a.Lost() }) {
		return
	}
	if wait, delay := eval.First().WaitUntil.Sub(finishedAt(a)), policyOf(group).delay; wait > delay+batchedEarlyBy {
		j.violate("too-late", eval.Born(), ofAllocs(a), "%s is to be replaced %s after its first failure, though the reschedule delay is %s", a.Label(), history.Seconds(wait), delay)
	}
}

// leeway is how early the scheduler may rightly replace an allocation.
func (ix *queries) leeway(a *history.Alloc, t history.Time) time.Duration {
	for _, other := range ix.groupAllocs[groupOf(a)].during(t-1, t) {
		if b := other.Known(t); b.ID != a.ID && b.FollowupEvalID != "" && b.FollowupEvalID == a.FollowupEvalID {
			return earlyBy + batchedEarlyBy
		}
	}
	return earlyBy
}

// longestChain bounds the look back, far beyond any limit on attempts or back-off.
const longestChain = 64

// attempt is one reschedule, made under a version of the group.
type attempt struct {
	placed *history.Alloc
	group  *api.TaskGroup
}

func finishedAt(a *history.Alloc) (last time.Time) {
	for _, task := range a.TaskStates {
		if task.FinishedAt.After(last) {
			last = task.FinishedAt
		}
	}
	return last
}

type policy struct {
	attempts                  int
	unlimited                 bool
	interval, delay, maxDelay time.Duration
	function                  string
}

func policyOf(group *api.TaskGroup) policy {
	block := history.Value(group.ReschedulePolicy)
	return policy{
		history.Value(block.Attempts), history.Value(block.Unlimited),
		history.Value(block.Interval), history.Value(block.Delay), history.Value(block.MaxDelay), history.Value(block.DelayFunction),
	}
}

func (p policy) exhausted(earlier []attempt, failedAt time.Time) bool {
	recent := count(earlier, func(l attempt) bool {
		return !failedAt.IsZero() && failedAt.Sub(time.Unix(0, l.placed.CreateTime)) < p.interval-earlyBy
	})
	return !p.unlimited && recent >= p.attempts
}

// delayAfter is the least delay after n reschedules. Once the back-off passes
// its ceiling it can start over, so from there on only the first delay is certain.
func (p policy) delayAfter(n int) time.Duration {
	previous, delay := time.Duration(0), p.delay
	for range n {
		switch {
		case p.function == "exponential":
			delay *= 2
		case p.function == "fibonacci" && p.unlimited:
			previous, delay = delay, previous+delay
		}
		if delay > p.maxDelay {
			return p.delay
		}
	}
	return delay
}
