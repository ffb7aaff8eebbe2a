package invariant

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// eventsKept is how many of a task's latest events a client reports.
const eventsKept = 10

// event is a task event. Time is by the client's clock.
type event struct {
	*history.TaskEvent
	// at is when it happened on the history's clock, or a little later, and seen when the servers first showed it.
	at, seen history.Time
}

// since is exact, since both times are the client's.
func (e event) since(earlier event) time.Duration { return time.Duration(e.Time - earlier.Time) }

func (e event) is(types ...string) bool { return slices.Contains(types, e.Type) }

// succeeded reports whether the event is the end of a process with status 0. Only its text tells that from the loss of
// the task's executor, which has no status either.
func (e event) succeeded() bool {
	return e.is(api.TaskTerminated) && e.ExitCode == 0 && e.Signal == 0 && !strings.Contains(e.DisplayMessage, "Exit Message")
}

// blamesScript reports whether the event says that a change script ran, and failed by itself.
func (e event) blamesScript() bool { return strings.Contains(e.DisplayMessage, "exited with code") }

// blamesTemplate reports whether the event says that a template cannot be rendered, or that its change script has failed.
func (e event) blamesTemplate() bool {
	return slices.ContainsFunc([]string{"Template failed:", "Template failed to read environment", "Template script failed"}, func(text string) bool {
		return strings.HasPrefix(e.DisplayMessage, text)
	})
}

// taskLife is all that a client has reported of one task.
type taskLife struct {
	alloc *allocSeries
	// spec is from the allocation's first job version.
	spec   *api.Task
	events []event
	// whole is false if the client had dropped some events before it could report them.
	whole bool
}

func (l *taskLife) host() string { return l.alloc.First().NodeName }

func (l *taskLife) label() string {
	return "the task " + l.spec.Name + " of " + l.alloc.First().Label()
}

func (l *taskLife) subject() history.Subject { return ofAllocs(l.alloc.First()) }

func (l *taskLife) hook() string { return history.Value(l.spec.Lifecycle).Hook }

func (l *taskLife) isMain() bool { return l.hook() == "" }

func (l *taskLife) isPoststop() bool { return l.hook() == api.TaskLifecycleHookPoststop }

func (l *taskLife) isSidecar() bool {
	return history.Value(l.spec.Lifecycle).Sidecar && !l.isPoststop()
}

// first returns the first event of some types.
func (l *taskLife) first(types ...string) (event, bool) {
	if i := slices.IndexFunc(l.events, func(e event) bool { return e.is(types...) }); i >= 0 {
		return l.events[i], true
	}
	return event{}, false
}

// has reports whether the task has had an event of some types from from to to.
func (l *taskLife) has(from, to history.Time, types ...string) bool {
	return slices.ContainsFunc(l.events, func(e event) bool { return e.is(types...) && from <= e.at && e.at <= to })
}

// tasksOf returns the lives of an allocation's tasks, or none if its job version is not known.
func (ix *queries) tasksOf(s *allocSeries) []*taskLife {
	lives, known := ix.tasks[s]
	if known {
		return lives
	}
	if v, ok := ix.versionOf(s.First()); ok {
		for _, task := range v.group.Tasks {
			life := &taskLife{alloc: s, spec: task, whole: true}
			life.gather(ix.clockOffset(s.First().NodeID))
			lives = append(lives, life)
		}
	}
	ix.tasks[s] = lives
	return lives
}

func (ix *queries) taskOf(s *allocSeries, name string) *taskLife {
	for _, life := range ix.tasksOf(s) {
		if life.spec.Name == name {
			return life
		}
	}
	return nil
}

// gather joins the overlapping lists of events that the allocation's states have.
func (l *taskLife) gather(offset history.Time) {
	for _, state := range l.alloc.States {
		if state.Value == nil {
			continue
		}
		reported := state.Value.TaskStates[l.spec.Name].Events
		overlap := -1
		var last event
		if n := len(l.events); n > 0 {
			last = l.events[n-1]
			overlap = slices.IndexFunc(reported, func(e history.TaskEvent) bool { return e.Time == last.Time && e.Type == last.Type })
		}
		for i := overlap + 1; i < len(reported); i++ {
			// With no overlap, a report that was overtaken by a later one has only old events.
			if overlap < 0 && last.TaskEvent != nil && reported[i].Time <= last.Time {
				continue
			}
			l.whole = l.whole && (i > 0 || len(reported) < eventsKept || reported[i].Type == api.TaskReceived)
			l.events = append(l.events, event{&reported[i], min(state.At, history.Time(reported[i].Time)+offset), state.At})
		}
	}
}

func (ix *queries) clockOffset(nodeID string) history.Time {
	offset, known := ix.offsets[nodeID]
	if !known {
		offset = ix.ClockOffset(nodeID)
		ix.offsets[nodeID] = offset
	}
	return offset
}

// wholeTasksOf is tasksOf for a rule that counts events. It returns none, and lists the check as unchecked, if the
// history lacks some events or how processes ended.
func (j *judge) wholeTasksOf(s *allocSeries) []*taskLife {
	if inherited(j, s) {
		return nil
	}
	lives := j.tasksOf(s)
	if slices.ContainsFunc(lives, func(l *taskLife) bool { return !l.whole }) {
		j.unchecked("a task of the job %s had more events than its client could report", s.First().JobID)
		return nil
	}
	return lives
}

// clockSlack is how late a client's event can be on the history's clock: the client reports once a second at worst.
const clockSlack = 1500 * time.Millisecond

// agentDisturbed reports whether a fault kept a host's agent from its own work at some time from from to to.
func (ix *queries) agentDisturbed(host string, from, to history.Time) bool {
	return slices.ContainsFunc(ix.faults.during(from-clockSlack, to), func(f *history.FaultSpan) bool {
		return f.Host == host && (f.StopsAgent() || f.DiskFull || f.DataGone)
	})
}

// taskVersions returns a task in each job version that its allocation has had, or nil if one is not known.
func (ix *queries) taskVersions(l *taskLife) (versions []*api.Task) {
	for _, state := range l.alloc.States {
		if state.Value == nil {
			continue
		}
		spec := ix.SpecOf(state.Value)
		if spec == nil {
			return nil
		}
		if task := history.TaskOf(spec, state.Value.TaskGroup, l.spec.Name); task != nil && (versions == nil || task != versions[len(versions)-1]) {
			versions = append(versions, task)
		}
	}
	return versions
}
