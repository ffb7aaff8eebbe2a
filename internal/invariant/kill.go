package invariant

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var killPaced = Invariant{
	Check: "kill-paced",
	Rule:  "A client stops a task only for a cause. It waits out the shutdown delays, sends the kill signal, and kills the task when kill_timeout is over. No task outlasts max_run_duration.",
	Docs:  "docs/job-specification/task#kill_timeout",
	Kinds: []string{"no-cause", "group-delay-skipped", "task-delay-skipped", "wrong-signal", "killed-early", "killed-late", "ran-too-long"},
	needs: inspections,
	alloc: func(j *judge, s *allocSeries) {
		for _, life := range j.wholeTasksOf(s) {
			j.judgeKill(life)
		}
	},
	due: deadlines.dueRunLimits,
}

// outOfTime reports whether the max_run_duration of any of an allocation's job versions may have been over by t.
// For a task's event, t is when we saw it: the client can act on a shortened limit before we have heard of that.
func (ix *queries) outOfTime(s *allocSeries, t history.Time) bool {
	return s.Ever(0, t, func(a *history.Alloc) bool {
		v, _ := ix.versionOf(a)
		limit := history.Value(history.Value(v.group).MaxRunDuration)
		return limit > 0 && t >= s.Born()+limit-staleness
	})
}

func (ix deadlines) dueRunLimits(t history.Time) (due []Pending) {
	for _, p := range ix.processes.during(t, t) {
		s := ix.Allocs.Get(p.AllocID)
		a := s.At(t)
		if a == nil {
			continue
		}
		v, _ := ix.versionOf(a)
		if limit := history.Value(history.Value(v.group).MaxRunDuration); limit > 0 && ix.connected(a.NodeID, t, t) {
			plan, _ := ix.stopPlanOf(s, t)
			if end := max(s.Born()+limit, s.Changed(t), ix.connectedSince(a.NodeID, t)) + plan.takes; end <= t+horizon {
				due = append(due, Pending{What: a.Label() + " to be stopped at its max_run_duration", By: end + grace, owed: true, kind: "ran-too-long", subject: ofAllocs(a)})
			}
		}
	}
	return due
}

// The numbers that Linux gives the signals that a task is usually stopped with.
var signalNumbers = map[string]int{"SIGHUP": 1, "SIGINT": 2, "SIGQUIT": 3, "SIGKILL": sigkill, "SIGUSR1": 10, "SIGUSR2": 12, "SIGTERM": 15}

const sigkill = 9

func (j *judge) judgeKill(l *taskLife) {
	i := slices.IndexFunc(l.events, func(e event) bool { return e.is(api.TaskKilling) })
	running := false
	for _, e := range l.events[:max(0, i)] {
		running = e.is(api.TaskStarted) || running && !e.is(api.TaskTerminated, api.TaskRestartSignal)
	}
	if !running {
		return
	}
	killing := l.events[i]
	j.judgeKillCause(l, killing)
	j.judgeGroupDelay(l, killing)
	// A kill that overlaps a restart has two timers.
	if k := slices.IndexFunc(l.events[i:], func(e event) bool { return e.is(api.TaskTerminated, api.TaskRestartSignal, api.TaskSignaling) }); k >= 0 {
		ended := l.events[i+k]
		if ended.is(api.TaskTerminated) && !j.agentDisturbed(l.host(), killing.at, ended.at) && !j.mayHaveKilled(l.host(), killing.at, ended.at) {
			j.judgeKillTimes(l, killing, ended)
		}
	}
}

// mayHaveKilled reports whether a step may have signalled a process on a host from from to to.
func (ix *queries) mayHaveKilled(host string, from, to history.Time) bool {
	return slices.ContainsFunc(ix.commandsDuring(history.KillProcess, from-clockSlack, to), func(c command) bool { return c.ID == host })
}

func (j *judge) judgeKillCause(l *taskLife, killing event) {
	s := l.alloc
	a := s.Known(killing.seen)
	// The client may have heard of the stop, or of the purge, before we did.
	soon := killing.seen + staleness
	stopped := !s.Always(s.Born(), soon, func(a *history.Alloc) bool { return a.Wanted() && !a.Lost() }) || j.purged(a, soon)
	v, known := j.versionOf(a)
	if stopped || !known || killing.FailsTask || j.outOfTime(s, killing.seen) || history.DisconnectOf(v.group).StopAfter > 0 || j.ReplacedAt != 0 || j.agentDisturbed(l.host(), 0, killing.at) ||
		l.has(0, killing.seen, api.TaskLeaderDead, api.TaskSiblingFailed, history.TaskMainDead) {
		return
	}
	j.violate("no-cause", killing.seen, l.subject(), "%s was told to stop, though its allocation was wanted and no other task had ended", l.label())
}

