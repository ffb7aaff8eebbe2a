package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

type allocSeries = history.Series[history.Alloc]

// taskRuns returns when each task of an allocation ran. It uses the processes seen on the host, and falls back to the
// client's task events for a run that was too short to see, or on a host that we did not watch.
func taskRuns(log *history.Log, s *allocSeries, clockOffset history.Time) map[string][]*piece {
	tasks := map[string][]*piece{}
	processes := log.ProcessesOf(s.First().ID)
	for _, p := range processes {
		tasks[p.Task] = append(tasks[p.Task], &piece{
			Class: "alive", Text: "process alive", Title: fmt.Sprintf("%s, PID %d on %s", p.Task, p.PID, p.Host), from: p.Since, to: p.LastSeen,
		})
	}
	for task := range s.Last().TaskStates {
		for _, run := range reportedRuns(s, task, clockOffset) {
			if !slices.ContainsFunc(processes, func(p *history.Life) bool { return p.Task == task && p.Since <= run.to && run.from <= p.GoneBy }) {
				tasks[task] = append(tasks[task], run)
			}
		}
	}
	for _, runs := range tasks {
		slices.SortStableFunc(runs, func(a, b *piece) int { return cmp.Compare(a.from, b.from) })
	}
	return tasks
}

func reportedRuns(s *allocSeries, task string, clockOffset history.Time) []*piece {
	// Nomad keeps only the latest events of a task, so collect them from every state.
	events := map[int64]history.TaskEvent{}
	for _, state := range s.States {
		for _, event := range history.Value(state.Value).TaskStates[task].Events {
			events[event.Time] = event
		}
	}
	var runs []*piece
	var run *piece
	for _, at := range slices.Sorted(maps.Keys(events)) {
		event, t := events[at], history.Time(at)+clockOffset
		if run != nil && slices.Contains([]string{api.TaskTerminated, api.TaskKilled, api.TaskStarted}, event.Type) {
			run.to, run.Text = t, fmt.Sprintf("ran for %s", (t-run.from).Round(time.Millisecond))
			if event.Type == api.TaskTerminated && event.DisplayMessage != "" {
				run.Text += " (" + clip(event.DisplayMessage, 80) + ")"
			}
			run.Title, run = task+" "+run.Text+", says its client", nil
		}
		if event.Type == api.TaskStarted {
			run = &piece{Class: "reported", Text: "started", Title: task + " started, says its client", from: t, to: history.Forever}
			runs = append(runs, run)
		}
	}
	if ended, ok := s.When((*history.Alloc).Ended); ok && run != nil {
		run.to = max(run.from, ended)
	}
	return runs
}
