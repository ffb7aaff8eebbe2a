package combine

import (
	"fmt"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// clientScenarios are about what a client does for a running task with no word from the scheduler.
var clientScenarios = []scenario{
	{
		name: "task_commands", rule: "A command for one task reaches that task alone, and a command for an allocation all that run, on a client that logs and measures everything.",
		jobs: listed(
			custom("pair", service, "leader=true hook=poststop"), custom("helped", service, "sidecar=prestart hook=prestart service=task"),
			custom("working", batch, "leader=true memory_max=1500"),
		),
		operation: operation{victimSettings: []string{"metrics", "trace logs"}, steps: func(w *script) {
			w.each(w.start)
			w.each(w.leaveFile)
			w.each(func(j *job) { w.signalTask(j, "") })
			w.each(func(j *job) { w.restartTask(j, jobfeature.MainTask) })
			w.each(func(j *job) { w.restartTask(j, "absent") })
			w.each(w.readUsage)
			w.each(func(j *job) { w.change(j, "kill_timeout", "2s") })
			w.restart(victim)
			w.settle()
			w.each(func(j *job) { w.stopWith(j, "-purge") })
		}},
	},
	{
		name: "rendered_variables", rule: "A task that is restarted for a template gets that template's new variables, also after its agent's restart.",
		jobs: func() (jobs []job) {
			for _, mode := range jobfeature.Named("template").Choices {
				// Its own variable is the only one that it may read.
				const data = `data = "COLOUR={{with nomadVar (print \"nomad/jobs/\" (env \"NOMAD_JOB_ID\"))}}{{.colour}}{{end}}"; env = true`
				if mode != "signal" { // Nomad refuses that with env
					jobs = append(jobs, custom(mode, service, "template="+mode, "group.task.template", data))
				}
			}
			return jobs
		},
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.changeVariables()
			w.restart(victim)
			w.settle()
			w.changeVariables()
			w.each(func(j *job) { w.restartTask(j, jobfeature.MainTask) })
		}},
	},
	{
		name: "time_limits", rule: "A batch task is stopped at its max_run_duration, as that was last set, and not for its agent's restart.",
		jobs: listed(
			timeLimited("brief", batch, "", shortRun), timeLimited("brief-everywhere", sysbatch, "", shortRun), timeLimited("brief-with-hooks", batch, "sidecar=prestart hook=poststop", shortRun),
			timeLimited("shortened", batch, "", time.Hour), timeLimited("freed", batch, "", time.Hour), timeLimited("long", batch, "", time.Hour),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.restart(victim)
			w.settle()
			for _, change := range [][2]string{{"shortened", `max_run_duration = "1s"`}, {"freed", "max_run_duration"}} {
				w.only(change[0], func(j *job) {
					j.Job = j.Edited(jobfeature.Edit{Block: "group", Set: change[1]})
					w.register(j)
				})
			}
		}},
	},
}

// shortRun is long enough for a task to start on a busy machine.
const shortRun = 10 * time.Second

func timeLimited(name, jobType, features string, limit time.Duration) job {
	j := custom(name, jobType, features, "group", fmt.Sprintf("max_run_duration = %q", limit))
	j.needs = &release.FieldsOf20
	return j
}
