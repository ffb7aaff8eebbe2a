package invariant

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var servicesMatch = Invariant{
	Check: "services-match",
	Rule:  "Once settled, Nomad's service catalogue lists the services of the allocations that run on connected nodes, with their ports and tags, and no others.",
	Docs:  "docs/job-specification/service",
	Kinds: []string{"still-registered", "not-registered", "wrong-port", "wrong-tags"},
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
	var registered []*history.Service
	for _, s := range j.ServicesOf(a.ID) {
		if service := s.At(t); service != nil {
			registered = append(registered, service)
		}
	}
	isNamed := func(service *api.Service, name string) bool {
		return service.Name == name || strings.Contains(service.Name, "${")
	}
	for _, service := range declared {
		if service.Provider != "nomad" {
			continue
		}
		named := slices.DeleteFunc(slices.Clone(registered), func(r *history.Service) bool { return !isNamed(service, r.ServiceName) })
		if len(named) == 0 {
			j.violate("not-registered", t, ofAllocs(a), "%s runs, and its service %s is not registered", a.Label(), service.Name)
			return
		} else if j.Inspected {
			j.judgeService(a, service, named, t)
		}
	}
	for _, r := range registered {
		if j.Inspected && !slices.ContainsFunc(history.ServicesOf(v.group), func(service *api.Service) bool { return isNamed(service, r.ServiceName) }) {
			j.violate("still-registered", t, ofAllocs(a), "the service %s is still registered for %s, whose job version %d no longer has it", r.ServiceName, a.Label(), a.Version.Version)
		}
	}
}

// judgeService checks that one of the registrations with a service's name has its port, and one its tags.
func (j *judge) judgeService(a *history.Alloc, service *api.Service, named []*history.Service, t history.Time) {
	for _, port := range a.AllocatedResources.Shared.Ports {
		// A port that is mapped is registered by its inner number in some address modes.
		if port.Label == service.PortLabel && !slices.ContainsFunc(named, func(r *history.Service) bool { return r.Port == port.Value || r.Port == port.To }) {
			j.violate("wrong-port", t, ofAllocs(a), "the service %s of %s is registered with port %d, and has been given %d", service.Name, a.Label(), named[0].Port, port.Value)
		}
	}
	tags := service.Tags
	if a.DeploymentStatus.Canary && len(service.CanaryTags) > 0 {
		tags = service.CanaryTags
	}
	if !slices.ContainsFunc(named, func(r *history.Service) bool {
		return slices.EqualFunc(tags, r.Tags, func(want, has string) bool { return want == has || strings.Contains(want, "${") })
	}) {
		j.violate("wrong-tags", t, ofAllocs(a), "the service %s of %s is not registered with the tags that job version %d gives it", service.Name, a.Label(), a.Version.Version)
	}
}
