package invariant

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// These steps tell what clients, hosts and users add to a story.

// event has a client report an event of a task of the allocation a, with the state that goes with it.
func (s *story) event(name string, e history.TaskEvent, edits ...allocEdit) {
	a := revised(s.Allocs.Get("a"), history.Alloc{}, edits)
	state, clock := a.TaskStates[name], epoch.Add(s.next())
	e.Time = clock.UnixNano()
	state.Events, state.State = append(slices.Clip(state.Events), e), cmp.Or(state.State, history.TaskPending)
	switch e.Type {
	case api.TaskStarted:
		state.State, state.StartedAt = history.TaskRunning, clock
	case api.TaskRestarting:
		state.State = history.TaskPending
	case api.TaskTerminated, api.TaskNotRestarting:
		state.State, state.Failed = history.TaskDead, e.FailsTask
	}
	task(name, state)(a)
	s.add(history.Record{Alloc: a})
}

func plainEvent(kind string) history.TaskEvent { return history.TaskEvent{Type: kind} }
func exited(code int) history.TaskEvent {
	return history.TaskEvent{Type: api.TaskTerminated, ExitCode: code}
}
func diedOf(signal int) history.TaskEvent {
	return history.TaskEvent{Type: api.TaskTerminated, ExitCode: 128 + signal, Signal: signal}
}

var (
	taskStarted = plainEvent(api.TaskStarted)
	taskKilling = plainEvent(api.TaskKilling)
)

// command gives a command that Nomad acknowledges. Its effects, if any, come between the request and the answer.
func (s *story) command(c history.Command, effects ...func()) {
	s.mark(history.Step)
	c.Sent, c.Acknowledged = s.now, true
	for _, effect := range effects {
		s.after(time.Millisecond)
		effect()
	}
	s.after(time.Millisecond).add(history.Record{Command: &c})
}

// summarise has the servers list the job.
func (s *story) summarise(status string, counts history.GroupCounts, edits ...func(*history.Summary)) {
	fresh := history.Summary{JobKey: s.key(), JobVersion: s.drafts[s.jobID].JobVersion, Status: status, Groups: map[string]history.GroupCounts{"app": counts}}
	s.add(history.Record{Summary: revised(nil, fresh, edits)})
}

// inspect has the host show the main task of an allocation.
func (s *story) inspect(id string, edits ...func(*history.Inspection)) {
	fresh := history.Inspection{TaskKey: history.TaskKey{AllocID: id, Task: "main"}, PID: s.pids[id], Version: *s.Allocs.Get(id).Last().Version}
	s.add(history.Record{Inspection: revised(nil, fresh, edits)})
}

func (s *story) configure(settings history.Settings) { s.add(history.Record{Settings: &settings}) }

func mainTask(edit func(*api.Task)) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { edit(g.Tasks[0]) }
}
