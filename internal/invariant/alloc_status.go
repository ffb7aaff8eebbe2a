package invariant

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var allocStatusDerived = Invariant{
	Check: "alloc-status-derived",
	Rule:  "An allocation's status follows from its tasks' states, and one that has ended or been stopped stays so.",
	Docs:  "commands/alloc/status",
	Kinds: []string{"wrong-status", "revived", "exit-code-hides-error"},
	alloc: func(j *judge, s *allocSeries) {
		// The servers give these two statuses only on a client's word.
		if last := s.Last(); last.Failed() || last.ClientStatus == api.AllocClientStatusComplete {
			j.judgeAllocStatus(last, s.Since(history.Forever, (*history.Alloc).Ended))
		}
		j.judgeExitCodes(s)
		for i, state := range s.States[1:] {
			before, after := s.States[i].Value, state.Value
			if before == nil || after == nil || j.Rewound(after.ID) {
				continue
			}
			if before.Ended() && !before.Lost() && (after.Running() || after.Pending()) || !before.Wanted() && after.Wanted() {
				j.violate("revived", state.At, ofAllocs(after), "%s went from %s to %s", after.Label(), before.Status(), after.Status())
			}
		}
	},
	settled: func(j *judge, t history.Time) {
		for _, a := range allocsAt(&j.allocs, t, (*history.Alloc).Live) {
			if wrongStatus(a) != "" && j.connectedOrSkip(a, t) {
				j.judgeAllocStatus(a, t)
			}
		}
	},
}

func (j *judge) judgeAllocStatus(a *history.Alloc, t history.Time) {
	if want := wrongStatus(a); want != "" && !j.outOfTime(j.Allocs.Get(a.ID), t) {
		j.violate("wrong-status", min(t, j.Allocs.Get(a.ID).Changed(history.Forever)), ofAllocs(a), "%s is %s, though by its tasks it is %s", a.Label(), a.ClientStatus, want)
	}
}

// judgeExitCodes leaves out a task that was being stopped, whose executor the client may hang up on.
func (j *judge) judgeExitCodes(s *allocSeries) {
	for _, l := range j.tasksOf(s) {
		for _, e := range l.events {
			if e.is(api.TaskKilling, api.TaskRestartSignal) || !j.Inspected {
				break
			} else if e.is(api.TaskTerminated) && e.ExitCode == 0 && e.Signal == 0 && !e.succeeded() && !j.agentDisturbed(l.host(), 0, e.at) {
				j.violate("exit-code-hides-error", e.seen, l.subject(), "%s ended in an error, and is reported with exit code 0", l.label())
			}
		}
	}
}

// wrongStatus returns the status that an allocation's tasks give it, if it has another.
func wrongStatus(a *history.Alloc) string {
	var reported, failed, running, pending bool
	for _, task := range a.TaskStates {
		reported, failed = reported || len(task.Events) > 0, failed || task.State == history.TaskDead && task.Failed
		running, pending = running || task.State == history.TaskRunning, pending || task.State == history.TaskPending
	}
	want := api.AllocClientStatusComplete
	switch {
	case !reported: // a client that cannot take an allocation at all fails it as a whole
		return ""
	case failed:
		want = api.AllocClientStatusFailed
	case running:
		want = api.AllocClientStatusRunning
	case pending:
		want = api.AllocClientStatusPending
	}
	if want == a.ClientStatus {
		return ""
	}
	return want
}

var indexesDistinct = Invariant{
	Check: "indexes-distinct",
	Rule:  "Once settled and deployed, a group's live allocations of one job version each have an index of their own, below the count.",
	Docs:  "docs/reference/runtime-environment-settings",
	Kinds: []string{"repeated", "out-of-range"},
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		for _, job := range j.touchedJobs(t) {
			d := j.deploymentOf(job, t)
			// Canaries and their failures may share an index with what they are to replace.
			if job.Stop || j.hasPendingEval(job.JobKey, t) || d != nil && d.Status != api.DeploymentStatusSuccessful {
				continue
			}
			for _, group := range job.Spec.TaskGroups {
				if v := (version{job.Spec, group}); !v.perNode() {
					j.judgeIndexes(job, v, t)
				}
			}
		}
	},
}

func (j *judge) judgeIndexes(job *history.Job, v version, t history.Time) {
	named := map[string][]*history.Alloc{}
	for _, a := range allocsAt(j.groupAllocs[groupKey{job.JobKey, *v.group.Name}], t, (*history.Alloc).Live) {
		if a.Version != nil && *a.Version == job.JobVersion && !a.DeploymentStatus.Canary && j.Nodes.Get(a.NodeID).Ever(t, t, (*history.Node).Ready) {
			named[a.Name] = append(named[a.Name], a)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if allocs := named[name]; len(allocs) > 1 {
			j.violate("repeated", t, ofAllocs(allocs...), "%d allocations of job version %d are named %s: %s", len(allocs), job.Version, name, list(allocs))
		} else if indexOf(allocs[0]) >= v.count() {
			j.violate("out-of-range", t, ofAllocs(allocs...), "%s is live, though the count is %d", allocs[0].Label(), v.count())
		}
	}
}

// indexOf returns the number in an allocation's name.
func indexOf(a *history.Alloc) int {
	index, _ := strconv.Atoi(strings.TrimSuffix(a.Name[strings.LastIndexByte(a.Name, '[')+1:], "]")) // every name ends in one
	return index
}
