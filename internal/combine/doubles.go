package combine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
)

// doubleScenarios have two of what other jobs have one of. That shows a loop that ends after its first turn, or that
// carries something over from one turn to the next.
var doubleScenarios = []scenario{
	{
		name: "two_tasks", tasks: packedTasks, rule: "Nomad keeps its promises to each of two like tasks in a group, with every feature.",
		// Two tasks cannot both lead, or listen on one port.
		jobs:      func() []job { return doubled("group.task", "leader check", service, batch) },
		operation: operation{steps: liveThrough},
	},
	{
		name: "two_groups", tasks: packedTasks, rule: "Nomad keeps its promises to each of two like groups in a job, with every feature.",
		// It would be a race which of the groups gets a volume for one.
		jobs:      func() []job { return doubled("group", "dynamic_volume", service, api.JobTypeSystem) },
		operation: operation{steps: liveThrough},
	},
	{
		name: "two_cores", rule: "Two tasks of a group that each reserve a core get different ones.",
		jobs: func() []job {
			j := withCopy(custom("cores", service, "cores=1 placement=pinned"), "group.task", twinLabel)
			j.root = true
			return []job{j}
		},
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.each(func(j *job) { w.change(j, "kill_timeout", "4s") })
			w.restart(victim)
			w.settle()
		}},
	},
	{
		name: "two_blocks", tasks: 20, rule: "Each of two templates, ports, services, checks, mounts, artifacts or constraints has its effect.",
		jobs: jobsWithTwoBlocks, operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.changeVariables()
			w.each(w.stop)
		}},
	},
}

const twinLabel = `LABEL = "twin"`

// withCopy gives a job a second block like one that it has, with some attributes changed.
func withCopy(j job, block, attributes string) job {
	j.Job = j.Edited(jobfeature.Edit{Block: block, Copy: true, Set: attributes})
	return j
}

// doubled returns the jobs that are packed for an update, less some features, each with a copy of one block.
func doubled(block, without string, types ...string) (jobs []job) {
	for _, jobType := range types {
		for _, j := range slices.DeleteFunc(slices.Clone(packed()[packKey{"update_and_revert", jobType}]), stalls) {
			for feature := range strings.FieldsSeq(without) {
				j.Job = j.With(feature, "")
			}
			jobs = append(jobs, withCopy(j, block, twinLabel))
		}
	}
	return jobs
}

// liveThrough has one of each kind of step. The rollout changes only the first group.
func liveThrough(w *script) {
	w.each(w.start)
	w.changeVariables()
	w.rollOut()
	w.restart(victim)
	w.settle()
	w.drain(victim, time.Second, false)
	w.each(w.stop)
}

func jobsWithTwoBlocks() (jobs []job) {
	// Both templates of a job read one variable, so they change together. Their texts differ, since 1.9 takes
	// two with the same text for one.
	const second = `data = "second {{with nomadVar (print \"nomad/jobs/\" (env \"NOMAD_JOB_ID\"))}}{{.colour}}{{end}}"; destination = "local/second"; change_signal = "SIGCONT"`
	for _, modes := range [][2]string{{"script", "signal"}, {"script", "script"}, {"signal", "signal"}, {"signal", "noop"}, {"noop", "restart"}, {"restart", "noop"}} {
		j := custom(modes[0]+"-and-"+modes[1], service, "template="+modes[0])
		jobs = append(jobs, withCopy(j, "group.task.template", fmt.Sprintf("%s; change_mode = %q", second, modes[1])))
	}
	mounts := withCopy(custom("mounts", service, "driver=exec mount=read-only"), "group.task.volume_mount", `destination = "/mnt/second"; read_only = false`)
	mounts.root = true
	return append(jobs, mounts,
		withCopy(custom("ports", service, "port=static"), "group.network.port", `LABEL = "second"; static; to = 80`),
		withCopy(custom("services", service, "service=group"), "group.service", `name = "second"; tags = ["other"]`),
		withCopy(custom("task-services", service, "service=task"), "group.task.service", `name = "second"; tags = ["other"]`),
		withCopy(custom("checks", service, "check=http deadline=short"), "group.service.check", `name = "second"; path = "/absent"`),
		withCopy(custom("artifacts", service, "artifact=local/regions"), "group.task.artifact", `destination = "local/second"`),
		withCopy(custom("constraints", service, "placement=rack"), "group.constraint", `value = "a"`),
		withCopy(custom("volumes", service, "volume=aaa"), "group.volume", `LABEL = "second"; source = "absent"`),
	)
}
