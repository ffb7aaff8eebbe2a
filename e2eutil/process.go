package e2eutil

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Crash kills the task's process on its host, behind Nomad's back.
func (a *Alloc) Crash() {
	needs := a.c.steps.Needs
	a.c.require(needs.Processes || needs.ControlsHosts(), "Processes", "kills a process")
	lifetimes := a.lifetimes()
	a.c.t.do(func() error {
		i := slices.IndexFunc(lifetimes, func(p history.Life) bool { return p.GoneBy == history.Forever })
		if i < 0 {
			return errors.New("its host has none")
		}
		return a.Node().agent.KillProcess(a.c.steps.Context(), lifetimes[i].PID)
	}, "kill the process of %s", history.Short(a.ID))
}

func (a *Alloc) lifetimes() []history.Life {
	a.c.steps.Cluster.Recorder.Look()
	return ask(a.c, func(l *history.Log) (lifetimes []history.Life) {
		for _, p := range l.ProcessesOf(a.ID) {
			if p.Task == mainTask {
				lifetimes = append(lifetimes, *p)
			}
		}
		return lifetimes
	})
}

func (c *Cluster) witnessed() bool { return ask(c, func(l *history.Log) bool { return l.Witnessed }) }

// processes counts those of the task. Where the host is out of reach, it takes the client's word.
func (a *Alloc) processes() (ever, alive int) {
	if !a.c.witnessed() {
		task := a.State().TaskStates[mainTask]
		if !task.StartedAt.IsZero() {
			ever = 1 + task.Restarts
		}
		if task.State == history.TaskRunning || ever > 0 && task.State == history.TaskPending && !new(a.State()).Wanted() {
			alive = 1 // from 1.11 a task in its shutdown delay is pending
		}
		return ever, alive
	}
	lifetimes := a.lifetimes()
	for _, p := range lifetimes {
		if p.GoneBy == history.Forever {
			alive++
		}
	}
	return len(lifetimes), alive
}

// aboutProcesses marks a condition as not fully checked if the hosts' process tables cannot be read.
func (c *Cluster) aboutProcesses(condition Condition) Condition {
	if !c.witnessed() {
		condition.unseen = "the hosts are out of reach, so Nomad's own word on the task's process was taken"
	}
	return condition
}

func (a *Alloc) onHost(want string, match func(ever, alive int) bool) Condition {
	return a.c.aboutProcesses(a.is(want, func() (bool, string) {
		ever, alive := a.processes()
		return match(ever, alive), fmt.Sprintf("%d alive of the %d that it has had, with %s", alive, ever, describe([]*Alloc{a}))
	}))
}

// HasNoProcess says that the host has no process of the task.
func (a *Alloc) HasNoProcess() Condition {
	return a.onHost("to have no process", func(_, alive int) bool { return alive == 0 }).as("process-alive")
}

// KeptItsProcess says that the host has the task's first process, and never had another.
func (a *Alloc) KeptItsProcess() Condition {
	return a.onHost("to keep its first process", func(ever, alive int) bool { return ever == 1 && alive == 1 }).as("disturbed")
}

// Undisturbed says that the allocation is wanted and running, with its first process.
func (a *Alloc) Undisturbed() Condition {
	return a.onHost("to run on with its first process", func(ever, alive int) bool {
		return ever == 1 && alive == 1 && hasStatus(new(a.State()), "run/running")
	}).as("disturbed")
}

// HasProcesses says that the hosts have exactly n processes of the job's task.
func (j *Job) HasProcesses(n int) Condition {
	return j.c.aboutProcesses(j.has(n, func() int {
		total := 0
		for _, a := range j.Allocs() {
			_, alive := a.processes()
			total += alive
		}
		return total
	}, "to have %d processes", n))
}
