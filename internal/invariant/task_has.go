package invariant

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var taskHasItsShare = Invariant{
	Check: "task-has-its-share",
	Rule:  "Once settled, a task runs as the user, and with the limits, cores, ports, secrets folder, identity, payload, disk and logs, that its allocation's job version gives it.",
	Docs:  "docs/job-specification/task",
	Kinds: []string{
		"wrong-user", "wrong-memory-limit", "wrong-cpu-shares", "wrong-cores", "listens-on-others-port",
		"secrets-on-disk", "wrong-secrets-size", "wrong-payload", "data-left-behind", "logs-unreadable",
		"too-many-log-files", "identity-missing", "identity-exposed",
	},
	needs: hostInspections,
	settled: func(j *judge, t history.Time) {
		owners := map[string][]*history.Alloc{}
		for _, task := range j.inspectedTasks(t) {
			if node := task.alloc.NodeID; j.connectedOrSkip(task.alloc, t) {
				if _, known := owners[node]; !known {
					owners[node] = j.coreOwners(node, t)
				}
				task.judgeUser(j)
				task.judgeLimits(j)
				task.judgePorts(j)
				task.judgeOthersCores(j, owners[node])
				task.judgeFolders(j)
				task.judgeData(j)
				task.judgeIdentity(j)
				task.judgeLogs(j)
			}
		}
	},
}

// inspectedTask is a running task at a settled moment, as its host shows it and as its job version has it.
type inspectedTask struct {
	*history.Inspection
	t       history.Time
	process *history.Life
	alloc   *history.Alloc
	version
	spec *api.Task
}

func (ix *queries) inspectedTasks(t history.Time) (tasks []inspectedTask) {
	if len(ix.Inspections.All) == 0 {
		return nil
	}
	for _, p := range ix.processes.during(t, t) {
		found, a := ix.Inspections.Get(history.TaskKey{AllocID: p.AllocID, Task: p.Task}).At(t), ix.Allocs.Get(p.AllocID).At(t)
		if found == nil || found.PID != p.PID || a == nil || !a.Live() || a.Version == nil || *a.Version != found.Version || a.TaskStates[p.Task].State != history.TaskRunning {
			continue
		}
		if v, known := ix.versionOf(a); known {
			tasks = append(tasks, inspectedTask{found, t, p, a, v, history.TaskOf(v.job, a.TaskGroup, p.Task)})
		}
	}
	return tasks
}

func (task inspectedTask) label() string {
	return "the task " + task.Task + " of " + task.alloc.Label()
}

func (task inspectedTask) violate(j *judge, kind, format string, args ...any) {
	j.violate(kind, task.t, ofAllocs(task.alloc), "%s "+format, append([]any{task.label()}, args...)...)
}

// agentIsRoot goes by the exec driver, which only root has. No other agent can mount, change user or make cgroups.
func (task inspectedTask) agentIsRoot(j *judge) bool {
	return history.Value(j.Nodes.Get(task.alloc.NodeID).At(task.t)).Drivers["exec"].Healthy
}

// ownDriver reports whether Nomad itself confines the task, and not a container engine, which has users of its own.
func (task inspectedTask) ownDriver() bool {
	return task.spec.Driver == "exec" || task.spec.Driver == "raw_exec"
}

// judgeUser lets a task that starts as root become another user.
func (task inspectedTask) judgeUser(j *judge) {
	want := task.spec.User
	switch {
	case !task.ownDriver() || !task.agentIsRoot(j) || want == task.User || want == strconv.Itoa(task.UID):
	case want == "" && task.spec.Driver == "exec" && task.UID == 0:
		task.violate(j, "wrong-user", "runs as root, though its job names no user")
	case want != "" && (task.UID == 0 || want != "root" && task.User != ""):
		task.violate(j, "wrong-user", "runs as %s, where job version %d says %s", task.User, task.Version.Version, want)
	}
}

