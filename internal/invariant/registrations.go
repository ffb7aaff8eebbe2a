package invariant

import (
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var servicesMatch = Invariant{
	Check: "services-match",
	Rule:  "Once settled, Nomad's service catalogue lists the services of the allocations that run on connected nodes, and of none that have ended.",
	Docs:  "docs/job-specification/service",
	Kinds: []string{"still-registered", "not-registered"},
	settled: func(j *judge, t history.Time) {
		for _, s := range j.services.during(t, t) {
			service := s.At(t)
			alloc := j.Allocs.Get(s.First().AllocID)
			a := alloc.Known(t)
			if service == nil || a == nil || !j.connectedOrSkip(a, t) {
				continue
			}
			if (a.Ended() || alloc.At(t) == nil) && !slices.ContainsFunc(j.ProcessesOf(a.ID), func(p *history.Life) bool { return p.AliveAt(t) }) {
				j.violate("still-registered", t, ofAllocs(a), "the service %s is still registered for %s, which has ended", service.ServiceName, a.Label())
			}
		}
		for _, a := range allocsAt(&j.allocs, t, func(a *history.Alloc) bool { return a.Live() && a.Running() }) {
			if v, ok := j.versionOf(a); ok && j.connectedOrSkip(a, t) {
				j.judgeRegistrations(a, v, t)
			}
		}
	},
}

func (j *judge) judgeRegistrations(a *history.Alloc, v version, t history.Time) {
	declared := v.group.Services
	for _, task := range v.group.Tasks {
		if state := a.TaskStates[task.Name]; state.State == history.TaskRunning {
			declared = slices.Concat(declared, task.Services)
		} else if state.State == history.TaskPending && task.Lifecycle == nil || state.Failed {
			return // services are withdrawn while an allocation restarts or fails
		}
	}
	for _, service := range declared {
		if service.Provider != "nomad" {
			continue
		}
		registered := slices.ContainsFunc(j.ServicesOf(a.ID), func(s *history.Series[history.Service]) bool {
			return s.At(t) != nil && (s.At(t).ServiceName == service.Name || strings.Contains(service.Name, "${"))
		})
		if !registered {
			j.violate("not-registered", t, ofAllocs(a), "%s runs, and its service %s is not registered", a.Label(), service.Name)
		}
	}
}
