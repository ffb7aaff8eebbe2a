package invariant

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var periodicPaced = Invariant{
	Check: "periodic-paced",
	Rule:  "A periodic job launches at each of its times and at no other, while it is enabled, and with prohibit_overlap only once its last launch has ended.",
	Docs:  "docs/job-specification/periodic",
	Kinds: []string{"overlap", "off-schedule", "while-disabled", "launch-missed"},
	always: func(j *judge) {
		for _, parent := range j.Jobs.All {
			if !parent.Ever(0, history.Forever, func(job *history.Job) bool { return job.Spec.IsPeriodic() }) {
				continue
			}
			launched := map[int64]bool{}
			var earlier []*jobSeries
			for _, child := range j.children[parent.First().JobKey] {
				if at, ok := launchTime(child.First()); ok {
					if launched[at.Unix()] = true; !inherited(j, child) {
						earlier = slices.DeleteFunc(earlier, func(other *jobSeries) bool { return !j.mayBeUnderWay(other, child.Born()-staleness, history.Forever) })
						j.judgeLaunch(parent, child, at, earlier)
					}
					earlier = append(earlier, child)
				}
			}
			j.judgeMissedLaunches(parent, launched)
		}
	},
}

// launchTime reads the time that a child of a periodic job is named after.
func launchTime(child *history.Job) (time.Time, bool) {
	number, ok := strings.CutPrefix(child.ID, history.Value(child.Spec.ParentID)+"/periodic-")
	seconds, err := strconv.ParseInt(number, 10, 64)
	return time.Unix(seconds, 0), ok && err == nil
}

// scheduled reports whether a job launches by itself. One that is parameterized too does so only once it is dispatched.
func scheduled(job *history.Job) bool {
	return !job.Stop && job.Spec.IsPeriodic() && !job.Spec.IsParameterized() && history.Value(job.Spec.Periodic.Enabled)
}

// nextLaunch returns a job's first time after a moment, or zero.
func nextLaunch(job *history.Job, after time.Time) time.Time {
	zone, err := job.Spec.Periodic.GetLocation()
	if err != nil {
		return time.Time{} // the servers have time zones that this machine lacks
	}
	next, _ := job.Spec.Periodic.Next(after.In(zone)) // the servers have checked the expression
	return next
}

// mayBeUnderWay reports whether a launch had an allocation or an evaluation open at some time from from to to.
func (ix *queries) mayBeUnderWay(child *jobSeries, from, to history.Time) bool {
	key := child.First().JobKey
	return child.Born() <= to && (child.Born() >= from || len(ix.openEvals[key].during(from, to)) > 0 ||
		slices.ContainsFunc(ix.WorkOf(key).Allocs, func(s *allocSeries) bool { return s.Ever(from, to, notEnded) }))
}

func (j *judge) judgeLaunch(parent, child *jobSeries, at time.Time, earlier []*jobSeries) {
	t, id := child.Born(), child.First().ID
	from := t - lateBy
	subject := ofGroup(groupKey{job: parent.First().JobKey}, nil)
	if parent.At(from) != nil && !parent.Ever(from, t, scheduled) {
		j.violate("while-disabled", t, subject, "%s was launched, though its parent was stopped or disabled", id)
		return
	}
	if !j.HasCommands {
		j.unchecked("a user may have forced a launch of %s", parent.First().ID)
		return
	}
	if j.mayHave(history.ForceLaunch, from, t) {
		return
	}
	onTime := parent.Ever(t-staleness, t, func(job *history.Job) bool {
		next := nextLaunch(job, at.Add(-time.Second))
		return job.Spec.IsPeriodic() && (next.IsZero() || next.Unix() == at.Unix())
	})
	// A new leader makes up for a launch that fell due while there was none.
	if !onTime && j.lastFault("", t) == 0 && j.ReplacedAt == 0 {
		j.violate("off-schedule", t, subject, "%s was launched at a time that is not in its parent's schedule", id)
	}
	if !parent.Always(from, t, func(job *history.Job) bool { return history.Value(history.Value(job.Spec.Periodic).ProhibitOverlap) }) {
		return
	}
	for _, other := range earlier {
		for _, s := range j.WorkOf(other.First().JobKey).Allocs {
			if s.Always(from, t, (*history.Alloc).Live) && other.At(t) != nil {
				subject.Allocs = []string{s.First().ID}
				j.violate("overlap", t, subject, "%s was launched in spite of prohibit_overlap, while %s still ran", id, s.First().Label())
				return
			}
		}
	}
}

// launchLag is how late a launch may be.
const launchLag = 3 * time.Second

func (j *judge) judgeMissedLaunches(parent *jobSeries, launched map[int64]bool) {
	if inherited(j, parent) || len(j.settled) == 0 {
		return
	}
	end := j.settled[len(j.settled)-1]
	children := j.children[parent.First().JobKey]
	for i, state := range parent.States {
		job := state.Value
		if job == nil || !scheduled(job) || job.Spec.SubmitTime == nil || i > 0 && history.Value(parent.States[i-1].Value).JobVersion == job.JobVersion {
			continue
		}
		// The version's time of submission ties the servers' clock to the history's.
		submitted := time.Unix(0, *job.Spec.SubmitTime)
		for at := nextLaunch(job, submitted.Add(time.Second)); !at.IsZero(); at = nextLaunch(job, at) {
			t := state.At + at.Sub(submitted)
			if t+launchLag > end || !parent.Always(state.At, t+launchLag, func(now *history.Job) bool { return now.JobVersion == job.JobVersion }) {
				break
			}
			if launched[at.Unix()] || j.lastFault("", t+launchLag) > 0 || !j.hasQuorum(t, t) {
				continue
			}
			if !history.Value(job.Spec.Periodic.ProhibitOverlap) ||
				!slices.ContainsFunc(children, func(child *jobSeries) bool { return j.mayBeUnderWay(child, t-launchLag, t+lateBy) }) {
				j.violate("launch-missed", t, ofGroup(groupKey{job: job.JobKey}, nil), "the job %s was not launched at %s", job.ID, at.UTC().Format(time.TimeOnly))
				break
			}
		}
	}
}
