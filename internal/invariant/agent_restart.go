package invariant

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// What users have set is the business of writes-kept, and finished work that of restart-paced and placement-has-cause.
var restartHarmless = Invariant{
	Check: "restart-harmless",
	Rule:  "A client that restarts is the same node, and fails no task that ran on meanwhile. A restored snapshot brings back the jobs that it was saved with.",
	Docs:  "docs/upgrade",
	Kinds: []string{"task-failed", "node-replaced", "snapshot-differs"},
	needs: inspections,
	always: func(j *judge) {
		for _, f := range j.Faults {
			if f.AgentDown && f.To != history.Forever && !j.IsServer(f.Host) && f.To > j.ReplacedAt {
				j.judgeSurvivors(f)
			}
		}
		j.judgeNodeIDs()
		j.judgeRestore()
	},
}

func (j *judge) judgeSurvivors(outage *history.FaultSpan) {
	started := j.LastStart(outage.Host, outage.To)
	end := outage.To + startGrace
	lostData := slices.ContainsFunc(j.faults.during(outage.From, end), func(f *history.FaultSpan) bool {
		return f.Host == outage.Host && (f.DataGone || f.DiskFull || f.TasksGone)
	})
	if started < outage.From || lostData {
		return
	}
	for _, p := range j.processes.during(started, started) {
		s := j.Allocs.Get(p.AllocID)
		if p.Host != outage.Host || p.Since > outage.From || s == nil || !s.Ever(outage.From, outage.From, (*history.Alloc).Running) {
			continue
		}
		l := j.taskOf(s, p.Task)
		if l == nil || history.DisconnectOf(j.GroupOf(s.First())).StopAfter > 0 {
			continue
		}
		// Whichever of these comes first says why the task's process ended, or was given up.
		i := slices.IndexFunc(l.events, func(e event) bool {
			return e.at >= started && (e.FailsTask || e.is(api.TaskTerminated, api.TaskKilling, api.TaskRestartSignal, api.TaskLeaderDead, api.TaskSiblingFailed, history.TaskMainDead,
				api.TaskSetupFailure, api.TaskDriverFailure, history.TaskRestoreFailed, api.TaskRestarting))
		})
		if i < 0 {
			continue
		}
		e := l.events[i]
		wanted := s.Always(s.Born(), e.seen+lateBy, func(a *history.Alloc) bool { return a.Wanted() && !a.Lost() }) && !j.purged(s.First(), e.seen+lateBy)
		// The client reports the end of a task whose executor it cannot reach, which the host may show to run on.
		explained := e.is(api.TaskRestartSignal, api.TaskLeaderDead, api.TaskSiblingFailed, history.TaskMainDead) || e.is(api.TaskTerminated) && !p.AliveAt(e.at+clockSlack) ||
			slices.ContainsFunc(l.events[:i+1], event.blamesScript) || j.outOfTime(s, e.seen)
		if wanted && !explained && e.at <= end && !j.mayHaveKilled(p.Host, outage.From, e.at) {
			j.violate("task-failed", e.seen, l.subject(), "%s ran on while its agent was away, and %s after the agent's return got the event %q: %s",
				l.label(), history.Seconds(e.at-started), e.Type, e.DisplayMessage)
		}
	}
}

func (j *judge) judgeNodeIDs() {
	latest := map[string]*nodeSeries{}
	for _, s := range j.Nodes.All {
		name := s.First().Name
		// A step may have removed the node's ID from the data folder. Where we have no hosts, names need not be unique.
		if earlier := latest[name]; earlier != nil && j.Witnessed && j.LastWipe(name, s.Born()) == 0 && !j.mayHaveDoneAnything(0, s.Born()) {
			j.violate("node-replaced", s.Born(), ofAgent(name), "%s came back as the node %s, and had been %s", name, history.Short(s.First().ID), history.Short(earlier.First().ID))
		}
		latest[name] = s
	}
}

// judgeRestore compares the jobs that an epoch began with to those at each moment at which a snapshot was being saved.
func (j *judge) judgeRestore() {
	restored := jobsAt(j.Log, j.ReplacedAt)
	if !j.HasCommands || j.Previous() == nil || len(j.Nodes.All) == 0 || j.Nodes.All[0].Born() != j.ReplacedAt {
		return // the first epoch, or one that began empty
	}
	saved := false
	for epoch := j.Previous(); epoch != nil; epoch = epoch.Previous() {
		for _, c := range epoch.Commands {
			if c.Value.Kind == history.UnknownCommand {
				j.unchecked("a command on a host may have saved the snapshot that was restored")
				return
			} else if c.Value.Kind != history.SaveSnapshot {
				continue
			}
			saved = true
			moments := []history.Time{c.Value.Sent}
			for _, job := range epoch.Jobs.All {
				for _, state := range job.Between(c.Value.Sent, c.At+lateBy) {
					moments = append(moments, max(state.At, c.Value.Sent))
				}
			}
			if slices.ContainsFunc(moments, func(t history.Time) bool { return maps.Equal(restored, jobsAt(epoch, t)) }) {
				return
			}
		}
	}
	if saved {
		j.violate("snapshot-differs", j.ReplacedAt, ofAgent(j.Servers()[0]), "the restored snapshot has %d jobs, in versions that no snapshot was saved with", len(restored))
	}
}

func jobsAt(log *history.Log, t history.Time) map[history.JobKey]history.JobVersion {
	jobs := map[history.JobKey]history.JobVersion{}
	for _, s := range log.Jobs.All {
		// A periodic job can launch at any moment, also while the snapshot is being listed.
		if job := s.At(t); job != nil && history.Value(job.Spec.ParentID) == "" {
			jobs[job.JobKey] = job.JobVersion
		}
	}
	return jobs
}
