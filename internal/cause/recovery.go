package cause

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

var recoveryCauses = map[string]explainer{
	// The hook that mounts it is marked as done in the client's state, which outlasts the reboot.
	"secrets-not-remounted": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
			return f.TasksGone && f.Host == a.First().NodeName && a.Born() < f.From && f.From < s.v.At
		})
	}),

	// The client gets the means to run a script in a task only when it starts the task, and not when it finds it running.
	"change-script-after-agent-restart": onAlloc(func(s search, a *allocSeries) bool {
		return s.LastStart(a.First().NodeName, s.v.At) > a.Born() && slices.ContainsFunc(s.group(a).Tasks, hasChangeScript)
	}),

	// The exec driver's executor logs as it runs a script. Its output was a pipe to the agent that has gone, so it dies of SIGPIPE.
	"executor-dies-of-sigpipe": onAlloc(func(s search, a *allocSeries) bool {
		return s.LastStart(a.First().NodeName, s.v.At) > a.Born() && slices.ContainsFunc(s.group(a).Tasks, func(task *api.Task) bool {
			return task.Driver == "exec" && hasChangeScript(task) && slices.ContainsFunc(s.now(a).TaskStates[task.Name].Events, history.TaskEvent.LostExecutor)
		})
	}),

	// A check's ID is a hash, to which 1.9.6 added a field. The client keeps the result that it stored under the old ID, and at
	// the allocation's next update stops an observer that it never had.
	"check-id-changed-by-upgrade": onNode(func(s search, n *nodeSeries) bool {
		return slices.ContainsFunc(s.holding(n.First().ID), func(a *allocSeries) bool {
			hasCheck := slices.ContainsFunc(history.ServicesOf(new(s.group(a))), func(service *api.Service) bool { return service.Provider == "nomad" && len(service.Checks) > 0 })
			return hasCheck && !release.Version(s.VersionOn(s.v.Agent, a.Born())).Has(release.CheckIDs)
		})
	}),

	// An agent gives up leaving after five seconds, whatever the deadline of its drain, or at any signal, even the SIGPIPE
	// from an executor that has ended. Only then does it exit with 1.
	"shutdown-cuts-drain-short": func(s search) bool {
		gaveUp := slices.ContainsFunc(s.Agents, func(e history.State[history.AgentEvent]) bool {
			return e.At == s.v.At && e.Value.Host == s.v.Agent && e.Value.Detail == "exit status 1"
		})
		return gaveUp && slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
			return f.ShutsDown && f.Host == s.v.Agent && f.From <= s.v.At && s.v.At <= f.To
		})
	},

	// A plan that is applied after its job's purge makes a deployment with no job, which no later plan can cancel.
	"plan-applied-after-purge": func(s search) bool {
		if s.v.Check == "no-panic" {
			// The leader can crash before the events of that plan get to us.
			return s.IsServer(s.v.Agent) && slices.ContainsFunc(s.Jobs.All, func(job *history.Series[history.Job]) bool {
				return slices.ContainsFunc(job.Between(0, s.v.At), func(state history.State[history.Job]) bool { return state.Value == nil })
			})
		}
		return slices.ContainsFunc(s.WorkOf(s.v.JobKey()).Deployments, func(d *history.Series[history.Deployment]) bool {
			return d.Born() <= s.v.At && s.Jobs.Get(s.v.JobKey()).At(d.Born()) == nil
		})
	},
}

func hasChangeScript(task *api.Task) bool {
	return slices.ContainsFunc(task.Templates, func(t *api.Template) bool { return history.Value(t.ChangeMode) == "script" })
}
