package invariant

import (
	"cmp"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var taskSeesJob = Invariant{
	Check: "task-sees-job",
	Rule:  "Once settled, a task has the config, the environment and the mounts that its allocation's job version gives it.",
	Docs:  "docs/reference/runtime-environment-settings",
	Kinds: []string{"stale-env", "env-missing", "wrong-env", "mount-missing", "mount-writable", "stale-mount", "stale-config"},
	settled: func(j *judge, t history.Time) {
		if !j.Witnessed {
			j.unchecked(noHosts)
			return
		}
		for _, p := range j.processes.during(t, t) {
			s := j.Allocs.Get(p.AllocID)
			a := s.At(t)
			if a == nil || !a.Live() || !j.connectedOrSkip(a, t) {
				continue
			}
			v, ok := j.specOf(a)
			if !ok {
				continue
			}
			// A task can have stale values only from the version that its allocation started with.
			began, ok := j.versionOf(s.First())
			if !ok {
				began = v
			}
			if task := history.TaskOf(v.job, a.TaskGroup, p.Task); task != nil {
				j.judgeEnv(p, a, began, v, t)
				j.judgeGivenEnv(p, a, v, t)
				j.judgeMounts(p, a, began, v, t)
				if was := history.TaskOf(began.job, a.TaskGroup, p.Task); was != nil && was != task && (was.Driver != task.Driver || !reflect.DeepEqual(was.Config, task.Config)) {
					j.violate("stale-config", t, ofAllocs(a), "the task %s of %s runs on with the driver's config of an earlier job version, which version %d changes", p.Task, a.Label(), a.Version.Version)
				}
			}
		}
	},
}

// judgeEnv blames Nomad only for a value of the earlier version, since a task and its templates can set others.
func (j *judge) judgeEnv(p *history.Life, a *history.Alloc, began, v version, t history.Time) {
	if began == v {
		return
	}
	old, want := history.DeclaredEnv(began.job, a.TaskGroup, p.Task), history.DeclaredEnv(v.job, a.TaskGroup, p.Task)
	for _, name := range append(slices.Sorted(maps.Keys(old)), slices.Sorted(maps.Keys(want))...) {
		if seen := p.Env[name]; seen == old[name] && seen != want[name] && !strings.Contains(want[name], "${") {
			j.violate("stale-env", t, ofAllocs(a), "the task %s of %s sees %s=%q, where job version %d says %q", p.Task, a.Label(), name, seen, a.Version.Version, want[name])
		}
	}
}

// shellName matches the variables that a shell passes on.
var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// judgeGivenEnv checks that a task has each declared variable, and the values that only Nomad has reason to set.
func (j *judge) judgeGivenEnv(p *history.Life, a *history.Alloc, v version, t history.Time) {
	task := history.TaskOf(v.job, a.TaskGroup, p.Task)
	if len(p.RuntimeEnv) == 0 || slices.ContainsFunc(task.Templates, func(t *api.Template) bool { return history.Value(t.Envvars) }) {
		return // it was stored without them, or a template can set any
	}
	declared := history.DeclaredEnv(v.job, a.TaskGroup, p.Task)
	want := runtimeEnv(a, v, task)
	for name, value := range declared {
		if _, has := p.Env[name]; !has && shellName.MatchString(name) && value != "" {
			j.violate("env-missing", t, ofAllocs(a), "the task %s of %s lacks the variable %s, which job version %d gives it", p.Task, a.Label(), name, a.Version.Version)
		}
		// Each meta key is also set in upper case, where another key can override it.
		if _, has := p.Env[name]; has && strings.HasPrefix(name, "NOMAD_META_") && name != strings.ToUpper(name) && !strings.Contains(value, "${") {
			want[name] = value
		} else {
			delete(want, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if seen := cmp.Or(p.RuntimeEnv[name], p.Env[name]); seen != want[name] && shellName.MatchString(name) {
			j.violate("wrong-env", t, ofAllocs(a), "the task %s of %s sees %s=%q, and should see %q", p.Task, a.Label(), name, seen, want[name])
		}
	}
}

// runtimeEnv returns the variables that tell a task what it is and has.
func runtimeEnv(a *history.Alloc, v version, task *api.Task) map[string]string {
	env := map[string]string{
		"NOMAD_ALLOC_NAME": a.Name, "NOMAD_ALLOC_INDEX": strconv.Itoa(indexOf(a)), "NOMAD_GROUP_NAME": a.TaskGroup, "NOMAD_JOB_ID": a.JobID,
		"NOMAD_NAMESPACE": a.Namespace, "NOMAD_JOB_PARENT_ID": history.Value(v.job.ParentID),
	}
	if r := history.Value(task.Resources); history.Value(r.SecretsMB) == 0 {
		env["NOMAD_MEMORY_LIMIT"] = strconv.Itoa(history.Value(r.MemoryMB))
	}
	if given := a.AllocatedResources.Tasks[task.Name].CPU; len(given.ReservedCores) == 0 {
		env["NOMAD_CPU_LIMIT"] = strconv.FormatInt(given.Shares, 10)
	}
	for _, port := range a.AllocatedResources.Shared.Ports {
		env["NOMAD_HOST_PORT_"+port.Label], env["NOMAD_PORT_"+port.Label] = strconv.Itoa(port.Value), strconv.Itoa(cmp.Or(max(0, port.To), port.Value))
	}
	return env
}

func (j *judge) judgeMounts(p *history.Life, a *history.Alloc, began, v version, t history.Time) {
	want := mountsOf(v, p.Task)
	if !p.Isolated {
		if len(want) > 0 {
			j.unchecked("the mounts of the task %s of %s were not seen", p.Task, a.JobID)
		}
		return
	}
	seen := map[string]bool{}
	for _, mount := range p.Mounts {
		seen[mount.Path] = mount.ReadOnly
	}
	for _, at := range slices.Sorted(maps.Keys(want)) {
		if readOnly, mounted := seen[at]; !mounted {
			j.violate("mount-missing", t, ofAllocs(a), "the task %s of %s has nothing mounted at %s, where job version %d mounts a volume", p.Task, a.Label(), at, a.Version.Version)
		} else if want[at] && !readOnly {
			j.violate("mount-writable", t, ofAllocs(a), "the task %s of %s can write to %s, which job version %d mounts read-only", p.Task, a.Label(), at, a.Version.Version)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(mountsOf(began, p.Task))) {
		_, mounted := seen[at]
		if _, wanted := want[at]; mounted && !wanted {
			j.violate("stale-mount", t, ofAllocs(a), "the task %s of %s still has a volume at %s, where job version %d has none", p.Task, a.Label(), at, a.Version.Version)
		}
	}
}

// mountsOf maps each path at which a task mounts a volume to whether the mount is read-only.
func mountsOf(v version, task string) map[string]bool {
	mounts := map[string]bool{}
	for _, mount := range history.Value(history.TaskOf(v.job, *v.group.Name, task)).VolumeMounts {
		if at := history.Value(mount.Destination); !strings.Contains(at, "${") {
			request := v.group.Volumes[history.Value(mount.Volume)]
			mounts[path.Join("/", at)] = history.Value(mount.ReadOnly) || history.Value(request).ReadOnly
		}
	}
	return mounts
}