// judgeLimits asks for a limit only of the exec driver and Docker. Whether raw_exec sets one depends on the release and the cgroups.
func (task inspectedTask) judgeLimits(j *judge) {
	asked, given := history.Value(task.spec.Resources), task.alloc.AllocatedResources.Tasks[task.Task]
	want := int64(history.Value(asked.MemoryMB))
	if given.Memory.MemoryMaxMB != 0 {
		want = int64(history.Value(asked.MemoryMaxMB))
	}
	// The secrets folder is charged on top of the task's memory, and releases differ on whether the limit includes it.
	switch limit := task.MemoryLimitMB; {
	case !task.ownDriver() && (task.spec.Driver != "docker" || task.spec.Config["memory_hard_limit"] != nil) || limit == 0 || limit < 0 && task.spec.Driver == "raw_exec" || want < 0:
	case limit < want-int64(history.Value(asked.SecretsMB)) || limit > want+int64(history.Value(asked.SecretsMB)):
		task.violate(j, "wrong-memory-limit", "has a memory limit of %d MB, where job version %d gives it %d", limit, task.Version.Version, want)
	}
	// On a node with more MHz than a cgroup can have shares, newer releases scale them all down.
	const mostShares = 262144
	scaled := given.CPU.Shares * mostShares / max(mostShares, history.Value(j.Nodes.Get(task.alloc.NodeID).Last()).NodeResources.CPU.Shares)
	if task.spec.Driver == "exec" && task.CPUShares != 0 && task.CPUShares != given.CPU.Shares && task.CPUShares != max(2, scaled) && given.CPU.Shares > 1 {
		task.violate(j, "wrong-cpu-shares", "has %d CPU shares, and was given %d MHz", task.CPUShares, given.CPU.Shares)
	}
	// Up to 1.6, a task with cores of its own may use the shared ones too.
	if own := given.CPU.ReservedCores; task.spec.Driver == "exec" && len(task.Cores) > 0 && slices.ContainsFunc(own, func(core uint16) bool { return !slices.Contains(task.Cores, core) }) {
		task.violate(j, "wrong-cores", "may run on the cores %v, and has reserved %v", task.Cores, own)
	}
}

// judgePorts looks for a port that the task was told of, and that is now a neighbour's. Any other is its own choice.
func (task inspectedTask) judgePorts(j *judge) {
	for _, port := range task.Listens {
		holds := func(a *history.Alloc) bool {
			return slices.ContainsFunc(a.AllocatedResources.Shared.Ports, func(p history.Port) bool { return p.Value == port })
		}
		if !holds(j.Allocs.Get(task.AllocID).First()) || holds(task.alloc) {
			continue
		}
		for _, other := range j.neighbours(task.alloc.NodeID, task.t) {
			if other.Running() && other.Wanted() && holds(other) {
				task.violate(j, "listens-on-others-port", "still listens on port %d, which %s has been given", port, other.Label())
			}
		}
	}
}

// coreOwners returns the running allocations that have reserved cores on a node. With every core reserved, the kernel
// gives the others all of them, and it returns none.
func (ix *queries) coreOwners(nodeID string, t history.Time) []*history.Alloc {
	neighbours := ix.neighbours(nodeID, t)
	if ix.freeCores(ix.Nodes.Get(nodeID).At(t), neighbours) == 0 {
		return nil
	}
	return slices.DeleteFunc(neighbours, func(a *history.Alloc) bool {
		return !a.Running() || !a.Wanted() || len(a.AllocatedResources.Cores()) == 0
	})
}

func (task inspectedTask) judgeOthersCores(j *judge, owners []*history.Alloc) {
	for _, other := range owners {
		if core := other.AllocatedResources.Cores()[0]; other.ID != task.AllocID && task.spec.Driver == "exec" && slices.Contains(task.Cores, core) {
			task.violate(j, "wrong-cores", "may run on core %d, which %s has reserved", core, other.Label())
		}
	}
}

func (task inspectedTask) judgeFolders(j *judge) {
	want := max(1, history.Value(history.Value(task.spec.Resources).SecretsMB))
	switch {
	case task.Secrets == nil:
	case !task.agentIsRoot(j):
		j.unchecked("only an agent that runs as root keeps a task's secrets folder in memory")
	case !task.Secrets.InMemory:
		task.violate(j, "secrets-on-disk", "has no tmpfs mounted on its secrets folder")
	case task.Secrets.SizeMB != want:
		task.violate(j, "wrong-secrets-size", "has a secrets folder of %d MB, where job version %d gives it %d", task.Secrets.SizeMB, task.Version.Version, want)
	}
	if c, dispatched := j.dispatchOf[task.alloc.Job()]; dispatched && task.Payload != nil && c.Digest != "" && (task.Payload.Missing || task.Payload.Digest != c.Digest && task.untouched(*task.Payload)) {
		task.violate(j, "wrong-payload", "does not have the payload that its job was dispatched with")
	}
}

