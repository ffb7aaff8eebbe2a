package invariant

import (
	"maps"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const noHosts = "the hosts are out of reach"

var processesMatch = Invariant{
	Check: "processes-match",
	Rule:  "Once settled, the running allocations on a connected node and its task processes match one to one.",
	Docs:  "commands/alloc/status",
	Kinds: []string{"alloc-forgotten", "reported-ended", "still-unknown", "runs-twice", "process-gone"},
	settled: func(j *judge, t history.Time) {
		if !j.Witnessed {
			j.unchecked(noHosts)
			return
		}
		alive := map[[2]string]int{}
		for _, p := range j.processes.during(t, t) {
			alive[[2]string{p.AllocID, p.Task}]++
			s := j.Allocs.Get(p.AllocID)
			if a := s.Known(t); a == nil {
				j.skip("a task ran on " + p.Host + " that the servers had lost with their state")
			} else if j.connectedOrSkip(a, t) {
				j.judgeProcess(p, s, t)
			}
		}
		for _, a := range allocsAt(&j.allocs, t, func(a *history.Alloc) bool { return a.Running() && j.connectedOrSkip(a, t) }) {
			for _, task := range slices.Sorted(maps.Keys(a.TaskStates)) {
				if a.TaskStates[task].State == history.TaskRunning && alive[[2]string{a.ID, task}] != 1 {
					j.judgeTask(a, task, t)
				}
			}
		}
	},
}

func (j *judge) judgeProcess(p *history.Life, s *allocSeries, t history.Time) {
	a := s.Known(t)
	forgotten := s.At(t) == nil
	if forgotten || a.Lost() {
		// The client hears of these late, and then gives the task its usual time.
		if stop, known := j.stopPlanOf(s, t); !known || t < stop.killBy || stop.hasPoststop {
			return
		}
	}
	switch {
	case forgotten:
		j.violate("alloc-forgotten", t, ofAllocs(a), "the task %s of %s still runs as process %d, though the servers no longer have the allocation", p.Task, a.Label(), p.PID)
	case a.Ended() || a.Running() && a.TaskStates[p.Task].State == history.TaskDead:
		j.violate("reported-ended", t, ofAllocs(a), "the task %s of %s still runs as process %d, though it is reported as ended (%s)", p.Task, a.Label(), p.PID, a.Status())
	case a.Unknown():
		j.violate("still-unknown", t, ofAllocs(a), "the task %s of %s runs on a connected node, and the allocation is still unknown", p.Task, a.Label())
	}
}

func (j *judge) judgeTask(a *history.Alloc, task string, t history.Time) {
	var seen, alive []*history.Life
	for _, p := range j.ProcessesOf(a.ID) {
		// Any other command is an "alloc exec" or a script check.
		if p.Task == task && p.Since <= t && (len(seen) == 0 || p.Command == seen[0].Command || len(alive) == 0) {
			seen = append(seen, p)
			if p.GoneBy > t {
				alive = append(alive, p)
			}
		}
	}
	switch {
	case len(alive) > 1 && alive[0].Command == alive[1].Command:
		j.violate("runs-twice", t, ofAllocs(a), "the task %s of %s runs twice, as processes %d and %d", task, a.Label(), alive[0].PID, alive[1].PID)
	case len(alive) > 0:
	case len(seen) > a.TaskStates[task].Restarts:
		j.violate("process-gone", t, ofAllocs(a), "the task %s of %s is reported as running, and its process is gone", task, a.Label())
	default:
		// A task can wipe its environment, and with it the allocation's ID.
		j.unchecked("the process of the task %s of %s was never seen", task, a.JobID)
	}
}
