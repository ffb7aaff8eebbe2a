package cause

import (
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var recoveryCauses = map[string]explainer{
	// The hook that mounts it is marked as done in the client's state, which outlasts the reboot.
	"secrets-not-remounted": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
			return f.TasksGone && f.Host == a.First().NodeName && a.Born() < f.From && f.From < s.v.At
		})
	}),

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
