package rehearse

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	// mhzPerCore replaces a reserved core, since all local hosts share the machine's few cores.
	mhzPerCore = 2500
	// maxDiskMB keeps maxTasks allocations within the disk that local hosts report.
	maxDiskMB = 4000
)

func (j *job) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(j.adapted, note) {
		j.adapted = append(j.adapted, note)
	}
}

// adapt rewrites what a local cluster cannot provide, and fills in j.demands.
func (j *job) adapt() {
	spec := j.local
	if spec.Periodic != nil || spec.ParameterizedJob != nil {
		j.note("the job is launched once, with no schedule or dispatch")
		spec.Periodic, spec.ParameterizedJob = nil, nil
	}
	spec.Stop = nil
	// The layout and the report tell jobs apart by their IDs alone.
	if namespace := namespaceOf(spec); namespace != api.DefaultNamespace {
		spec.Name, spec.ID, spec.Namespace = cmp.Or(spec.Name, spec.ID), new(*spec.ID+"@"+namespace), nil
		j.note("it runs in the default namespace, under this ID")
	}

	shared := &demand{properties: properties{}.clone(), varied: map[string][]string{}}
	spec.Constraints = j.constrain(shared, spec.Constraints, "job")
	j.spread(shared, spec.Spreads)
	for _, group := range spec.TaskGroups {
		j.adaptGroup(group)
		d := shared.clone()
		d.name, d.group = j.id()+"/"+*group.Name, *group.Name
		group.Constraints = j.constrain(d, group.Constraints, "group "+*group.Name)
		for _, task := range group.Tasks {
			task.Constraints = j.constrain(d, task.Constraints, "group "+*group.Name)
		}
		j.spread(d, group.Spreads)
		d.addResources(spec, group)
		j.addVolumes(d, group)
		j.demands = append(j.demands, d)
	}
}

func (j *job) adaptGroup(group *api.TaskGroup) {
	where := "group " + *group.Name
	logsMB := 0
	for _, task := range group.Tasks {
		task.DispatchPayload = nil
		if task.Env["ONCE"] != "" && history.Value(task.Lifecycle).Hook == "" {
			j.note("%s: its batch work never ends, so that each fault finds it under way", where)
			delete(task.Env, "ONCE")
		}
		if resources := task.Resources; resources != nil && history.Value(resources.Cores) > 0 && history.Value(resources.CPU) == 0 {
			j.note("%s: each reserved core is %d MHz instead", where, mhzPerCore)
			resources.CPU, resources.Cores = new(*resources.Cores*mhzPerCore), nil
		}
		if task.Driver == "exec" {
			task.Resources = cmp.Or(task.Resources, &api.Resources{})
			task.Resources.MemoryMB, task.Resources.MemoryMaxMB = new(max(execMemoryMB, history.Value(task.Resources.MemoryMB))), nil
		}
		logs := history.Value(task.LogConfig)
		logsMB = max(logsMB, history.Value(logs.MaxFiles)*history.Value(logs.MaxFileSizeMB))
	}
	// A server refuses a disk that is too small for a task's logs.
	if size := max(maxDiskMB, logsMB+1); history.Value(history.Value(group.EphemeralDisk).SizeMB) > size {
		j.note("%s: the ephemeral disk is cut to %d MB", where, size)
		group.EphemeralDisk.SizeMB = &size
	}
}
