package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// TaskOf returns a task of a job version, or nil.
func TaskOf(spec *api.Job, group, task string) *api.Task {
	if g := spec.LookupTaskGroup(group); g != nil {
		for _, t := range g.Tasks {
			if t.Name == task {
				return t
			}
		}
	}
	return nil
}

// DeclaredEnv returns the variables that a job version's env and meta blocks
// give a task, before interpolation.
func DeclaredEnv(spec *api.Job, group, task string) map[string]string {
	t := TaskOf(spec, group, task)
	if t == nil {
		return nil
	}
	env := map[string]string{}
	for _, meta := range []map[string]string{spec.Meta, spec.LookupTaskGroup(group).Meta, t.Meta} {
		for key, value := range meta {
			env["NOMAD_META_"+key] = value
		}
	}
	maps.Copy(env, t.Env)
	return env
}

// ServicesOf returns the services of a group and of its tasks.
func ServicesOf(group *api.TaskGroup) []*api.Service {
	services := group.Services
	for _, task := range group.Tasks {
		services = slices.Concat(services, task.Services)
	}
	return services
}

// HasInterpolatedCheck reports whether a group has a Nomad service check with a variable in it.
func HasInterpolatedCheck(group *api.TaskGroup) bool {
	return slices.ContainsFunc(ServicesOf(group), func(service *api.Service) bool {
		return service.Provider == "nomad" && slices.ContainsFunc(service.Checks, func(c api.ServiceCheck) bool {
			return strings.Contains(c.Name+c.Path+c.PortLabel+c.Protocol+c.Method, "${")
		})
	})
}

// Value reads what may be absent, as most fields of a jobspec may.
func Value[T any](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}

// Disconnect is a group's policy for a client that is out of touch, whichever
// release's fields it is written in.
type Disconnect struct {
	LostAfter, StopAfter time.Duration
	Replace              bool
	Reconcile            api.ReconcileOption
}

// DisconnectOf reads a group's policy.
//
//nolint:staticcheck // releases before 1.8 have only the deprecated fields
func DisconnectOf(group *api.TaskGroup) Disconnect {
	block := Value(group.Disconnect)
	return Disconnect{
		LostAfter: cmp.Or(Value(block.LostAfter), Value(group.MaxClientDisconnect)),
		StopAfter: cmp.Or(Value(block.StopOnClientAfter), Value(group.StopAfterClientDisconnect)),
		Replace:   (block.Replace == nil || *block.Replace) && !Value(group.PreventRescheduleOnLost),
		Reconcile: Value(block.Reconcile),
	}
}

// IsBridged reports whether a group has a bridge network.
func IsBridged(group *api.TaskGroup) bool {
	return slices.ContainsFunc(Value(group).Networks, func(n *api.NetworkResource) bool { return n.Mode == "bridge" })
}

// UsesDocker reports whether any task of a group does.
func UsesDocker(group *api.TaskGroup) bool {
	return slices.ContainsFunc(Value(group).Tasks, func(task *api.Task) bool { return task.Driver == "docker" })
}
