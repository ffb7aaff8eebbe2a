package combine

import (
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// request is a call about one job.
type request struct {
	*api.Client
	steps *step.Runner
	write *api.WriteOptions
	query *api.QueryOptions
}

// about adds a command about a job. The flags and arguments come after the job's namespace.
func (w *script) about(j *job, command, args string, call func(request) error) *move {
	namespace := j.Namespace()
	if namespace != api.DefaultNamespace {
		command += " -namespace=" + namespace
	}
	m := w.command(command+" "+args, func(steps *step.Runner, server *api.Client) error {
		ctx := steps.Context()
		return call(request{server, steps, (&api.WriteOptions{Namespace: namespace}).WithContext(ctx), (&api.QueryOptions{Namespace: namespace}).WithContext(ctx)})
	})
	m.job = j
	return m
}

// aboutPicked is about for a job's oldest live allocation or its latest deployment, which is $it in args.
// A job that has none is left alone.
func (w *script) aboutPicked(j *job, kind repro.Kind, command, args string, call func(r request, id string) error) {
	name := j.Name
	m := w.about(j, command, args, func(r request) error {
		if id := repro.Picked(r.steps.Journal, kind, name); id != "" {
			return call(r, id)
		}
		return nil
	}).orNot()
	m.lines = append([]repro.Action{repro.Pick{Name: "it", Kind: kind, Of: repro.Word(name)}}, m.lines...)
}

// Calls return up to two values beside their error, which the history has.
func errorOf2[A any](_ A, err error) error         { return err }
func errorOf3[A, B any](_ A, _ B, err error) error { return err }

// withJobspec adds a command that takes the job's file as it now is.
func (w *script) withJobspec(j *job, command, flags string, call func(request, *api.Job) error) *move {
	hcl := j.HCL(setting(w.nomad))
	file := w.attach(fmt.Sprintf("%s.%d.hcl", j.Name, len(w.files)), hcl)
	return w.about(j, command, flags+" "+file, func(r request) error {
		spec, err := jobspec.Parse(r.Client, file, func(string) ([]byte, error) { return hcl, nil })
		if err != nil {
			return err
		}
		return call(r, spec)
	})
}

func (w *script) register(j *job) {
	w.withJobspec(j, "job run", "-detach", func(r request, spec *api.Job) error { return errorOf3(r.Jobs().Register(spec, r.write)) })
}

// plan may fail, since the CLI exits with 1 when there are changes.
func (w *script) plan(j *job) {
	w.withJobspec(j, "job plan", "", func(r request, spec *api.Job) error { return errorOf3(r.Jobs().Plan(spec, true, r.write)) }).orNot()
}

// launch has a periodic or parameterized job launch another.
func (w *script) launch(j *job) {
	switch name := j.Name; {
	case j.Features["periodic"] != "":
		w.about(j, "job periodic force", "-detach "+name, func(r request) error { return errorOf3(r.Jobs().PeriodicForce(name, r.write)) }).orNot()
	case j.Features["parameterized"] != "":
		w.dispatch(j, "colour", "")
	}
}

// dispatch gives a payload and one key of meta, and an idempotency token unless that is empty.
func (w *script) dispatch(j *job, key, token string) {
	name, payload := j.Name, []byte("red\n")
	args := fmt.Sprintf("-detach -meta %s=red -idempotency-token=%s %s %s", key, token, name, w.attach("payload.txt", payload))
	w.about(j, "job dispatch", args, func(r request) error {
		r.write.IdempotencyToken = token
		return errorOf3(r.Jobs().Dispatch(name, map[string]string{key: "red"}, payload, "", r.write))
	}).orNot()
}

func (w *script) dispatchWithPriority(j *job, priority int) {
	name := j.Name
	w.about(j, "job dispatch", fmt.Sprint("-detach -priority=", priority, " ", name), func(r request) error {
		return errorOf3(r.Jobs().DispatchOpts(&api.DispatchOptions{JobID: name, Priority: priority}, r.write))
	}).orNot()
}

func (w *script) start(j *job) {
	w.register(j)
	w.launch(j)
}

// change plans and registers the job with another choice of a feature.
func (w *script) change(j *job, feature, choice string) {
	j.Job = j.With(feature, choice)
	w.plan(j)
	w.register(j)
}

// replace registers a version that needs new allocations.
func (w *script) replace(j *job) {
	j.revision++
	j.Job = j.Edited(jobfeature.Edit{Block: "group.task.env", Set: fmt.Sprintf(`ROLLOUT = "%d"`, j.revision)})
	w.plan(j)
	w.register(j)
}

func (w *script) promote(j *job) {
	if j.AwaitsPromotion() {
		w.aboutPicked(j, repro.Deployment, "deployment promote", "-detach $it", func(r request, id string) error {
			return errorOf3(r.Deployments().PromoteAll(id, r.write))
		})
	}
}

func (w *script) promoteGroup(j *job, group string) {
	w.aboutPicked(j, repro.Deployment, "deployment promote", "-detach -group="+group+" $it", func(r request, id string) error {
		return errorOf3(r.Deployments().PromoteGroups(id, []string{group}, r.write))
	})
}

func (w *script) revert(j *job, version uint64) {
	name := j.Name
	w.about(j, "job revert", fmt.Sprint("-detach ", name, " ", version), func(r request) error {
		return errorOf3(r.Jobs().Revert(name, version, nil, r.write, "", ""))
	}).orNot()
}

func (w *script) scale(j *job, count int) {
	name, group := j.Name, j.Group()
	w.about(j, "job scale", fmt.Sprint("-detach ", name, " ", group, " ", count), func(r request) error {
		return errorOf3(r.Jobs().Scale(name, group, &count, "", false, nil, r.write))
	}).orNot()
}

// stopWith takes the flags -purge and -no-shutdown-delay. It may fail, since the job may have been collected.
func (w *script) stopWith(j *job, flags string) {
	name, options := j.Name, api.DeregisterOptions{Purge: strings.Contains(flags, "-purge"), NoShutdownDelay: strings.Contains(flags, "-no-shutdown-delay")}
	w.about(j, "job stop", "-detach -yes "+flags+" "+name, func(r request) error { return errorOf3(r.Jobs().DeregisterOpts(name, &options, r.write)) }).orNot()
}

func (w *script) stop(j *job) { w.stopWith(j, "") }

func (w *script) evaluate(j *job, reschedule bool) {
	name := j.Name
	w.about(j, "job eval", fmt.Sprintf("-detach -force-reschedule=%t %s", reschedule, name), func(r request) error {
		return errorOf3(r.Jobs().EvaluateWithOpts(name, api.EvalOptions{ForceReschedule: reschedule}, r.write))
	}).orNot()
}

// putVariables gives the variable of each job that reads one a new value.
func (w *script) putVariables() {
	w.colour++
	for _, j := range w.jobs {
		if variable := (&api.Variable{Namespace: j.Namespace(), Path: j.Variable(), Items: api.VariableItems{"colour": fmt.Sprint(w.colour)}}); j.Features["template"] != "" {
			w.about(j, "var put", fmt.Sprint("-force ", variable.Path, " colour=", w.colour), func(r request) error {
				return errorOf3(r.Variables().Create(variable, r.write))
			})
		}
	}
}

func (w *script) restartAlloc(j *job, allTasks bool) {
	w.aboutPicked(j, repro.Alloc, "alloc restart", fmt.Sprintf("-all-tasks=%t $it", allTasks), func(r request, id string) error {
		if allTasks {
			return r.Allocations().RestartAllTasks(&api.Allocation{ID: id}, r.query)
		}
		return r.Allocations().Restart(&api.Allocation{ID: id}, "", r.query)
	})
}

func (w *script) restartTask(j *job, task string) {
	w.aboutPicked(j, repro.Alloc, "alloc restart", "$it "+task, func(r request, id string) error {
		return r.Allocations().Restart(&api.Allocation{ID: id}, task, r.query)
	})
}

// signalTask signals every task if it is given none.
func (w *script) signalTask(j *job, task string) {
	w.aboutPicked(j, repro.Alloc, "alloc signal", "-s "+jobfeature.HarmlessSignal+" $it "+task, func(r request, id string) error {
		return r.Allocations().Signal(&api.Allocation{ID: id}, r.query, task, jobfeature.HarmlessSignal)
	})
}

// leaveFile makes a file in alloc/data from inside the main task. That shows in the outcome only if the command had the task's folders.
func (w *script) leaveFile(j *job) {
	command := []string{sandbox.Busybox, "touch", "../alloc/data/left"}
	w.aboutPicked(j, repro.Alloc, "alloc exec", "-i=false -task="+jobfeature.MainTask+" $it "+strings.Join(command, " "), func(r request, id string) error {
		// With no node in the allocation, the call goes through the server.
		return errorOf2(r.Allocations().Exec(r.steps.Context(), &api.Allocation{ID: id}, jobfeature.MainTask, false, command, strings.NewReader(""), io.Discard, io.Discard, nil, r.query))
	})
}

func (w *script) readUsage(j *job) {
	w.aboutPicked(j, repro.Alloc, "alloc status", "-stats $it", func(r request, id string) error {
		return errorOf2(r.Allocations().Stats(&api.Allocation{ID: id}, r.query))
	})
}

func (w *script) stopAlloc(j *job) {
	w.aboutPicked(j, repro.Alloc, "alloc stop", "-detach $it", func(r request, id string) error {
		return errorOf2(r.Allocations().Stop(&api.Allocation{ID: id}, r.query))
	})
}

func (w *script) pauseDeployment(j *job, pause bool) {
	w.aboutPicked(j, repro.Deployment, wording.Either(pause, "deployment pause", "deployment resume -detach"), "$it", func(r request, id string) error {
		return errorOf3(r.Deployments().Pause(id, pause, r.write))
	})
}

func (w *script) failDeployment(j *job) {
	w.aboutPicked(j, repro.Deployment, "deployment fail", "-detach $it", func(r request, id string) error { return errorOf3(r.Deployments().Fail(id, r.write)) })
}

// unblockDeployment is meant for a job in several regions, and must leave any other's deployment as it is.
func (w *script) unblockDeployment(j *job) {
	w.aboutPicked(j, repro.Deployment, "deployment unblock", "-detach $it", func(r request, id string) error { return errorOf3(r.Deployments().Unblock(id, r.write)) })
}

// setHealth decides the health of a job's allocation, for which the CLI has no command. The job must have only one.
func (w *script) setHealth(j *job, healthy bool) {
	name, field := j.Name, wording.Either(healthy, "HealthyAllocationIDs", "UnhealthyAllocationIDs")
	w.aboutPicked(j, repro.Deployment, "operator api", "", func(r request, id string) error {
		alloc := []string{repro.Picked(r.steps.Journal, repro.Alloc, name)}
		return errorOf3(r.Deployments().SetAllocHealth(id, wording.Either(healthy, alloc, nil), wording.Either(healthy, nil, alloc), r.write))
	})
	m := &w.moves[len(w.moves)-1]
	m.lines = []repro.Action{m.lines[0], repro.Pick{Name: "alloc", Kind: repro.Alloc, Of: repro.Word(name)}, repro.On{
		Outcome: repro.Either, Host: "s1",
		Command: fmt.Sprintf(`echo '{"DeploymentID": "$it", "%s": ["$alloc"]}' | nomad operator api -X POST /v1/deployment/allocation-health/$it`, field),
	}}
}
