package invariant

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var taskSeesJob = Invariant{
	Check: "task-sees-job",
	Rule:  "Once settled, a task has the environment and the mounts that its allocation's job version gives it.",
	Kinds: []string{"stale-env", "mount-missing", "mount-writable", "stale-mount"},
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
				j.judgeMounts(p, a, began, v, t)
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
