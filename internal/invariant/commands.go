package invariant

import (
	"slices"
	"sort"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// command is a command with the time of its answer.
type command struct {
	*history.Command
	answered history.Time
}

// over is when a command can no longer take effect. One whose answer was an error or never came may still be on its way.
func (c command) over() history.Time {
	if c.Acknowledged {
		return c.answered
	}
	return c.answered + grace
}

// commandsDuring returns the commands of a kind that may have taken effect from from to to.
func (ix *queries) commandsDuring(kind history.CommandKind, from, to history.Time) []command {
	return ix.commands[kind].during(from, to)
}

// mayHaveDoneAnything reports whether a command whose meaning we do not know was given from from to to.
func (ix *queries) mayHaveDoneAnything(from, to history.Time) bool {
	return len(ix.commandsDuring(history.UnknownCommand, from, to)) > 0
}

// mayHave reports whether a recorded command of a kind may be the cause of what we saw from from to to.
func (ix *queries) mayHave(kind history.CommandKind, from, to history.Time) bool {
	return len(ix.commandsDuring(kind, from-staleness, to)) > 0 || ix.mayHaveDoneAnything(from-staleness, to)
}

// nextSettled returns the first settled moment after t, by which a command has had all the time that it needs.
func (ix *queries) nextSettled(t history.Time) (history.Time, bool) {
	if i := sort.Search(len(ix.settled), func(i int) bool { return ix.settled[i] > t }); i < len(ix.settled) {
		return ix.settled[i], true
	}
	return 0, false
}

var commandsObeyed = Invariant{
	Check: "commands-obeyed",
	Rule:  "A command that Nomad acknowledges does what it says. A stop, a restart or a signal reaches its task, and no task gets one that nobody asked for.",
	Docs:  "commands",
	Kinds: []string{"not-done", "job-differs", "dispatched-wrongly", "unasked", "check-index-ignored"},
	needs: commands,
	alloc: func(j *judge, s *allocSeries) {
		for _, life := range j.tasksOf(s) {
			j.judgeUnasked(life)
		}
	},
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		since := j.previousSettled(t)
		for _, state := range j.Commands[sort.Search(len(j.Commands), func(i int) bool { return j.Commands[i].At > since }):] {
			if state.At > t {
				break
			}
			if c := (command{state.Value, state.At}); c.Acknowledged && c.Sent > j.ReplacedAt {
				j.judgeCommand(c, t)
			}
		}
	},
}

// judgeCommand checks that a command has had its effect at some time. writes-kept checks that the effect lasts.
func (j *judge) judgeCommand(c command, t history.Time) {
	if c.IfIndex != nil {
		j.judgeCheckAndSet(c, t)
	}
	switch c.Kind {
	case history.RegisterJob:
		j.judgeRegistration(c, t)
		j.judgeFirstEvaluation(c, t)
	case history.RevertJob:
		j.judgeManualRevert(c, t)
	case history.DispatchJob:
		j.judgeDispatch(c, t)
	case history.ForceLaunch:
		if eval := j.Evals.Get(c.EvalID); eval == nil || j.Jobs.Get(eval.First().Job()) == nil {
			j.violate("not-done", t, ofGroup(groupKey{job: c.Job}, nil), "a launch of %s was forced, and no job came of it", c.Job.ID)
		}
	case history.StopAlloc:
		s := j.Allocs.Get(c.ID)
		// The scheduler leaves an allocation alone while it is unknown, and while its deployment is paused or has failed.
		if a := s.At(t); a != nil && a.Live() && !j.hasPendingEval(a.Job(), t) && !s.Ever(c.Sent, t, (*history.Alloc).Unknown) && j.connectedOrSkip(a, t) {
			j.violate("not-done", t, ofAllocs(a), "%s was stopped by a user, and is still %s", a.Label(), a.Status())
		}
	case history.RestartAlloc, history.SignalAlloc:
		j.judgeDelivery(c, t)
	case history.PromoteDeployment, history.FailDeployment:
		d := j.Deployments.Get(c.ID).At(t)
		if d == nil || !d.Active() {
			return
		}
		for group, rollout := range d.TaskGroups {
			named := len(c.Groups) == 0 || slices.Contains(c.Groups, group)
			if c.Kind == history.FailDeployment || named && rollout.AwaitsPromotion() {
				j.violate("not-done", t, ofDeployment(d, "", nil), "%q was acknowledged, and the deployment is still %s", c.Kind, d)
				return
			}
		}
	}
}

