package explore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/repro"
)

// The moves that others refer to.
const (
	runMove   = "run"
	crashMove = "crash a task"
)

var jobMoves = []move{
	{name: runMove, weight: 4, offers: onJobs(func(j *jobState) bool { return !j.running() }), apply: func(w *world, op Op) { w.submit(w.job(op.Job)) }},
	{name: "roll out", weight: 4, offers: onJobs((*jobState).running, "", "", "min_healthy_time", "task"), apply: rollOut},
	{name: "update", weight: 4, offers: updates, apply: func(w *world, op Op) {
		job := w.job(op.Job)
		job.Job = job.With(op.Feature, op.Choice)
		w.submit(job)
	}},
	{name: "plan and update", weight: 1.5, offers: updates, apply: func(w *world, op Op) {
		job := w.job(op.Job)
		job.Job = job.With(op.Feature, op.Choice)
		w.submit(job)
		// A plan exits with 1 when it has changes.
		run := w.steps[len(w.steps)-1].Action.(repro.Nomad)
		plan := repro.Nomad{Outcome: repro.Either, Args: append(repro.Words("job", "plan"), run.Args[len(run.Args)-1])}
		w.steps = slices.Insert(w.steps, len(w.steps)-1, repro.Step{Action: plan})
	}},
	{name: "revert", weight: 1.5, offers: onJobs(func(j *jobState) bool { return j.running() && len(j.versions) > 1 }), apply: func(w *world, op Op) {
		job := w.job(op.Job)
		job.Job = job.versions[0]
		job.versions = append(job.versions, job.Job)
		w.cli(repro.Either, "job", "revert", "-detach", job.Name, "0")
	}},
	{name: "scale", weight: 1.5, offers: onJobs(func(j *jobState) bool { return j.running() && j.Type == service }, "0", "1", "2", "3"), apply: func(w *world, op Op) {
		w.cli(repro.Either, "job", "scale", "-detach", op.Job, op.Choice)
	}},
	{name: "stop a job", weight: 1.5, offers: onJobs((*jobState).running), apply: func(w *world, op Op) {
		w.job(op.Job).stopped = true
		w.cli(repro.Either, "job", "stop", "-detach", op.Job) // it may have been collected
	}},
	{name: "purge", weight: 1.5, offers: onJobs(func(j *jobState) bool { return j.registered }), apply: func(w *world, op Op) {
		job := w.job(op.Job)
		job.registered, job.purged, job.paused, job.versions = false, true, false, nil
		w.cli(repro.Either, "job", "stop", "-purge", "-detach", op.Job)
	}},
	{name: "promote", weight: 2.5, offers: onJobs(func(j *jobState) bool {
		return j.running() && len(j.versions) > 1 && j.AwaitsPromotion()
	}), apply: func(w *world, op Op) { w.cli(repro.Either, "job", "promote", "-detach", op.Job) }},
	{name: "fail the deployment", weight: 2, offers: onJobs(mayBeDeploying), apply: func(w *world, op Op) {
		w.do(repro.Pick{Name: "deployment", Kind: repro.Deployment, Of: repro.Word(op.Job)})
		w.cli(repro.Either, "deployment", "fail", "-detach", "$deployment")
	}},
	{name: "pause the deployment", weight: 1.5, offers: onJobs(func(j *jobState) bool { return mayBeDeploying(j) && !j.paused }), apply: func(w *world, op Op) {
		w.job(op.Job).paused = true
		w.do(repro.Pick{Name: "deployment", Kind: repro.Deployment, Of: repro.Word(op.Job)})
		w.cli(repro.Either, "deployment", "pause", "$deployment")
	}},
	{name: "resume the deployment", weight: 1.5, undoes: true, offers: onJobs(func(j *jobState) bool { return j.paused && j.running() }), apply: func(w *world, op Op) {
		w.job(op.Job).paused = false
		w.cli(repro.Either, "deployment", "resume", "-detach", "$deployment")
	}},
	{name: "dispatch", weight: 6, offers: onJobs(having("parameterized"), "", "-idempotency-token=once"), apply: func(w *world, op Op) {
		w.cli(repro.Either, strings.Fields("job dispatch -detach -meta colour=red "+op.Choice+" "+op.Job+" "+w.attach("payload.txt", []byte("red\n")))...)
	}},
	{name: "force a launch", weight: 4, offers: onJobs(having("periodic")), apply: func(w *world, op Op) {
		w.cli(repro.Either, "job", "periodic", "force", "-detach", op.Job)
	}},
	{name: "change a variable", weight: 4, offers: onJobs(having("template")), apply: func(w *world, op Op) { w.putVariable(w.job(op.Job)) }},
	{name: "restart an allocation", weight: 1, offers: likelyRunning, apply: func(w *world, op Op) {
		w.do(repro.Pick{Name: "alloc", Kind: repro.Alloc, Of: repro.Word(op.Job)})
		w.cli(repro.Either, "alloc", "restart", "$alloc")
	}},
	{name: "signal a task", weight: .5, offers: likelyRunning, apply: func(w *world, op Op) {
		w.do(repro.Pick{Name: "alloc", Kind: repro.Alloc, Of: repro.Word(op.Job)})
		w.cli(repro.Either, "alloc", "signal", "-s", jobfeature.HarmlessSignal, "$alloc", "main")
	}},
	{name: "evaluate", weight: 1, offers: onJobs((*jobState).running, "", "-force-reschedule"), apply: func(w *world, op Op) {
		w.cli(repro.Either, slices.DeleteFunc([]string{"job", "eval", "-detach", op.Choice, op.Job}, func(arg string) bool { return arg == "" })...)
	}},
	{name: "stop an allocation", weight: 1, offers: likelyRunning, apply: func(w *world, op Op) {
		w.do(repro.Pick{Name: "alloc", Kind: repro.Alloc, Of: repro.Word(op.Job)})
		w.cli(repro.Either, "alloc", "stop", "-detach", "$alloc")
	}},
	{name: crashMove, weight: 3, offers: crashes, apply: func(w *world, op Op) {
		// The whole process group, since with logs disabled Nomad takes a task to run while any child has its output open.
		w.do(repro.On{Outcome: repro.Either, Host: repro.Word(op.Host), Command: fmt.Sprintf("kill -9 -$(cat /run/%s.pid)", op.Job)})
	}},
	{name: "collect garbage", weight: 1, offers: when(anyJob), apply: func(w *world, _ Op) {
		w.collected = true
		w.cli(repro.Succeeds, "system", "gc")
	}},
}

