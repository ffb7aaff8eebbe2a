package invariant

import (
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var restartPaced = Invariant{
	Check: "restart-paced",
	Rule:  "A task that ends is restarted as often and as soon as its restart block says, one that has done its work is not, and its client fails it for nothing else.",
	Docs:  "docs/job-specification/restart",
	Kinds: []string{"too-often", "too-soon", "too-late", "gave-up-early", "not-restarted", "ran-again", "failed-by-client", "cannot-start-again"},
	needs: inspections,
	alloc: func(j *judge, s *allocSeries) {
		for _, life := range j.wholeTasksOf(s) {
			j.judgeRestarts(life)
			j.judgeTaskEnd(life)
			j.judgeFailures(life)
		}
	},
}

const (
	// restartJitter is the most that a client adds to the delay.
	restartJitter = 0.25
	// intervalSlack is how far our idea of the start of a restart interval can be from the client's.
	intervalSlack = 3 * time.Second
	// timerSlack covers the time between the start of a client's timer and the event that tells of it.
	timerSlack = 100 * time.Millisecond
)

// restartCount follows a task's failures as its restart block counts them.
type restartCount struct {
	attempts        int
	delay, interval time.Duration
	keepsTrying     bool

	// agentStart is that of the agent that has counted, since the count is not stored.
	agentStart, intervalStart history.Time
	failures                  int
	// unsure is set once a failure has come so near the end of an interval that we cannot tell which it counted in.
	unsure bool
}

func (c *restartCount) add(at, agentStart history.Time) {
	if agentStart != c.agentStart {
		c.agentStart, c.intervalStart, c.failures, c.unsure = agentStart, agentStart, 0, false
	}
	over := at - c.intervalStart - c.interval
	if c.unsure = c.unsure || c.attempts > 0 && over.Abs() < intervalSlack; over > 0 {
		c.intervalStart, c.failures = at, 0
	}
	c.failures++
}

func (j *judge) judgeRestarts(l *taskLife) {
	versions := j.taskVersions(l)
	if len(l.events) == 0 || versions == nil || l.spec.RestartPolicy == nil ||
		slices.ContainsFunc(versions, func(t *api.Task) bool { return !reflect.DeepEqual(t.RestartPolicy, l.spec.RestartPolicy) }) {
		return
	}
	policy := l.spec.RestartPolicy
	count := restartCount{
		attempts: history.Value(policy.Attempts), delay: history.Value(policy.Delay), interval: history.Value(policy.Interval),
		keepsTrying: history.Value(policy.Mode) == api.RestartPolicyModeDelay && history.Value(policy.Attempts) > 0,
		agentStart:  j.LastStart(l.host(), l.events[0].at), intervalStart: l.events[0].at,
	}
	checksRestart := hasCheckRestart(j.GroupOf(l.alloc.First()))
	// asked is set between a request to restart and the restart. ended and waiting are the events since the last start.
	var asked bool
	var ended, waiting event
	for _, e := range l.events {
		switch e.Type {
		case api.TaskRestartSignal:
			asked = true
			// A task that had finished runs again, and the client has counted its success as an attempt.
			count.unsure = count.unsure || ended.TaskEvent != nil
		case api.TaskTerminated:
			ended = e
		case api.TaskRestarting:
			// A restart for a failing check counts as a failure, and is the only one that is both asked for and delayed.
			if !asked || checksRestart && e.StartDelay > 0 {
				count.add(e.at, j.LastStart(l.host(), e.at))
				j.judgeRestart(l, e, count)
				waiting = e
			}
			asked = false
		case api.TaskNotRestarting:
			count.add(e.at, j.LastStart(l.host(), e.at))
			// A task that cannot be started for a lasting reason is not tried again.
			if ended.TaskEvent != nil && waiting.TaskEvent == nil && !count.unsure && (count.failures <= count.attempts || count.keepsTrying) {
				j.violate("gave-up-early", e.seen, l.subject(), "%s was given up at failure %d, though its restart block allows %d attempts in %s",
					l.label(), count.failures, count.attempts, count.interval)
			}
		case api.TaskStarted:
			if waiting.TaskEvent != nil && !j.agentDisturbed(l.host(), waiting.at, e.at) {
				j.judgeRestartDelay(l, waiting, e, count)
			}
			ended, waiting = event{}, event{}
		}
	}
}

func hasCheckRestart(group *api.TaskGroup) bool {
	return slices.ContainsFunc(history.ServicesOf(group), func(s *api.Service) bool {
		return s.CheckRestart != nil || slices.ContainsFunc(s.Checks, func(c api.ServiceCheck) bool { return c.CheckRestart != nil })
	})
}

func (j *judge) judgeRestart(l *taskLife, e event, count restartCount) {
	longest := time.Duration(float64(count.delay)*(1+restartJitter)) + timerSlack
	switch {
	case count.unsure:
		j.unchecked("a task of the job %s may have failed in either of two restart intervals", l.alloc.First().JobID)
	case count.failures > count.attempts && !count.keepsTrying:
		j.violate("too-often", e.seen, l.subject(), "%s was restarted after failure %d, though its restart block allows %d attempts in %s",
			l.label(), count.failures, count.attempts, count.interval)
	case count.failures <= count.attempts && e.StartDelay > longest:
		j.violate("too-late", e.seen, l.subject(), "%s has to wait %s to restart, though the delay is %s", l.label(), history.Seconds(e.StartDelay), count.delay)
	}
}

func (j *judge) judgeRestartDelay(l *taskLife, waiting, started event, count restartCount) {
	switch waited := started.since(waiting); {
	case count.unsure:
	case count.failures <= count.attempts && waited < count.delay-timerSlack:
		j.violate("too-soon", started.seen, l.subject(), "%s was restarted after %s, though the delay is %s", l.label(), history.Seconds(waited), count.delay)
	case count.failures > count.attempts && count.keepsTrying && started.at < count.intervalStart+count.interval-intervalSlack:
		j.violate("too-soon", started.seen, l.subject(), "%s had used its %d attempts, and was restarted before the interval of %s was over", l.label(), count.attempts, count.interval)
	}
}

// judgeTaskEnd checks what came of each time that a task's process ended by itself.
func (j *judge) judgeTaskEnd(l *taskLife) {
	v, _ := j.versionOf(l.alloc.First())
	lasting := l.isSidecar() || l.isMain() && (v.kind() == api.JobTypeService || v.kind() == api.JobTypeSystem)
	if slices.ContainsFunc(j.taskVersions(l), func(t *api.Task) bool { return !reflect.DeepEqual(t.Lifecycle, l.spec.Lifecycle) }) {
		return
	}
	var asked bool
	var ended event
	for _, e := range l.events {
		switch e.Type {
		case api.TaskKilling, api.TaskKilled, api.TaskLeaderDead, api.TaskSiblingFailed, history.TaskMainDead:
			return
		case api.TaskRestartSignal:
			asked = true
		case api.TaskTerminated:
			ended = e
		case api.TaskStarted:
			if ended.TaskEvent != nil && ended.succeeded() && !lasting && !asked {
				j.violate("ran-again", e.seen, l.subject(), "%s had succeeded, and was started again", l.label())
			}
			asked, ended = false, event{}
		}
	}
	dead, isDead := l.alloc.When(func(a *history.Alloc) bool { return a.TaskStates[l.spec.Name].State == history.TaskDead })
	last := l.alloc.Last()
	if state := last.TaskStates[l.spec.Name]; isDead && state.State == history.TaskDead && !state.Failed && l.alloc.At(dead).Wanted() &&
		ended.TaskEvent != nil && !asked && (lasting || !ended.succeeded()) {
		j.violate("not-restarted", dead, l.subject(), "%s ended with status %d, and was neither restarted nor failed", l.label(), ended.ExitCode)
	}
}

// judgeFailures looks for a failure that is neither the task's own doing nor its job's.
func (j *judge) judgeFailures(l *taskLife) {
	spec := l.spec
	if spec.Vault != nil || spec.CSIPluginConfig != nil || spec.Kind != "" || len(spec.Artifacts)+len(spec.Secrets) > 0 || spec.Driver != "exec" && spec.Driver != "raw_exec" {
		return // each of these depends on something outside Nomad
	}
	var started event
	for _, e := range l.events {
		switch {
		case e.is(api.TaskStarted):
			started = e
		case e.is(api.TaskKilling) && e.FailsTask && !e.blamesTemplate() && !j.ranOutOfDisk(l.host(), 0, e.at):
			j.violate("failed-by-client", e.seen, l.subject(), "%s was failed by its client, whatever its restart block says: %s", l.label(), e.DisplayMessage)
		case e.is(api.TaskKilling):
			return
		case e.is(api.TaskDriverFailure, api.TaskSetupFailure) && started.TaskEvent != nil && j.HasCommands && len(j.taskVersions(l)) == 1 &&
			!j.mayHave(history.ShellCommand, started.at, e.at) && !j.ranOutOfDisk(l.host(), 0, e.at) && l.alloc.Known(e.seen).Wanted():
			j.violate("cannot-start-again", e.seen, l.subject(), "%s had started before, and now cannot: %s", l.label(), e.DisplayMessage)
			return
		}
	}
}
