package invariant

import (
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

var tasksOrdered = Invariant{
	Check: "tasks-ordered",
	Rule:  "An allocation's tasks start and stop in the order that lifecycle and leader give, and each gets its turn.",
	Docs:  "docs/job-specification/lifecycle",
	Kinds: []string{"started-early", "stopped-early", "never-started", "outlived-its-group"},
	needs: inspections,
	alloc: func(j *judge, s *allocSeries) {
		if lives := j.wholeTasksOf(s); len(lives) > 1 && !j.lifecycleChanged(lives) {
			for _, l := range lives {
				for _, other := range lives {
					j.judgeStartOrder(l, other)
					j.judgeStopOrder(l, other)
				}
			}
		}
	},
	due: deadlines.dueTasks,
}

func (ix *queries) lifecycleChanged(lives []*taskLife) bool {
	return slices.ContainsFunc(lives, func(l *taskLife) bool {
		versions := ix.taskVersions(l)
		return versions == nil || slices.ContainsFunc(versions, func(t *api.Task) bool {
			return t.Leader != l.spec.Leader || !reflect.DeepEqual(t.Lifecycle, l.spec.Lifecycle)
		})
	})
}

// judgeStartOrder checks that a task's first start waited for another task, if it has to.
func (j *judge) judgeStartOrder(l, other *taskLife) {
	started, has := l.first(api.TaskStarted)
	if !has {
		return
	}
	before := func(match func(event) bool) bool {
		return slices.ContainsFunc(other.events, func(e event) bool { return match(e) && e.Time <= started.Time })
	}
	isStart := func(e event) bool { return e.is(api.TaskStarted) }
	var missing string
	switch prestart := other.hook() == api.TaskLifecycleHookPrestart; {
	case l.isMain() && prestart && !other.isSidecar() && !before(event.succeeded):
		missing = "had succeeded"
	case l.isMain() && prestart && other.isSidecar() && !before(isStart),
		l.hook() == api.TaskLifecycleHookPoststart && other.isMain() && !before(isStart):
		missing = "had started"
	case l.isPoststop() && other.isMain() && before(isStart) &&
		slices.ContainsFunc(other.events, func(e event) bool { return e.is(api.TaskTerminated) && e.Time > started.Time }):
		missing = "had ended"
	default:
		return
	}
	j.violate("started-early", started.seen, l.subject(), "%s started before the task %s %s", l.label(), other.spec.Name, missing)
}

// judgeStopOrder checks that a task was not told to stop while another still ran that has to stop first.
func (j *judge) judgeStopOrder(l, other *taskLife) {
	killing, told := l.first(api.TaskKilling)
	mustWait := other.spec.Leader && !l.spec.Leader ||
		l.isSidecar() && !l.spec.Leader && other.isMain() && release.Version(j.VersionOn(l.host(), killing.at)).Has(release.SidecarsStopLast)
	// A task that is killed for a failure of its own takes the others with it.
	if !told || !mustWait || killing.FailsTask || l.isPoststop() {
		return
	}
	otherKilling, _ := other.first(api.TaskKilling)
	for _, e := range other.events {
		if e.is(api.TaskTerminated) && e.since(killing) > timerSlack && otherKilling.TaskEvent != nil && !j.agentDisturbed(l.host(), killing.at, e.at) {
			j.violate("stopped-early", e.seen, l.subject(), "%s was told to stop %s before the task %s had ended", l.label(), history.Seconds(e.since(killing)), other.spec.Name)
		}
	}
}

// dueTasks expects each task of an allocation to start or to stop once the others have got far enough.
func (ix deadlines) dueTasks(t history.Time) (due []Pending) {
	for _, s := range ix.allocs.during(t-grace, t) {
		a := s.At(t)
		if a == nil || !hasTurns(a) || a.Lost() || ix.Rewound(a.ID) || ix.purged(a, t) || !ix.connected(a.NodeID, t, t) || ix.outOfTime(s, t) {
			continue
		}
		lives := ix.tasksOf(s)
		if ix.lifecycleChanged(lives) {
			continue
		}
		since := max(s.Changed(t), ix.connectedSince(a.NodeID, t))
		for _, l := range lives {
			switch state := a.TaskStates[l.spec.Name]; {
			case state.State == history.TaskPending && state.StartedAt.IsZero() && (hasItsTurn(l, lives, a) || isSettingUp(l, a, t)):
				if free, is := ix.freeToStart(l, t); is {
					due = append(due, Pending{What: l.label() + " to start in its turn", By: max(since, free) + startGrace + 3*ix.StartLag, owed: true, kind: "never-started", subject: l.subject()})
				}
			case state.State == history.TaskRunning && a.Wanted() && !l.isPoststop() && groupIsOver(l, lives, a):
				if plan, _ := ix.stopPlanOf(s, t); plan.takes <= horizon {
					due = append(due, Pending{What: l.label() + " to stop with the rest of its group", By: since + plan.takes + grace, owed: true, kind: "outlived-its-group", subject: l.subject()})
				}
			}
		}
	}
	return due
}

func hasTurns(a *history.Alloc) bool { return len(a.TaskStates) > 1 || a.Pending() }

// isSettingUp reports whether a client has begun to prepare a task, which it does only in the task's turn.
func isSettingUp(l *taskLife, a *history.Alloc, t history.Time) bool {
	return a.Wanted() && l.has(0, t, api.TaskSetup) && !l.has(0, t, api.TaskKilling, api.TaskKilled)
}

// freeToStart reports whether nothing but its turn can hold a task up, and since when.
func (ix deadlines) freeToStart(l *taskLife, t history.Time) (since history.Time, free bool) {
	spec := l.spec
	if len(spec.Artifacts)+len(spec.Secrets) > 0 || spec.Vault != nil || spec.Schedule != nil || spec.Kind != "" || l.has(0, t, api.TaskRestarting, api.TaskDriverMessage) {
		return 0, false
	} else if len(spec.Templates) == 0 {
		return 0, true
	}
	// A template that has failed to reach a server tries again with a back-off of up to a minute.
	s := ix.Inspections.Get(history.TaskKey{AllocID: l.alloc.First().ID, Task: spec.Name})
	if found := s.At(t); found == nil || len(ix.faults.during(l.alloc.Born(), t)) > 0 || slices.ContainsFunc(found.Templates, func(f history.File) bool { return f.Rendered == "" }) ||
		slices.ContainsFunc(spec.Templates, func(t *api.Template) bool { return history.Value(history.Value(t.Wait).Min) > grace }) {
		return 0, false
	}
	return s.Changed(t), true
}

// hasItsTurn reports whether a task that has yet to start has waited for all that it must. One that waits for nothing
// is left to the check settles.
func hasItsTurn(l *taskLife, lives []*taskLife, a *history.Alloc) (turn bool) {
	for _, other := range lives {
		state := a.TaskStates[other.spec.Name]
		var ready bool
		switch {
		case l.isPoststop() && !other.isPoststop():
			ready = state.State == history.TaskDead && (!other.isMain() || !state.StartedAt.IsZero())
		case l.isPoststop():
			continue
		case !a.Wanted() || state.Failed || other.spec.Leader && state.State == history.TaskDead:
			return false
		case l.isMain() && other.hook() == api.TaskLifecycleHookPrestart:
			ready = state.State == history.TaskDead && !other.isSidecar() || state.State == history.TaskRunning && other.isSidecar()
		case l.hook() == api.TaskLifecycleHookPoststart && other.isMain():
			ready = state.State == history.TaskRunning
		default:
			continue
		}
		if turn = ready; !ready {
			return false
		}
	}
	return turn
}

// groupIsOver reports whether a running task has to stop because of the others.
func groupIsOver(l *taskLife, lives []*taskLife, a *history.Alloc) bool {
	onlySidecars := true
	for _, other := range lives {
		state := a.TaskStates[other.spec.Name]
		if dead := state.State == history.TaskDead; dead && !other.isPoststop() && (state.Failed || other.spec.Leader) {
			return true
		} else if !dead && !other.isSidecar() && !other.isPoststop() {
			onlySidecars = false
		}
	}
	return l.isSidecar() && onlySidecars
}