// judgeCheckAndSet looks for another write between the one that a command was made for and its own.
func (j *judge) judgeCheckAndSet(c command, t history.Time) {
	between := func(index, own uint64) bool { return *c.IfIndex < index && index < own }
	if written := j.versionWrittenBy(c, t); written != nil && j.Jobs.Get(c.Job).Ever(0, t, func(job *history.Job) bool {
		return job.CreateIndex == written.CreateIndex && between(job.JobModifyIndex, written.JobModifyIndex)
	}) {
		j.violate("check-index-ignored", t, ofGroup(groupKey{job: c.Job}, nil), "version %d of the job %s was taken with the check index %d, which the job no longer had", written.Version, c.Job.ID, *c.IfIndex)
	}
	var overwritten, deleted bool
	for _, other := range j.commandsDuring(history.PutVariable, 0, c.answered+grace) {
		if c.Kind == history.PutVariable && other.Variable == c.Variable {
			overwritten, deleted = overwritten || other.Acknowledged && between(other.ModifyIndex, c.ModifyIndex), deleted || other.Digest == ""
		}
	}
	if overwritten && (*c.IfIndex > 0 || !deleted && !j.mayHaveDoneAnything(0, t)) {
		j.violate("check-index-ignored", t, ofAgent(j.Servers()[0]), "the variable %s was written with the check index %d, which it no longer had", c.Variable.Path, *c.IfIndex)
	}
}

// taskEventOf is the event that a restart or a signal leaves.
var taskEventOf = map[history.CommandKind]string{history.RestartAlloc: api.TaskRestartSignal, history.SignalAlloc: api.TaskSignaling}

func (j *judge) judgeDelivery(c command, t history.Time) {
	s := j.Allocs.Get(c.ID)
	if s == nil || !s.Always(c.Sent-lateBy, t, (*history.Alloc).Wanted) || !j.connected(s.First().NodeID, c.Sent, t) {
		return
	}
	for _, l := range j.wholeTasksOf(s) {
		// Only the host can tell that the task ran when the command came.
		ran := slices.IndexFunc(j.ProcessesOf(c.ID), func(p *history.Life) bool {
			return p.Task == l.spec.Name && p.Since < c.Sent-lateBy && p.GoneBy > c.Sent
		})
		if c.Task != "" && c.Task != l.spec.Name || ran < 0 || l.isPoststop() {
			continue
		}
		p := j.ProcessesOf(c.ID)[ran]
		switch told := l.has(c.Sent, t, taskEventOf[c.Kind]); {
		case !told && p.AliveAt(c.answered) && !l.has(0, t, api.TaskKilling):
			j.violate("not-done", t, l.subject(), "%q was acknowledged, and %s did not get it", c.Kind, l.label())
		case told && c.Kind == history.RestartAlloc && p.AliveAt(t):
			j.violate("not-done", t, l.subject(), "%s was restarted by a user, and still runs as process %d", l.label(), p.PID)
		case told && c.Kind == history.RestartAlloc && !l.has(c.Sent, t, api.TaskRestarting, api.TaskKilling):
			j.violate("not-done", t, l.subject(), "%s was restarted by a user, and did not start again", l.label())
		}
	}
}

func (j *judge) judgeUnasked(l *taskLife) {
	// These restart and signal a task by themselves.
	if len(l.spec.Templates)+len(l.spec.Identities) > 0 || l.spec.Vault != nil || l.spec.Identity != nil && l.spec.Identity.ChangeMode != "" || j.ReplacedAt != 0 {
		return
	}
	for _, e := range l.events {
		for _, kind := range []history.CommandKind{history.RestartAlloc, history.SignalAlloc} {
			if e.Type != taskEventOf[kind] || j.mayHaveDoneAnything(0, e.seen) || kind == history.RestartAlloc && hasCheckRestart(j.GroupOf(l.alloc.Known(e.seen))) {
				continue
			}
			if !slices.ContainsFunc(j.commandsDuring(kind, e.at-staleness, e.seen), func(c command) bool {
				return c.ID == l.alloc.First().ID && (c.Task == "" || c.Task == l.spec.Name)
			}) {
				j.violate("unasked", e.seen, l.subject(), "%s got the event %q, which no command had asked for", l.label(), e.Type)
			}
		}
	}
}
