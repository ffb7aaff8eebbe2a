package history

import (
	"maps"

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
