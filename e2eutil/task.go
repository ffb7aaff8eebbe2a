package e2eutil

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// mainTask is the name of the task in every jobspec of ours.
const mainTask = "main"

// Report is a line that testdata/jobs/task.sh printed.
type Report struct {
	// Uptime is in seconds, so it compares across the tasks of one host.
	Uptime float64
	// Text is such as "start 12", "mount /mnt/aaa aaa writable", "ready" or "stop 0".
	Text string
}

func (a *Alloc) reports(task string) ([]Report, error) {
	output, err := a.c.steps.Cluster.TaskLog(a.c.steps.Context(), a.ID, task+".stdout.0")
	var reports []Report
	for line := range strings.Lines(string(output)) {
		when, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if uptime, err := strconv.ParseFloat(when, 64); err == nil {
			reports = append(reports, Report{uptime, text})
		}
	}
	return reports, err
}

// Reports returns what the task has reported that begins with some words.
func (a *Alloc) Reports(prefix string) []Report {
	reports, err := a.reports(mainTask)
	if err != nil {
		a.c.t.Fatalf("reading the log of %s: %w", a.ID, err)
	}
	return slices.DeleteFunc(reports, func(r Report) bool { return !strings.HasPrefix(r.Text, prefix) })
}

// TaskStarts is how often the task says that it has started.
func (a *Alloc) TaskStarts() int { return len(a.Reports("start")) }

// aboutReports makes a condition on a task's reports. An unreadable log is normal before the task starts; after that it
// leaves the condition in doubt.
func (a *Alloc) aboutReports(task, want string, probe func([]Report) (bool, string)) Condition {
	var doubt error
	condition := a.is(want, func() (bool, string) {
		started := !a.State().TaskStates[task].StartedAt.IsZero()
		reports, err := a.reports(task)
		if doubt = nil; err != nil && started {
			doubt = fmt.Errorf("reading the log of %s: %w", a.ID, err)
			return false, "no log: " + err.Error()
		}
		return probe(reports)
	})
	condition.doubt = func() error { return doubt }
	return condition.as("wrong-report")
}

func (a *Alloc) reported(task, want string, match func(texts []string) bool) Condition {
	return a.aboutReports(task, want, func(reports []Report) (bool, string) {
		texts := mapSlice(reports, func(r Report) string { return r.Text })
		return match(texts), fmt.Sprintf("the reports %q", texts)
	})
}

// Reported says that the task has reported a line.
func (a *Alloc) Reported(text string) Condition {
	return a.reported(mainTask, fmt.Sprintf("to report %q", text), func(texts []string) bool { return slices.Contains(texts, text) })
}

// Mounts says that the task, once ready, found exactly these volumes under /mnt,
// each as "/mnt/aaa aaa writable": the place, the content of its file "name", and "writable" or "read-only".
func (a *Alloc) Mounts(mounts ...string) Condition {
	return a.reported(mainTask, fmt.Sprintf("to see the mounts %q", mounts), func(texts []string) bool {
		var seen []string
		for _, text := range texts {
			if mount, ok := strings.CutPrefix(text, "mount "); ok {
				seen = append(seen, mount)
			}
		}
		return slices.Contains(texts, "ready") && slices.Equal(seen, mounts)
	}).as("wrong-mounts")
}

// awaitReady waits until our own task has set its traps. Others have no way to say so.
func (a *Alloc) awaitReady() {
	ours := ask(a.c, func(l *history.Log) bool {
		state := l.Allocs.Get(a.ID).Last()
		spec := l.SpecOf(state)
		if spec == nil {
			return false
		}
		task := history.Value(history.TaskOf(spec, state.TaskGroup, mainTask))
		return task.Env["NODE"] != "" && !history.Value(history.Value(task.LogConfig).Disabled)
	})
	if ours {
		a.c.Await(a.Reported("ready"))
	}
}

// Exit has the task exit with the status 0 or 1, also in the middle of its shutdown delay.
func (a *Alloc) Exit(status int) { a.ExitTask(mainTask, status) }

// ExitTask is Exit for a task that [Prestart] added.
func (a *Alloc) ExitTask(task string, status int) {
	reported := 0
	a.c.Await(a.reported(task, "to be ready", func(texts []string) bool {
		reported = len(texts)
		return reported > 0 && texts[reported-1] == "ready"
	}))
	signal := wording.Either(status == 0, "SIGUSR2", "SIGUSR1")
	var err error
	a.c.t.do(func() error {
		err = a.c.API().Allocations().Signal(a.handle(), nil, task, signal)
		return nil
	}, "have the task %s of %s exit %d", task, history.Short(a.ID), status)
	// The task can exit, and its executor with it, before the call is answered. Then the task's own word counts.
	if err != nil {
		a.c.Await(a.reported(task, fmt.Sprintf("to obey %s (%v)", signal, err), func(texts []string) bool {
			return len(texts) > reported && texts[reported] == fmt.Sprint("stop ", status)
		}))
	}
}

// StartedAfter says that the task has started, and only after another on the same host had stopped.
func (a *Alloc) StartedAfter(other *Alloc) Condition {
	return a.aboutReports(mainTask, "to start after "+history.Short(other.ID)+" has stopped", func(mine []Report) (bool, string) {
		stops := other.Reports("stop")
		switch {
		case len(mine) == 0:
			return false, "no start"
		case len(stops) == 0:
			return false, "a start while the other still runs"
		}
		return mine[0].Uptime >= stops[0].Uptime, fmt.Sprintf("a start %.2fs before the other's stop", stops[0].Uptime-mine[0].Uptime)
	}).About(other).as("not-after")
}

// HasRestarts says how often the client has restarted the task.
func (a *Alloc) HasRestarts(n int) Condition {
	return a.is(fmt.Sprintf("to have had %d restarts", n), func() (bool, string) {
		restarts := a.State().TaskStates[mainTask].Restarts
		return restarts == n, fmt.Sprint(restarts)
	}).counting(func() int { return a.State().TaskStates[mainTask].Restarts }, n)
}
