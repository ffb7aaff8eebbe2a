package compare

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// taskAspects are what clients report of tasks, and what the hosts show of them.
var taskAspects = []aspect{
	{name: "task states", runs: true, detail: true, ofAlloc: func(in interval, s *allocSeries) {
		for name, task := range s.At(in.to).TaskStates {
			in.in(name).add("%s", with(task.State, when(task.Failed, "failed")))
			in.in(name).addTimes(task.Restarts-history.Value(s.At(in.from)).TaskStates[name].Restarts, "restarted")
		}
	}},
	{name: "task events", ofAlloc: taskEvents},
	{name: processes, runs: true, needs: witnessed, ofAlloc: eachProcess(func(in interval, _ *history.Alloc, p *history.Life) {
		in.add("%s", wording.Either(in.holds(p.Since), "new", "kept"))
	})},
	{name: "task mounts", detail: true, needs: witnessed, ofAlloc: eachProcess(func(in interval, _ *history.Alloc, p *history.Life) {
		for _, mount := range p.Mounts {
			// What a driver hides under these depends on the kernel.
			if !strings.HasPrefix(mount.Path, "/proc/") && !strings.HasPrefix(mount.Path, "/sys/") {
				in.add("%s", with(mount.Path, when(mount.ReadOnly, "read-only")))
			}
		}
	})},
	{name: "task environment", detail: true, needs: hostsInspected, ofAlloc: eachProcess(environment)},
	{name: "task limits", detail: true, needs: hostsInspected, ofAlloc: eachInspection(func(in interval, a *history.Alloc, now, _ history.Inspection) {
		in.add("user %d", now.UID)
		in.add("memory limit of %d MB", now.MemoryLimitMB)
		if len(a.AllocatedResources.Cores()) == 0 {
			in.add("%d CPU shares", now.CPUShares)
		}
		in.addTimes(len(now.Listens), "listens on a port")
	})},
	{name: "task files", detail: true, needs: hostsInspected, ofAlloc: eachInspection(files)},
}

// taskEvents counts those that are new in the interval. An allocation keeps only its last ten, so it reads every state.
func taskEvents(in interval, s *allocSeries) {
	type event struct {
		task, kind string
		time       int64
	}
	seen := map[event]bool{}
	for _, state := range s.Between(0, in.to) {
		for name, task := range history.Value(state.Value).TaskStates {
			for i, e := range task.Events {
				if key := (event{name, e.Type, e.Time}); !seen[key] {
					if seen[key] = true; in.holds(state.At) && !in.isRace(s.At(in.to), e, task.Events[:i]) {
						in.in(name).add("%s: %s", e.Type, generalise(e.DisplayMessage))
					}
				}
			}
		}
	}
}

// isRace reports whether it is chance that a task has an event after some others. a is its allocation at the end of the interval.
func (in interval) isRace(a *history.Alloc, e history.TaskEvent, earlier []history.TaskEvent) bool {
	// An agent that starts and finds an allocation stopped may kill its tasks before it has restored them, or after.
	stoppedAtStart := !a.Wanted() && in.holds(in.LastStart(a.NodeName, in.to)) && in.from > 0
	switch e.Type {
	case api.TaskKilling, api.TaskKilled, history.TaskMainDead:
		return stoppedAtStart
	case api.TaskTerminated:
		// The client may not learn how a task that it kills has ended. kill-paced judges that.
		return stoppedAtStart || slices.ContainsFunc(earlier[max(0, len(earlier)-2):], func(before history.TaskEvent) bool {
			return before.Type == api.TaskKilling || before.Type == api.TaskRestartSignal
		})
	case api.TaskClientReconnected:
		// The stop may reach the client first.
		return !a.Wanted()
	case history.TaskAllocUnhealthy:
		// The allocation may end before its health is decided.
		return a.Failed()
	}
	return false
}

// eachProcess looks at the processes that are alive at the end of the interval. A brief one may never have been seen.
func eachProcess(look func(interval, *history.Alloc, *history.Life)) func(interval, *allocSeries) {
	return func(in interval, s *allocSeries) {
		for _, p := range in.ProcessesOf(s.First().ID) {
			if p.Since <= in.to && in.to < p.GoneBy {
				look(in.in(p.Task), s.At(in.to), p)
			}
		}
	}
}

// eachInspection gives what a running task's host shows, and what it showed when the interval began.
func eachInspection(look func(in interval, a *history.Alloc, now, before history.Inspection)) func(interval, *allocSeries) {
	return eachProcess(func(in interval, a *history.Alloc, p *history.Life) {
		s := in.Inspections.Get(history.TaskKey{AllocID: a.ID, Task: p.Task})
		if now := s.At(in.to); now != nil && now.PID == p.PID && a.Live() {
			look(in, a, *now, history.Value(s.At(in.from)))
		}
	})
}

// environment gives each value in terms of the allocation, where the allocation's own is arbitrary.
func environment(in interval, a *history.Alloc, p *history.Life) {
	if !in.holds(p.Since) {
		return
	}
	meanings := map[string]string{a.Name: "its allocation's name", a.NodeName: "its node's name", a.TaskGroup: "its group's name", p.Task: "its name"}
	for _, port := range a.AllocatedResources.Shared.Ports {
		meanings[strconv.Itoa(port.Value)] = "its port " + port.Label
		meanings[port.HostIP] = "its address"
		meanings[fmt.Sprint(port.HostIP, ":", port.Value)] = "its address with the port " + port.Label
	}
	for _, name := range p.EnvNames {
		in.add("%s is set", name)
	}
	for _, variables := range []map[string]string{p.Env, p.RuntimeEnv} {
		for name, value := range variables {
			switch {
			case name == "NOMAD_ALLOC_INDEX" && strings.HasSuffix(a.Name, "["+value+"]"):
				value = "its index"
			case len(a.AllocatedResources.Cores()) > 0 && strings.HasPrefix(name, "NOMAD_CPU_"):
				continue // these are the machine's
			case name == "NOMAD_DC" && value == history.Value(in.Nodes.Get(a.NodeID).Known(in.to)).Datacenter:
				value = "its node's datacenter"
			case meanings[value] != "" && value != in.id:
				value = meanings[value]
			}
			in.add("%s = %s", name, generalise(strings.ReplaceAll(value, in.id, "JOB")))
		}
	}
}

// files cannot compare contents between runs, since each run has its own key for digests.
func files(in interval, _ *history.Alloc, now, before history.Inspection) {
	describe := func(file history.File) string {
		if file.Missing {
			return "missing"
		}
		return with(fmt.Sprintf("mode %o, owner %d:%d", file.Perms, file.UID, file.GID),
			when(file.Rendered != "" && file.Rendered != file.Digest, "out of date"), when(file.Has != file.Sets, "not in the environment"))
	}
	for i, file := range now.Templates {
		in.add("template %s", with(describe(file), when(i < len(before.Templates) && before.Templates[i].Digest != "" && before.Templates[i].Digest != file.Digest, "changed")))
	}
	if now.Payload != nil {
		in.add("payload %s", describe(*now.Payload))
	}
	if folder := history.Value(now.Secrets); folder.InMemory {
		in.add("secrets in %d MB of memory", folder.SizeMB)
	}
	in.addTimes(len(now.Data), "entry in alloc/data")
	in.addTimes(now.LocalFiles, "entry in local")
	in.addTimes(now.LogFiles, "log file")
	if now.TokenFile {
		in.add("token")
	}
}
