package cause

import (
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var jobCauses = map[string]explainer{
	// The evaluations of a job are looked up by the prefix of its ID.
	"status-from-evaluations-of-longer-id": func(s search) bool {
		return slices.ContainsFunc(s.Evals.All, func(e *evalSeries) bool {
			return matchesAt(e, s.v.At, func(e *history.Eval) bool {
				return e.JobID != s.v.Job && strings.HasPrefix(e.JobID, s.v.Job) && (e.Status == api.EvalStatusBlocked || e.Status == api.EvalStatusPending)
			})
		})
	},

	// To mark a version as stable, the servers store a copy of it as the current job. A lost update is put down to that
	// only while the job is at the version of the deployment that undid it.
	"stable-version-made-current": func(s search) bool {
		jobs, wentBack := s.Jobs.Get(s.v.JobKey()), s.v.Kind == "job-went-back"
		marked := wentBack && slices.ContainsFunc(s.Commands, func(c history.State[history.Command]) bool {
			return c.Value.Sent <= s.v.At && (c.Value.Kind == history.MarkVersion || c.Value.Kind == history.UnknownCommand)
		})
		return marked || slices.ContainsFunc(s.WorkOf(s.v.JobKey()).Deployments, func(d *history.Series[history.Deployment]) bool {
			t, succeeded := d.When(func(d *history.Deployment) bool { return d.Status == api.DeploymentStatusSuccessful })
			undone := wentBack || history.Value(jobs.At(s.v.At)).JobVersion == history.JobVersion{CreateIndex: d.First().JobCreateIndex, Version: d.First().JobVersion}
			return succeeded && t <= s.v.At && undone && jobs.Ever(0, t, func(job *history.Job) bool {
				return job.CreateIndex == d.First().JobCreateIndex && job.Version > d.First().JobVersion
			})
		})
	},

	// The index is checked before the write goes into the Raft log, and not as it is applied.
	"check-index-checked-too-early": func(s search) bool {
		var writes []history.State[history.Command]
		for _, c := range s.Commands {
			if c.Value.Job == s.v.JobKey() && c.Value.Acknowledged && c.Value.Spec != nil {
				writes = append(writes, c)
			}
		}
		return slices.ContainsFunc(writes, func(a history.State[history.Command]) bool {
			return a.Value.IfIndex != nil && slices.ContainsFunc(writes, func(b history.State[history.Command]) bool {
				return a != b && a.Value.Sent <= b.At && b.Value.Sent <= a.At
			})
		})
	},

	// A new leader forces the launch that it finds to have been skipped.
	"new-leader-forces-launch": func(s search) bool {
		return slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
			return s.IsServer(f.Host) && f.From < s.v.At && f.To > s.v.At-electionLag
		})
	},

	// A client stops and removes deleted allocations through its garbage collector, which by default takes two at a time.
	"destroys-blocked-by-shutdown-delays": onAlloc(func(s search, a *allocSeries) bool {
		return a.At(s.v.At) == nil && len(where(s.placedOn(a.First().NodeID), func(b *allocSeries) bool {
			return b != a && b.At(s.v.At) == nil && s.SpecOf(b.Last()) != nil && slices.ContainsFunc(s.ProcessesOf(b.First().ID), func(p *history.Life) bool {
				return p.AliveAt(s.v.At) && s.v.At < b.Changed(s.v.At)+history.Value(history.TaskOf(s.SpecOf(b.Last()), b.First().TaskGroup, p.Task)).ShutdownDelay
			})
		})) >= 2
	}),

	// For its metrics, a client copies an allocation's task states and then stores the copy, which loses a task's start in
	// between. That leaves no trace. So nothing else may have happened to the task, and its twin must serve its logs.
	"start-overwritten-by-metrics": onAlloc(func(s search, a *allocSeries) bool {
		now := s.now(a)
		troubled := s.LastStart(now.NodeName, s.v.At) > a.Born() || s.hasEvent(a, api.TaskRestarting) || a.First().EvalID != now.EvalID
		return !troubled && !slices.ContainsFunc(s.group(a).Tasks, func(task *api.Task) bool {
			readable := func(b *allocSeries) *bool {
				return history.Value(s.Inspections.Get(history.TaskKey{AllocID: b.First().ID, Task: task.Name}).At(s.v.At)).LogsReadable
			}
			own := readable(a)
			return own != nil && !*own && !slices.ContainsFunc(s.siblings(a), func(b *allocSeries) bool {
				return history.Value(s.now(b).Version) == history.Value(now.Version) && history.Value(readable(b))
			})
		})
	}),

	// The diff of a group has no part for these.
	"group-field-not-in-diff": changesOnly(func(g *api.TaskGroup) { g.Spreads, g.MaxRunDuration = nil, nil }),
	"migrate-not-in-diff":     changesOnly(func(g *api.TaskGroup) { g.Migrate = nil }),

	// The reconciler drops the placements that are over the group's count, and still reports the canaries that it dropped.
	"canaries-capped-at-count": func(s search) bool {
		return matchesAt(s.Jobs.Get(s.v.JobKey()), s.v.At, func(job *history.Job) bool {
			group := history.Value(job.Spec.LookupTaskGroup(s.v.Group))
			return history.Value(history.Value(group.Update).Canary) > history.Value(group.Count)
		})
	},

	// A launched job is a copy with the same ID for its scaling policy, so storing it overwrites the parent's.
	"scaling-policy-taken-by-child": func(s search) bool {
		return slices.ContainsFunc(s.Jobs.All, func(child *history.Series[history.Job]) bool {
			return child.Born() <= s.v.At && child.First().Namespace == s.v.Namespace && history.Value(child.First().Spec.ParentID) == s.v.Job
		})
	},

	// The scheduler tells a job's own allocations on a node by the job's ID and the group's name alone.
	"namesake-counted-as-own": onAlloc(func(s search, a *allocSeries) bool {
		own := a.First()
		return slices.ContainsFunc(s.Allocs.All, func(other *allocSeries) bool {
			o := other.First()
			return o.Namespace != own.Namespace && o.JobID == own.JobID && o.TaskGroup == own.TaskGroup && other.Ever(s.v.At-evalLag, s.v.At, notEnded)
		})
	}),

	"spread-remainder-given-to-each": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(slices.Concat(history.Value(s.SpecOf(a.First())).Spreads, s.group(a).Spreads), func(spread *api.Spread) bool {
			left := 100
			for _, target := range spread.SpreadTarget {
				if target.Value != "*" {
					left -= int(target.Percent)
				}
			}
			return 0 < left && left < 100
		})
	}),
}

// changesOnly requires that a version of the violation's group that was written about then differs from the one before
// only in what blank clears.
func changesOnly(blank func(*api.TaskGroup)) explainer {
	return func(s search) bool {
		var specs []*api.Job
		// The answer to a command can come before its event.
		for _, state := range s.Jobs.Get(s.v.JobKey()).Between(0, s.v.At+logLag) {
			if state.Value != nil {
				specs = slices.Compact(append(specs, state.Value.Spec))
			}
		}
		for i := 1; i < len(specs); i++ {
			was, is := history.Value(specs[i-1].LookupTaskGroup(s.v.Group)), history.Value(specs[i].LookupTaskGroup(s.v.Group))
			differs := !reflect.DeepEqual(was, is)
			blank(&was)
			blank(&is)
			if written, _ := s.Jobs.Get(s.v.JobKey()).When(func(job *history.Job) bool { return job.Spec == specs[i] }); differs && written > s.v.At-logLag && reflect.DeepEqual(was, is) {
				return true
			}
		}
		return false
	}
}
