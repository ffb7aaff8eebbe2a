package remote

import (
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Runtime is a way to run our task.
type Runtime struct {
	Driver string
	// Busybox is false where the task has to make do with /bin/sh, which cannot serve HTTP.
	Busybox bool
}

const (
	rawExec = "raw_exec"
	exec    = "exec"
	docker  = "docker"
)

const image = "busybox:1.37"

// preferred has the cheapest first. Docker is last, since it leaves an image behind for a while.
var preferred = []Runtime{{rawExec, true}, {exec, true}, {rawExec, false}, {exec, false}, {docker, true}}

func (m *member) offers(r Runtime) bool {
	driver := m.node.Drivers[r.Driver]
	return driver.Detected && driver.Healthy
}

// execOverhead is for older releases, which copy their own binary into an exec task's memory as it starts.
const execOverhead = 192

// adapt has a task of ours, written for busybox, run in another way.
func (r Runtime) adapt(task *api.Task, group *api.TaskGroup) {
	if r.Driver == exec && task.Driver != exec && task.Resources != nil && task.Resources.MemoryMB != nil && !cluster.IsLarge(*task.Resources.MemoryMB) {
		*task.Resources.MemoryMB += execOverhead
	}
	task.Driver = r.Driver
	if r.Driver == docker {
		runtimes.InContainer(task, group, image)
	}
	args, _ := task.Config["args"].([]any)
	if r.Busybox || len(args) == 0 || args[0] != "sh" {
		return
	}
	task.Config["command"], task.Config["args"] = "/bin/sh", args[1:]
	for i, arg := range args {
		args[i] = strings.ReplaceAll(fmt.Sprint(arg), sandbox.Busybox+" ", "")
	}
	delete(task.Env, "LISTEN")
}
