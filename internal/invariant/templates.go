package invariant

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var templatesFollowed = Invariant{
	Check: "templates-followed",
	Rule:  "Once settled, a task's templates are rendered from its job version and today's variables, with their owner and mode, and each change is followed by its change_mode and by nothing else.",
	Docs:  "docs/job-specification/template",
	Kinds: []string{"file-missing", "stale-content", "wrong-content", "wrong-owner-or-mode", "change-ignored", "needless-change", "stale-variables"},
	needs: hostInspections,
	settled: func(j *judge, t history.Time) {
		for _, task := range j.inspectedTasks(t) {
			if len(task.Templates) > 0 && j.connectedOrSkip(task.alloc, t) && !j.ranOutOfDisk(task.alloc.NodeName, 0, t) {
				for i, file := range task.Templates {
					task.judgeFile(j, task.spec.Templates[i], file)
					task.judgeVariables(j, i)
				}
				task.judgeNeedlessChange(j)
			}
		}
	},
	due: deadlines.dueTemplates,
}

func (task inspectedTask) judgeFile(j *judge, spec *api.Template, file history.File) {
	path := history.Value(spec.DestPath)
	perms, err := strconv.ParseUint(history.Value(spec.Perms), 8, 32)
	owned := func(want *int, has int) bool { return history.Value(want) <= 0 || *want == has || !task.agentIsRoot(j) }
	switch {
	case file.Missing:
		task.violate(j, "file-missing", "has no file %s, which job version %d has a template for", path, task.Version.Version)
	case file.Digest == "":
		j.unchecked("where the task %s of %s has its template %s is not known", task.Task, task.alloc.JobID, path)
	// A task may make its own script executable.
	case err == nil && uint32(perms)&0o666 != file.Perms&0o666 || !owned(spec.Uid, file.UID) || !owned(spec.Gid, file.GID):
		task.violate(j, "wrong-owner-or-mode", "has %s with mode %o and owner %d:%d, which is not what job version %d says", path, file.Perms, file.UID, file.GID, task.Version.Version)
	case file.Rendered == "":
		j.unchecked("only Nomad can render the template %s of %s", path, task.alloc.JobID)
	}
}

// judgeVariables expects a task that was restarted after a template changed to have that template's new variables.
// It blames Nomad only for the values of an earlier rendering, since a task can set others itself.
func (task inspectedTask) judgeVariables(j *judge, i int) {
	spec, file, life := task.spec.Templates[i], task.Templates[i], j.taskOf(j.Allocs.Get(task.AllocID), task.Task)
	if file.Has != file.Sets && history.Value(spec.ChangeMode) == "restart" && life != nil &&
		slices.ContainsFunc(life.events, func(e event) bool {
			return e.is(api.TaskRestarting) && e.Time > file.Modified && e.seen < task.process.Since+lateBy
		}) &&
		j.Inspections.Get(task.TaskKey).Ever(0, task.t, func(found *history.Inspection) bool { return fileAt(found, i).Sets == file.Has }) {
		task.violate(j, "stale-variables", "was restarted with the variables that %s had before it changed", history.Value(spec.DestPath))
	}
}

// defaultTemplateWait is how long a client lets a template's inputs come to rest.
const defaultTemplateWait = 5 * time.Second

// dueTemplates expects each file to become what its template gives, and then its change_mode to follow.
func (ix deadlines) dueTemplates(t history.Time) (due []Pending) {
	for _, task := range ix.inspectedTasks(t) {
		if len(task.Templates) == 0 || ix.Rewound(task.AllocID) || !ix.connected(task.alloc.NodeID, t, t) || ix.ranOutOfDisk(task.alloc.NodeName, 0, t) {
			continue
		}
		for i, spec := range task.spec.Templates {
			if p := cmp.Or(ix.dueRender(task, i, spec).orNil(), ix.dueChangeMode(task, i, spec).orNil()); p != nil {
				p.What, p.subject = task.label()+" "+p.What, ofAllocs(task.alloc)
				due = append(due, *p)
			}
		}
	}
	return due
}

func (p Pending) orNil() *Pending {
	if p.What == "" {
		return nil
	}
	return &p
}

// fileAt returns a task's i-th template in an inspection, which may be of a version with fewer.
func fileAt(found *history.Inspection, i int) history.File {
	if found == nil || i >= len(found.Templates) {
		return history.File{}
	}
	return found.Templates[i]
}

