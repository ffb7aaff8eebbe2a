package invariant

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Signs are the circumstances that a violation can have. They tell one cause of a symptom from another.
var Signs = []string{
	api.JobTypeService, api.JobTypeBatch, api.JobTypeSystem, api.JobTypeSysbatch,
	"updated", "regrouped", "stopped", "purged", "unpromoted", "deployment-failed", "no-room",
	"unknown", "reconnected", "lost", "failed", "failed-healthy", "succeeded", "drained", "evicted", "collected", "in-catalogue",
	"agent-restarted", "server-fault", "state-replaced",
}

// Describe returns a scenario's own violations with their signs. One with no job gets that of its first allocation.
func Describe(log *history.Log, own []Violation) []Violation {
	described := slices.Clone(own)
	var ix *queries
	for i := range described {
		v := &described[i]
		if epoch := log.EpochAt(v.At); ix == nil || ix.ReplacedAt != epoch.ReplacedAt {
			ix = newQueries(epoch)
		}
		if len(v.Allocs) > 0 && v.Job == "" {
			if a := ix.Allocs.Get(v.Allocs[0]).Last(); a != nil {
				v.Namespace, v.Job = a.Namespace, a.JobID
			}
		}
		ix.describe(v)
	}
	return described
}

// describe sets a violation's signs: what had happened to the jobs that it involves.
func (ix *queries) describe(v *Violation) {
	var keys []history.JobKey
	if v.Job != "" {
		keys = append(keys, v.JobKey())
	}
	for _, id := range v.Allocs {
		if a := ix.Allocs.Get(id).Last(); a != nil && !slices.Contains(keys, a.Job()) {
			keys = append(keys, a.Job())
		}
	}
	if len(keys) == 0 {
		// It is about a node or an agent, so any job may be the cause.
		for _, s := range ix.Jobs.All {
			keys = append(keys, s.First().JobKey)
		}
	}
	has := map[string]bool{}
	note := func(sign string, truth bool) { has[sign] = has[sign] || truth }
	for _, key := range keys {
		ix.noteJobSigns(key, v.At, note)
	}
	for _, fault := range ix.faults.during(0, v.At) {
		note("server-fault", ix.TroublesServers(fault))
	}
	note("state-replaced", ix.ReplacedAt != 0)
	v.Signs = nil
	for _, sign := range Signs {
		if has[sign] {
			v.Signs = append(v.Signs, sign)
		}
	}
}

func (ix *queries) noteJobSigns(key history.JobKey, t history.Time, note func(string, bool)) {
	for _, state := range ix.Jobs.Get(key).Between(0, t) {
		if job := state.Value; job == nil {
			note("purged", true)
		} else {
			note(job.Type(), true)
			note("stopped", job.Stop)
			note("updated", job.Version > 0 && !job.Stop)
		}
	}
	work := ix.WorkOf(key)
	for _, s := range work.Deployments {
		note("deployment-failed", s.Ever(0, t, func(d *history.Deployment) bool { return d.Status == api.DeploymentStatusFailed }))
		note("unpromoted", s.Ever(t, t, func(d *history.Deployment) bool { return d.Active() && d.AwaitsPromotion() }))
	}
	for _, s := range work.Evals {
		note("no-room", s.Ever(0, t, func(e *history.Eval) bool { return len(e.FailedTGAllocs) > 0 }))
	}
	for _, s := range work.Allocs {
		if s.Born() <= t {
			ix.noteAllocSigns(s, t, note)
		}
	}
}

func (ix *queries) noteAllocSigns(s *allocSeries, t history.Time, note func(string, bool)) {
	a := s.Known(t)
	ever := func(match func(*history.Alloc) bool) bool { return s.Ever(0, t, match) }
	if away, was := s.When((*history.Alloc).Unknown); was && away <= t {
		note("unknown", true)
		note("reconnected", ix.Nodes.Get(a.NodeID).Ever(away+1, t, (*history.Node).Ready))
	}
	if job := ix.Jobs.Get(a.Job()).At(t); job != nil {
		note("regrouped", job.Spec.LookupTaskGroup(a.TaskGroup) == nil)
	}
	note("lost", ever((*history.Alloc).Lost))
	note("failed", ever((*history.Alloc).Failed))
	if at, was := s.When((*history.Alloc).Failed); was && at <= t && s.At(at).Healthy() {
		note("failed-healthy", ix.Deployments.Get(a.DeploymentID).Ever(at-1, at-1, (*history.Deployment).Active))
	}
	note("succeeded", ever((*history.Alloc).Succeeded))
	note("in-catalogue", len(ix.ServicesOf(a.ID)) > 0)
	note("drained", ix.drained(s, t))
	note("evicted", a.DesiredStatus == api.AllocDesiredStatusEvict)
	note("collected", s.At(t) == nil && !ix.purged(a, t))
	for _, fault := range ix.faults.during(s.Born(), t) {
		note("agent-restarted", fault.Host == a.NodeName && fault.To <= t && fault.AgentDown)
	}
}