func having(feature string) func(*jobState) bool {
	return func(j *jobState) bool { return j.running() && j.Features[feature] != "" }
}

func (w *world) putVariable(job *jobState) {
	job.colours++
	w.cli(repro.Either, "var", "put", "-force", job.Variable(), fmt.Sprint("colour=", job.colours))
}

func anyJob(w *world) bool {
	return slices.ContainsFunc(w.jobs, func(j *jobState) bool { return j.registered || j.purged })
}

// likelyRunning offers the jobs that are likely to have an allocation to pick. A plan that picks from none ends there.
func likelyRunning(w *world) []Op {
	first := w.clients[0]
	return onJobs(func(j *jobState) bool {
		mayNotRun := j.Features["task"] == "fails" || j.Features["finishes"] != "" || j.Features["datacenters"] == "dc2" || j.Features["constraint"] == "c2" || j.Launches()
		return j.running() && !mayNotRun && first.faultFree() && !first.ineligible && !first.full
	})(w)
}

func mayBeDeploying(j *jobState) bool {
	return j.running() && j.Type == service && (j.Features["min_healthy_time"] != "" || j.Features["canary"] == "manual" && len(j.versions) > 1)
}

func (w *world) submit(job *jobState) {
	writePID := slices.ContainsFunc(w.plan.Ops, func(op Op) bool { return op.Move == crashMove && op.Job == job.Name })
	if job.Features["template"] != "" && job.colours == 0 {
		w.putVariable(job)
	}
	w.runtimes = append(w.runtimes, job.Runtimes()...)
	if volume := job.CSIVolume(); job.Features["csi_volume"] != "" && !slices.Contains(w.csiVolumes, volume.ID) {
		// It may have to race another step, and fails if a fault has taken every controller away.
		w.csiVolumes = append(w.csiVolumes, volume.ID)
		w.cli(repro.Either, "volume", "create", w.attach(volume.ID+".hcl", volume.HCL()))
	}
	name := job.Name + ".hcl"
	if job.files > 0 {
		name = fmt.Sprintf("%s-%d.hcl", job.Name, job.files+1)
	}
	if attached := w.attach(name, job.HCL(jobfeature.Setting{Nomad: w.nomad, PreferC1: len(w.clients) > 1, WritePID: writePID})); attached == name {
		job.files++
	} else {
		name = attached
	}
	job.registered, job.stopped, job.versions = true, false, append(job.versions, job.Job)
	w.longShutdownDelay = w.longShutdownDelay || job.Features["shutdown_delay"] == "5m"
	w.cli(repro.Succeeds, "job", "run", "-detach", name)
}

// rollOut submits a version that needs a restart, and that may become healthy slowly or never.
func rollOut(w *world, op Op) {
	job := w.job(op.Job)
	job.Job = job.With("env", fmt.Sprint(job.files))
	if choice := map[string]string{"min_healthy_time": jobfeature.Outlasts, "task": "fails"}[op.Choice]; choice != "" {
		job.Job = job.With(op.Choice, choice)
	}
	w.submit(job)
}

func updates(w *world) (ops []Op) {
	for _, job := range w.jobs {
		for _, s := range jobfeature.All {
			if !job.running() || s.Fixed || !s.Suits(job.Type, w.nomad, w.plan.Runtimes) {
				continue
			}
			// Taking a feature away is as likely as each way to add it.
			for _, choice := range slices.Compact(append([]string{""}, s.Choices...)) {
				if choice != job.Features[s.Name] {
					ops = append(ops, Op{Job: job.Name, Feature: s.Name, Choice: choice})
				}
			}
		}
	}
	return ops
}

func crashes(w *world) (ops []Op) {
	for _, job := range w.jobs {
		for _, client := range w.clients[:min(2, len(w.clients))] {
			if job.running() {
				ops = append(ops, Op{Job: job.Name, Host: client.name})
			}
		}
	}
	return ops
}