func (ix deadlines) dueRender(task inspectedTask, i int, spec *api.Template) Pending {
	file, s := task.Templates[i], ix.Inspections.Get(task.TaskKey)
	if file.Digest == "" || file.Rendered == "" || file.Digest == file.Rendered || history.Value(spec.Once) {
		return Pending{}
	}
	wait := cmp.Or(history.Value(history.Value(spec.Wait).Min), history.Value(ix.Settings.Get(task.alloc.NodeName).At(task.t)).TemplateWait, defaultTemplateWait)
	if wait > horizon {
		return Pending{}
	}
	since := max(s.Since(task.t, func(found *history.Inspection) bool { return fileAt(found, i).Rendered == file.Rendered }), ix.connectedSince(task.alloc.NodeID, task.t))
	p := Pending{What: "to have its template " + history.Value(spec.DestPath) + " rendered again", By: since + wait + grace, silent: true, kind: "stale-content"}
	switch {
	// A watch on a server that has gone away is retried with a back-off of up to a minute, or hangs for longer.
	case slices.ContainsFunc(ix.faults.during(ix.Allocs.Get(task.AllocID).Born(), task.t), func(f *history.FaultSpan) bool {
		return ix.Affects(f, task.alloc.NodeName) && (!f.AgentDown || f.Host != task.alloc.NodeName)
	}):
	case s.Ever(0, task.t, func(found *history.Inspection) bool { return fileAt(found, i).Rendered == file.Digest }):
		p.owed = true
	default:
		// The task may have written to the file itself.
		p.owed, p.kind = task.untouched(file), "wrong-content"
	}
	return p
}

// changeEvents has the events that show each change_mode at work. A restart for another template does for all.
var changeEvents = map[string][]string{
	"restart": {api.TaskRestartSignal},
	"signal":  {api.TaskSignaling, api.TaskRestartSignal},
	"script":  {history.TaskHookMessage, history.TaskHookFailed, api.TaskRestartSignal},
}

func (ix deadlines) dueChangeMode(task inspectedTask, i int, spec *api.Template) Pending {
	file, s, mode := task.Templates[i], ix.Inspections.Get(task.TaskKey), history.Value(spec.ChangeMode)
	changed := s.Since(task.t, func(found *history.Inspection) bool { return fileAt(found, i).Digest == file.Digest })
	before := s.At(changed - 1)
	life := ix.taskOf(ix.Allocs.Get(task.AllocID), task.Task)
	// A new process has read the new file.
	if before == nil || before.PID != task.PID || fileAt(before, i).Digest == "" || file.Digest != file.Rendered || changeEvents[mode] == nil ||
		life == nil || !life.whole || history.Value(spec.Splay) > horizon {
		return Pending{}
	}
	wait := history.Value(spec.Splay) + history.Value(history.Value(spec.ChangeScript).Timeout)
	p := Pending{
		What: "to have the change to " + history.Value(spec.DestPath) + " followed by its change_mode, " + mode, kind: "change-ignored", owed: true,
		By: max(changed, ix.connectedSince(task.alloc.NodeID, task.t)) + wait + grace,
	}
	if mode == "restart" {
		p.By += min(history.Value(task.spec.KillTimeout), maxKillTimeout) + min(task.spec.ShutdownDelay, horizon)
		p.owed = task.spec.ShutdownDelay < horizon
	} else if slices.ContainsFunc(life.events, func(e event) bool { return e.is(changeEvents[mode]...) && e.Time >= file.Modified && e.seen <= task.t }) {
		return Pending{}
	}
	// An agent that stops between the two forgets what it had left to do.
	written := history.Time(file.Modified) + ix.clockOffset(task.alloc.NodeID)
	if slices.ContainsFunc(ix.faults.during(written, written+wait+clockSlack), func(f *history.FaultSpan) bool {
		return f.Host == task.alloc.NodeName && f.AgentDown && f.From > written-clockSlack
	}) {
		return Pending{}
	}
	return p
}

// judgeNeedlessChange looks for a restart or a signal since the last settled moment that nothing explains.
func (task inspectedTask) judgeNeedlessChange(j *judge) {
	since := j.previousSettled(task.t)
	before := j.Inspections.Get(task.TaskKey).At(since)
	life := j.taskOf(j.Allocs.Get(task.AllocID), task.Task)
	if before == nil || before.PID == 0 || life == nil || !j.HasCommands || len(before.Templates) != len(task.Templates) || task.spec.Vault != nil || len(task.spec.Identities) > 0 ||
		hasCheckRestart(task.group) || !j.connected(task.alloc.NodeID, since, since) {
		return
	}
	for kind, mode := range map[history.CommandKind]string{history.RestartAlloc: "restart", history.SignalAlloc: "signal"} {
		explained := j.mayHave(kind, since, task.t)
		for i, file := range task.Templates {
			// A value that has changed and changed back leaves only a new time on the file.
			same := file.Modified == before.Templates[i].Modified && file.Rendered != "" && before.Templates[i].Digest == before.Templates[i].Rendered
			explained = explained || history.Value(task.spec.Templates[i].ChangeMode) == mode && !same
		}
		if !explained && life.has(since+clockSlack, task.t, taskEventOf[kind]) {
			task.violate(j, "needless-change", "got the event %q, though no template with the change_mode %s had changed", taskEventOf[kind], mode)
		}
	}
}