func (task inspectedTask) judgeLogs(j *judge) {
	if task.LogsReadable != nil && !*task.LogsReadable && !j.ranOutOfDisk(task.alloc.NodeName, 0, task.t) {
		task.violate(j, "logs-unreadable", "runs, and its client does not serve its output")
	}
	// An update in place may leave the rotation as it was. A new file is opened before the oldest is deleted.
	began := history.TaskOf(cmp.Or(j.SpecOf(j.Allocs.Get(task.AllocID).First()), task.job), task.alloc.TaskGroup, task.Task)
	most := max(history.Value(history.Value(task.spec.LogConfig).MaxFiles), history.Value(history.Value(history.Value(began).LogConfig).MaxFiles))
	if most > 0 && task.LogFiles > most+1 {
		task.violate(j, "too-many-log-files", "has more files of its output than the %d that job version %d keeps", most, task.Version.Version)
	}
}

func (task inspectedTask) judgeIdentity(j *judge) {
	asked := history.Value(task.spec.Identity)
	if task.Secrets == nil || asked.Filepath != "" || len(task.spec.Identities) > 0 || j.ranOutOfDisk(task.alloc.NodeName, 0, task.t) {
		return
	}
	// A job may hand its task a token of its own under the same names.
	_, declared := task.spec.Env["NOMAD_TOKEN"]
	switch {
	// A reboot empties the secrets folder, which secrets-on-disk is about.
	case asked.File && !task.TokenFile && task.Secrets.InMemory || asked.Env && !task.TokenEnv:
		task.violate(j, "identity-missing", "lacks the workload identity that job version %d gives it", task.Version.Version)
	case len(task.spec.Templates) == 0 && (!asked.File && task.TokenFile || !asked.Env && task.TokenEnv && !declared && task.spec.Driver == "exec"):
		task.violate(j, "identity-exposed", "has a workload identity where job version %d gives it none", task.Version.Version)
	}
}

// untouched reports whether a file was last written before the task first started, and so not by the task.
func (task inspectedTask) untouched(file history.File) bool {
	state := task.alloc.TaskStates[task.Task]
	return state.Restarts == 0 && file.Modified < state.StartedAt.Add(-timerSlack/4).UnixNano()
}

// judgeData follows alloc/data from one allocation to the next. The docs call that best-effort, so any fault excuses it.
func (task inspectedTask) judgeData(j *judge) {
	s, disk := j.Allocs.Get(task.AllocID), history.Value(task.group.EphemeralDisk)
	previous := j.Allocs.Get(task.alloc.PreviousAllocation)
	if previous == nil || task.Secrets == nil || previous.At(task.t) == nil {
		return
	}
	p := previous.Last()
	follows := history.Value(disk.Migrate) && history.Value(disk.Sticky) || history.Value(disk.Sticky) && p.NodeID == task.alloc.NodeID
	before := j.Inspections.Get(history.TaskKey{AllocID: p.ID, Task: task.Task}).At(s.Born())
	// Only the first look counts, since the task may delete what it has found.
	if !follows || before == nil || j.Inspections.Get(task.TaskKey).Ever(0, task.t, func(found *history.Inspection) bool { return found.PID != 0 && found != task.Inspection }) || p.ClientStatus != api.AllocClientStatusComplete ||
		isMigrating(p) && !j.drained(previous, task.t) || len(j.faults.during(previous.Born(), task.t)) > 0 || j.mayHave(history.CollectGarbage, s.Born(), task.t) {
		return
	}
	if missing := count(before.Data, func(name string) bool { return !slices.Contains(task.Data, name) }); missing > 0 {
		task.violate(j, "data-left-behind", "lacks %d of the %d entries that %s had in alloc/data, though its disk is sticky", missing, len(before.Data), p.Label())
	}
}
