package invariant

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// This file has the part of commands-obeyed that is about the commands that write a job.

// versionWrittenBy returns the job version that the answer to a command names.
func (ix *queries) versionWrittenBy(c command, t history.Time) *history.Job {
	for _, state := range ix.Jobs.Get(c.Job).Between(c.Sent, t) {
		if job := state.Value; job != nil && job.JobModifyIndex == c.JobModifyIndex {
			return job
		}
	}
	return nil
}

func (j *judge) judgeRegistration(c command, t history.Time) {
	subject := ofGroup(groupKey{job: c.Job}, nil)
	written := j.versionWrittenBy(c, t)
	if written == nil {
		// A job that is registered unchanged keeps its version, and some releases answer with another index.
		written = j.Jobs.Get(c.Job).At(c.answered + lateBy)
		if len(j.Jobs.Get(c.Job).Between(c.Sent, c.answered+lateBy)) > 1 {
			return
		}
	}
	if written == nil {
		j.violate("not-done", t, subject, "the job %s was registered, and the servers never had it", c.Job.ID)
	} else if field := c.difference(written.Spec, true); field != "" {
		j.violate("job-differs", t, subject, "version %d of the job %s differs from what was registered in %s", written.Version, c.Job.ID, field)
	}
}

// judgeFirstEvaluation checks that a new job does not wait for anything, such as the delays of a purged job of the same ID.
func (j *judge) judgeFirstEvaluation(c command, t history.Time) {
	eval, written := j.Evals.Get(c.EvalID), j.versionWrittenBy(c, t)
	if eval == nil || written == nil || written.CreateIndex != written.JobModifyIndex || j.Jobs.Get(c.Job).At(c.Sent) != nil || written.Stop {
		return
	}
	done, complete := eval.When(func(e *history.Eval) bool { return e.Status == api.EvalStatusComplete })
	if !complete || done > t || !j.Jobs.Get(c.Job).Always(eval.Born(), done, func(job *history.Job) bool { return job.JobVersion == written.JobVersion }) {
		return
	}
	for _, group := range written.Spec.TaskGroups {
		v := version{written.Spec, group}
		if !v.perNode() && v.count() > 0 && eval.At(done).FailedTGAllocs[*group.Name] == nil && j.counts().unfinished[v.key()].during(c.Sent, done) == 0 {
			j.violate("not-done", done, ofGroup(v.key(), nil), "the first evaluation of the new job %s neither placed the group %s nor failed to", c.Job.ID, *group.Name)
		}
	}
}

// difference names a field in which a stored job is not what a registration asked for, or is empty. It compares the
// fields that every release has, and that the servers fill in at most when they are not set.
func (c command) difference(kept *api.Job, withCounts bool) (field string) {
	sent := history.Value(c.Spec)
	differ := func(name string, sent, kept any) {
		if field == "" && !holdsAll(reflect.ValueOf(sent), reflect.ValueOf(kept)) {
			field = name
		}
	}
	equal := func(name string, same bool) { differ(name, true, same) }
	differ("type", sent.Type, kept.Type)
	differ("priority", max(0, history.Value(sent.Priority)), history.Value(kept.Priority))
	differ("constraint", sent.Constraints, kept.Constraints)
	equal("datacenters", len(sent.Datacenters) == 0 || slices.Equal(sent.Datacenters, kept.Datacenters))
	equal("meta", maps.Equal(sent.Meta, kept.Meta))
	equal("stop", history.Value(sent.Stop) == history.Value(kept.Stop))
	equal("the number of groups", len(sent.TaskGroups) == len(kept.TaskGroups))
	for _, group := range sent.TaskGroups {
		name := fmt.Sprintf("group[%s]", history.Value(group.Name))
		stored := kept.LookupTaskGroup(history.Value(group.Name))
		if equal(name, stored != nil); stored == nil {
			break
		}
		if withCounts && !c.KeepsCounts {
			differ(name+".count", group.Count, stored.Count)
		}
		differ(name+".constraint", group.Constraints, stored.Constraints)
		differ(name+".affinity", group.Affinities, stored.Affinities)
		differ(name+".spread", group.Spreads, stored.Spreads)
		differ(name+".shutdown_delay", group.ShutdownDelay, stored.ShutdownDelay)
		differ(name+".ephemeral_disk.size", history.Value(group.EphemeralDisk).SizeMB, history.Value(stored.EphemeralDisk).SizeMB)
		differ(name+".restart.attempts", history.Value(group.RestartPolicy).Attempts, history.Value(stored.RestartPolicy).Attempts)
		if history.Value(kept.Type) == api.JobTypeService {
			differ(name+".update", group.Update, stored.Update)
			differ(name+".migrate", group.Migrate, stored.Migrate)
			differ(name+".reschedule", group.ReschedulePolicy, stored.ReschedulePolicy)
		}
		equal(name+".meta", maps.Equal(group.Meta, stored.Meta))
		for _, task := range group.Tasks {
			name, storedTask := name+".task["+task.Name+"]", history.TaskOf(kept, *stored.Name, task.Name)
			if equal(name, storedTask != nil); storedTask == nil {
				break
			}
			equal(name+".env", maps.Equal(task.Env, storedTask.Env))
			equal(name+".meta", maps.Equal(task.Meta, storedTask.Meta))
			equal(name+".template", slices.EqualFunc(task.Templates, storedTask.Templates, func(a, b *api.Template) bool {
				return history.Value(a.EmbeddedTmpl) == history.Value(b.EmbeddedTmpl) && holdsAll(reflect.ValueOf(a.ChangeMode), reflect.ValueOf(b.ChangeMode))
			}))
			equal(name, task.Driver == storedTask.Driver && task.User == storedTask.User && task.Leader == storedTask.Leader && task.ShutdownDelay == storedTask.ShutdownDelay)
			differ(name+".lifecycle", task.Lifecycle, storedTask.Lifecycle)
			differ(name+".kill_timeout", task.KillTimeout, storedTask.KillTimeout)
			differ(name+".restart.attempts", history.Value(task.RestartPolicy).Attempts, history.Value(storedTask.RestartPolicy).Attempts)
			if r := task.Resources; r != nil && !c.KeepsResources {
				differ(name+".resources.memory", r.MemoryMB, history.Value(storedTask.Resources).MemoryMB)
				differ(name+".resources.cores", r.Cores, history.Value(storedTask.Resources).Cores)
			}
		}
	}
	return field
}