func skipsDelays(s *allocSeries) bool {
	_, skips := s.When(func(a *history.Alloc) bool { return a.DesiredTransition.NoShutdownDelay })
	return skips
}

// skippedAtOnce reports whether an allocation was marked to skip its delays no later than it was told to stop.
func skippedAtOnce(s *allocSeries) bool {
	t, stopped := s.When(func(a *history.Alloc) bool { return !a.Wanted() })
	return stopped && s.At(t).DesiredTransition.NoShutdownDelay
}

func (j *judge) judgeGroupDelay(l *taskLife, killing event) {
	s := l.alloc
	marked, stopped := s.When(func(a *history.Alloc) bool { return !a.Wanted() })
	if !stopped || marked > killing.seen || killing.FailsTask || skipsDelays(s) || !s.Ever(marked-1, marked-1, (*history.Alloc).Running) || s.At(marked).Lost() ||
		l.has(0, killing.seen, api.TaskLeaderDead, api.TaskSiblingFailed, history.TaskMainDead) || j.agentDisturbed(l.host(), marked, killing.at) {
		return
	}
	first, last := j.GroupOf(s.First()), j.GroupOf(s.At(marked))
	if last == nil || history.DisconnectOf(last).StopAfter > 0 || j.purged(s.First(), killing.seen) {
		return
	}
	delay := min(history.Value(first.ShutdownDelay), history.Value(last.ShutdownDelay))
	// We learn of a stop late, so count from the start of the evaluation that made it.
	if waited := killing.at - j.decidedFrom(s.First().Job(), marked); delay > 0 && waited < delay-lateBy && waited < delay-j.lateAt(marked) {
		j.violate("group-delay-skipped", killing.seen, l.subject(), "%s was told to stop %s after its allocation was, though the group's shutdown_delay is %s",
			l.label(), history.Seconds(max(0, killing.at-marked)), delay)
	}
}

// killLag is how long past its time-out a kill may take.
const killLag = 5 * time.Second

func (j *judge) judgeKillTimes(l *taskLife, killing, ended event) {
	// A client may keep the settings that the task started with, or take those of an update in place.
	versions := j.taskVersions(l)
	if versions == nil {
		return
	}
	least, most := history.Forever, time.Duration(0)
	leastDelay := history.Forever
	limit := cmp.Or(history.Value(j.Settings.Get(l.host()).At(killing.at)).MaxKillTimeout, maxKillTimeout)
	for _, task := range versions {
		delay, timeout := task.ShutdownDelay, min(history.Value(task.KillTimeout), limit)
		// A task that was already stopping when a user said to skip the delay goes on waiting.
		if skippedAtOnce(l.alloc) {
			most = max(most, timeout)
		} else {
			most = max(most, delay+timeout)
		}
		if skipsDelays(l.alloc) {
			delay = 0
		}
		least, leastDelay = min(least, delay+timeout), min(leastDelay, delay)
	}
	signal := signalNumbers[cmp.Or(l.spec.KillSignal, "SIGINT")]
	ownDriver := l.spec.Driver == "raw_exec" || l.spec.Driver == "exec"
	took := ended.since(killing)
	switch {
	// Only death by the kill signal shows that the task did not end by itself.
	case took < leastDelay-timerSlack && ended.Signal != 0 && ended.Signal == signal:
		j.violate("task-delay-skipped", ended.seen, l.subject(), "%s got its kill signal %s after it was told to stop, though its shutdown_delay is %s", l.label(), history.Seconds(took), leastDelay)
	case ownDriver && signal != 0 && ended.Signal != signal && (ended.Signal == signalNumbers["SIGINT"] || ended.Signal == signalNumbers["SIGTERM"]):
		j.violate("wrong-signal", ended.seen, l.subject(), "%s died of signal %d, though its kill signal is %s", l.label(), ended.Signal, cmp.Or(l.spec.KillSignal, "SIGINT"))
	case took < least-timerSlack && ended.Signal == sigkill && signal != sigkill:
		j.violate("killed-early", ended.seen, l.subject(), "%s was killed %s after it was told to stop, though it has %s", l.label(), history.Seconds(took), least)
	case took > most+killLag && j.stillRan(l, killing.at+most+killLag):
		j.violate("killed-late", ended.seen, l.subject(), "%s still ran %s after it was told to stop, though it has %s", l.label(), history.Seconds(took), most)
	}
}

func (ix *queries) stillRan(l *taskLife, t history.Time) bool {
	return slices.ContainsFunc(ix.ProcessesOf(l.alloc.First().ID), func(p *history.Life) bool { return p.Task == l.spec.Name && p.AliveAt(t) })
}
