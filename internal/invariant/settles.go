package invariant

import (
	"slices"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// horizon is how far away a timer has to be for the cluster to count as settled before it.
	horizon = time.Minute
	// grace is how long Nomad gets for what should take a moment, on a machine that may be busy.
	grace = 10 * time.Second
	// startGrace is the same for a client to start tasks or get back in touch.
	startGrace = 30 * time.Second
	// Resync is how long after a fault a client may take to report its state: servers with no leader can hold a call for
	// 5 s, and the client tries again within 10 s.
	Resync = 20 * time.Second
)

// Pending is something that has yet to happen.
type Pending struct {
	What string
	// By is when it should have happened.
	By history.Time

	// owed is set if missing By is a violation. Otherwise By is only when to stop waiting.
	owed bool
	// kind and subject describe that violation. With a kind, what is overdue and not owed is listed as unchecked.
	kind    string
	subject history.Subject
	// silent is set if only an inspection can show that it has happened.
	silent bool
}

// SendsEvent reports whether the history will show it without an inspection.
func (p Pending) SendsEvent() bool { return !p.silent }

// Outlook says how far a cluster is from having settled.
type Outlook struct {
	// Due is what is still to come within the horizon.
	Due []Pending
	// Wrong is what would be reported if the cluster were taken to have settled.
	Wrong []Violation
}

// Look returns the outlook at a moment at or after the end of a log.
func Look(log *history.Log, now history.Time) Outlook {
	j := newJudge(log.EpochAt(now))
	due := slices.Concat(deadlines{j.queries}.dueEvals(now), deadlines{j.queries}.dueWork(now))
	for _, invariant := range j.decidable {
		if invariant.due != nil {
			due = append(due, invariant.due(deadlines{j.queries}, now)...)
		}
	}
	if due = slices.DeleteFunc(due, func(p Pending) bool { return p.By <= now }); len(due) > 0 {
		return Outlook{Due: due}
	}
	j.judgeSettled(now)
	return Outlook{Wrong: j.Violations}
}

func (j *judge) reportOverdue(pending []Pending, t history.Time) {
	for _, p := range pending {
		if p.owed && p.By <= t {
			j.violate(p.kind, t, p.subject, "the cluster fell silent while waiting for %s", p.What)
		} else if p.kind != "" && p.By <= t {
			j.skip("it had waited in vain for " + p.What + ", which Nomad may not owe")
		}
	}
}

const (
	churnWindow = 30 * time.Second
	churnCount  = 10
)

var settles = Invariant{
	Check: "settles",
	Rule:  "Left alone, a cluster finishes the work that it owes, and comes to rest.",
	Docs:  "docs/concepts/scheduling/how-scheduling-works",
	Kinds: []string{
		"node-not-ready", "alloc-still-unknown", "alloc-not-started", "alloc-not-stopped", "stop-after-ignored",
		"deployment-not-promoted", "deployment-not-ended", "drain-past-deadline", "drain-not-moving", "drain-not-ended", "failure-loop", "churn",
	},
	settled: func(j *judge, t history.Time) {
		// dueWork leaves out work that a fault blocks. These calls list the check as skipped in that case.
		if j.canSchedule(t) {
			for _, a := range allocsAt(&j.allocs, t, func(a *history.Alloc) bool { return !a.Ended() }) {
				j.connectedOrSkip(a, t)
			}
		}
		j.reportOverdue(deadlines{j.queries}.dueWork(t), t)
	},
	always: func(j *judge) {
		j.judgeLoops()
		for _, mark := range j.MarksOf(history.NeverSettled) {
			from := mark.At - churnWindow
			if len(j.faults.during(from, mark.At)) > 0 {
				j.unchecked("a fault may have kept the cluster from settling")
				continue
			}
			for _, s := range j.Jobs.All {
				j.judgeChurn(s, from, mark.At)
			}
		}
	},
}

func (j *judge) judgeChurn(s *jobSeries, from, to history.Time) {
	job := s.At(to)
	if job == nil || s.At(from) == nil || s.At(from).JobVersion != job.JobVersion {
		return
	}
	// Tasks that end and a rollout that makes progress explain many evaluations.
	for _, group := range job.Spec.TaskGroups {
		for _, alloc := range j.groupAllocs[groupKey{job.JobKey, *group.Name}].during(from, to) {
			if a := alloc.Known(to); alloc.Changed(to) > from && (a.Failed() || a.Succeeded() || a.Wanted() && a.Healthy() && alloc.Born() > from) {
				return
			}
		}
	}
	if n := count(j.openEvals[job.JobKey].during(from, to), func(e *evalSeries) bool { return from < e.Born() }); n >= churnCount {
		j.violate("churn", to, ofGroup(groupKey{job: job.JobKey}, nil), "the job %s had %d evaluations in %s with no fault, failure or progress", job.ID, n, churnWindow)
	}
}