// holdsAll reports whether kept has each value that is set in sent. A list may have more at its end.
func holdsAll(sent, kept reflect.Value) bool {
	switch {
	case sent.IsZero():
		return true
	case sent.Kind() == reflect.Pointer && sent.Elem().Kind() != reflect.Struct:
		return kept.IsNil() && sent.Elem().IsZero() || !kept.IsNil() && sent.Elem().Equal(kept.Elem())
	case sent.Kind() == reflect.Pointer:
		return kept.IsNil() && sent.Elem().IsZero() || !kept.IsNil() && holdsAll(sent.Elem(), kept.Elem())
	case sent.Kind() == reflect.Slice:
		for i := range sent.Len() {
			if i >= kept.Len() || !holdsAll(sent.Index(i), kept.Index(i)) {
				return false
			}
		}
		return true
	case sent.Kind() == reflect.Struct:
		for i := range sent.NumField() {
			if !holdsAll(sent.Field(i), kept.Field(i)) {
				return false
			}
		}
		return true
	}
	return sent.Equal(kept)
}

func (j *judge) judgeManualRevert(c command, t history.Time) {
	written := j.versionWrittenBy(c, t)
	if written == nil {
		return
	}
	if target := j.Spec(c.Job, history.JobVersion{CreateIndex: written.CreateIndex, Version: c.Version}); target != nil && !sameGroups(target, written.Spec) {
		j.violate("job-differs", t, ofGroup(groupKey{job: c.Job}, nil), "the job %s was reverted to version %d, and its version %d differs from that", c.Job.ID, c.Version, written.Version)
	}
}

func (j *judge) judgeDispatch(c command, t history.Time) {
	subject := ofGroup(groupKey{job: c.Job}, nil)
	wrong := func(format string, args ...any) {
		j.violate("dispatched-wrongly", t, subject, "a dispatch of %s %s", c.Job.ID, fmt.Sprintf(format, args...))
	}
	child := j.Jobs.Get(history.JobKey{Namespace: c.Job.Namespace, ID: c.ID})
	sameToken := j.dispatches[dispatchToken{c.Job, c.Token}]
	if child == nil {
		// Of several that arrive at once with one token, only one is carried out. The docs do not say what the others answer.
		if !slices.ContainsFunc(sameToken, func(other command) bool {
			return j.Jobs.Get(history.JobKey{Namespace: c.Job.Namespace, ID: other.ID}) != nil
		}) {
			j.violate("not-done", t, subject, "the job %s was dispatched as %s, which the servers never had", c.Job.ID, c.ID)
		}
		return
	}
	for _, other := range sameToken {
		if other.Command == c.Command || other.Sent > c.Sent {
			continue
		} else if other.ID == c.ID {
			return // it has launched nothing, whatever it asked for
		} else if j.Jobs.Get(history.JobKey{Namespace: c.Job.Namespace, ID: other.ID}).At(c.answered+lateBy) != nil {
			wrong("launched %s, though %s has the same idempotency token", c.ID, other.ID)
			return
		}
	}
	parents := j.Jobs.Get(c.Job).Between(c.Sent-lateBy, c.answered+lateBy)
	parent := history.Value(parents[len(parents)-1].Value).Spec
	if parent == nil || parent.ParameterizedJob == nil || slices.ContainsFunc(parents, func(s history.State[history.Job]) bool { return history.Value(s.Value).Spec != parent }) {
		return
	}
	config, meta := parent.ParameterizedJob, maps.Collect(maps.All(parent.Meta))
	for key, value := range c.Meta {
		if meta[key] = history.Value(value); !slices.Contains(config.MetaRequired, key) && !slices.Contains(config.MetaOptional, key) {
			wrong("was taken with the meta key %s, which the job does not allow", key)
		}
	}
	switch spec := child.First().Spec; {
	case slices.ContainsFunc(config.MetaRequired, func(key string) bool { return c.Meta[key] == nil }):
		wrong("was taken without all of %s", strings.Join(config.MetaRequired, ", "))
	case config.Payload == "required" && c.Digest == "" || config.Payload == "forbidden" && c.Digest != "":
		wrong("was taken, though a payload is %s", config.Payload)
	case !maps.Equal(meta, spec.Meta) || !sameGroups(parent, spec):
		wrong("launched %s, whose meta or groups are not those that were asked for", c.ID)
	case c.Priority != 0 && c.Priority != *spec.Priority && j.promises(release.DispatchPriority, c.Sent):
		wrong("launched %s with priority %d, and had asked for %d", c.ID, *spec.Priority, c.Priority)
	}
}

// dispatchToken names the dispatches that are to launch one job between them.
type dispatchToken struct {
	job   history.JobKey
	token string
}
