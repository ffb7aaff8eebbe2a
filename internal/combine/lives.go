package combine

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

const service, batch, sysbatch = api.JobTypeService, api.JobTypeBatch, api.JobTypeSysbatch

// lifeScenarios take a few jobs through what no operation does to every job.
var lifeScenarios = []scenario{
	{
		name: "deployment_commands", tasks: 20, rule: "A deployment can be paused, resumed, failed, promoted by group and told of health, and fails at its deadlines.",
		jobs: listed(
			custom("paused", service, "count=2 health_check=manual"), custom("failed", service, "auto_revert=true canary=manual"), custom("abandoned", service, "canary=manual count=2"),
			custom("manual-good", service, "health_check=manual"), custom("manual-bad", service, "health_check=manual auto_revert=true"),
			custom("groups", service, "canary=manual second_group=other", "update", "canary = 1"),
			custom("automatic", service, "canary=auto second_group=other", "update", "canary = 1; auto_promote = true"),
			custom("stuck", service, "auto_revert=true"), custom("stuck-canary", service, "canary=auto second_group=other"),
			custom("impatient", service, "auto_revert=true", "group.update", `progress_deadline = "0s"`),
		),
		operation: operation{steps: controlDeployments},
	},
	{
		name: "task_endings", tasks: 20, rule: "However a task ends or fails to start, its allocation, its siblings and its restarts follow their policies.",
		jobs: listed(
			custom("no-command", batch, "restart=1 reschedule=never", "group.task.config", `command = "/absent"`),
			custom("no-artifact", batch, "restart=1 reschedule=never artifact=local/regions", "group.task.artifact", `source = "http://127.0.0.1:1/absent"`),
			custom("bad-template", batch, "restart=1 reschedule=never", "group.task.template", `data = "{{ absent }}"; destination = "local/a"`),
			custom("missing-key", batch, "reschedule=never template=noop", "group.task.template", `data = "{{ (\"{}\" | parseJSON).absent }}"; error_on_missing_key = true`),
			custom("bad-script", service, "reschedule=never template=script", "group.task.template.change_script", `args = ["false"]`),
			custom("lenient-script", service, "template=script", "group.task.template.change_script", `args = ["false"]; fail_on_error = false`),
			custom("rendered-again", service, "template=noop restart=1", "group.restart", "render_templates = true"),
			custom("bad-prestart", batch, "task=fails leader=true restart=1 reschedule=never", "group.task", "leader", "group.task.lifecycle", `hook = "prestart"`),
			custom("bad-poststart", batch, "task=fails leader=true restart=1 reschedule=never", "group.task", "leader", "group.task.lifecycle", `hook = "poststart"`),
			custom("ending-sidecar", batch, "finishes=true leader=true restart=2 reschedule=never", "group.task", "leader", "group.task.lifecycle", `hook = "prestart"; sidecar = true`),
			custom("ending-leader", batch, "leader=true hook=poststop template=signal", "group.task.template", `change_signal = "SIGUSR1"`, "group.task.config", `args = ["sh", "-c", "trap 'kill $!;exit 0' USR1;/bin/busybox sleep 3600 & wait"]`),
			custom("ending-main", sysbatch, "constraint=c1 finishes=true sidecar=prestart hook=poststop"),
			custom("ending-service", service, "restart=2 reschedule=never min_healthy_time=3s", "group.task.config", `args = ["true"]`),
			custom("unhealthy", service, "check=http reschedule=never restart=1", "group.service.check", `path = "/absent"`, "group.service.check.check_restart", `limit = 1; grace = "1s"`,
				"group.update", `health_check = "task_states"`),
			custom("one-policy-each", batch, "task=fails leader=true reschedule=never", "group.task.restart", `attempts = 2; delay = "1s"; mode = "fail"`),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.putVariables()
			w.settle()
			w.only("rendered-again", func(j *job) { w.restartAlloc(j, false) })
			w.each(w.stop)
		}},
	},
	{
		name: "failure_during_canary", rule: "An old version's allocation that fails or is drained while canaries wait is replaced by the old version.",
		jobs: listed(
			custom("waiting", service, "canary=manual count=2"), custom("moving", service, "canary=manual count=2 service=group disk=sticky"),
			custom("everywhere", api.JobTypeSystem, "system_canary=manual"), custom("automatic", api.JobTypeSystem, "system_canary=auto second_group=other"),
		),
		operation: operation{victimSettings: []string{"metrics"}, steps: func(w *script) {
			w.each(w.start)
			w.only("moving", func(j *job) { j.Job = j.With("datacenters", "dc1,dc2") })
			w.each(w.replace)
			w.killTasks(second)
			w.drain(second, time.Second, false)
			w.endDrain(second)
			w.only("moving", func(j *job) { w.scale(j, 3) })
			w.each(w.promote)
		}},
	},
	{
		name: "node_meta", rule: "A node's meta stays as it was last set or unset, also across its agent's restart, and system jobs follow it.",
		jobs: listed(
			custom("static", api.JobTypeSystem, "", "constraint", `attribute = "${meta.rack}"; operator = "is_set"`),
			custom("changed", api.JobTypeSystem, "", "constraint", `attribute = "${meta.level}"; value = "3"`),
			custom("added", api.JobTypeSystem, "", "constraint", `attribute = "${meta.added}"; operator = "is_set"`),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			for _, pairs := range [][]string{{"rack", "level=3", "added=1"}, {"rack=b", "level", "added"}} {
				for _, pair := range pairs {
					w.applyMeta(pair)
				}
				w.restart(victim)
				w.settle()
				w.each(func(j *job) { w.evaluate(j, false) })
			}
		}},
	},
	{
		name: "shutdown_options", rule: "A client that drains itself as it shuts down does so with the options that it was given.",
		jobs: listed(custom("moved", service, ""), custom("working", batch, ""), custom("everywhere", api.JobTypeSystem, "")),
		operation: operation{victimSettings: []string{"drains but for system jobs"}, steps: func(w *script) {
			w.each(w.start)
			w.restart(victim)
			w.settle()
		}},
	},
	{
		name: "back_off", rule: "The wait before each reschedule grows as its policy says, and a forced reschedule does not wait.",
		jobs: listed(backOff("constant"), backOff("exponential"), backOff("fibonacci")),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			for range 5 {
				w.each(func(j *job) { w.evaluate(j, true) })
			}
		}},
	},
	{
		name: "launches", rule: "Periodic and parameterized jobs launch what they should, also across a server's restart, and nothing once stopped.",
		jobs: listed(
			// Its first child never ends, so it launches one however long the steps take.
			custom("often", batch, "periodic=often", "periodic", `cron = "*/2 * * * * * *"`),
			custom("often-twice", sysbatch, "periodic=often constraint=c1", "periodic", `cron; crons = ["*/2 * * * * * *", "@yearly"]; time_zone = "UTC"`),
			// Its first child is never placed, which counts as running too.
			custom("often-unplaced", batch, "periodic=often", "periodic", `cron = "*/2 * * * * * *"`, "group.task.resources", "cores = 1000"),
			custom("disabled", batch, "periodic=often", "periodic", `cron = "* * * * * * *"; enabled = false`),
			custom("forced", batch, "periodic=yearly finishes=true", "periodic", "prohibit_overlap = false"),
			custom("asked", batch, "parameterized=true", "meta", `colour = "no"`),
			custom("asked-strictly", batch, "parameterized=true", "parameterized", `payload = "required"; meta_optional; meta_required = ["size"]`),
			custom("asked-plainly", sysbatch, "parameterized=true", "parameterized", `payload = "forbidden"`),
		),
		operation: operation{steps: launchJobs},
	},
	{
		name: "dispatch_priority", rule: "A dispatched job has the priority that was asked for, or else its parent's.",
		jobs: func() []job {
			j := custom("asked", batch, "parameterized=true priority=20")
			j.needs = &release.DispatchPriority
			return []job{j}
		},
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			for _, priority := range []int{1, 100, 101} {
				w.each(func(j *job) { w.dispatchWithPriority(j, priority) })
			}
		}},
	},
	{
		name: "node_collection", rule: "A node that is down can be collected, and comes back with its work.",
		jobs: listed(custom("moved", service, "service=group"), custom("kept", service, "lost_after=10m replace=false"), custom("everywhere", api.JobTypeSystem, "")),
		operation: operation{silences: true, steps: func(w *script) {
			w.each(w.start)
			for _, host := range []string{victim, "c4"} {
				w.inject(fault.Kill, host)
			}
			w.settle()
			w.collectGarbage()
			for _, host := range []string{victim, "c4"} {
				w.inject(fault.Start, host)
			}
			w.settle()
		}},
	},
}

// backOff returns a job that always fails. Its waits are too long to wait out, and show in its evaluations.
func backOff(function string) job {
	return custom(function, batch, "task=fails", "group.reschedule", `delay = "10m"; max_delay = "45m"; delay_function = "`+function+`"; attempts = 0; interval; unlimited = true`)
}

func controlDeployments(w *script) {
	w.each(w.start)
	w.only("manual", func(j *job) { w.setHealth(j, true) })
	w.only("paused", func(j *job) { w.pauseDeployment(j, true) })
	w.only("paused", func(j *job) { w.pauseDeployment(j, false) })
	w.only("paused failed abandoned manual groups automatic", w.replace)
	w.only("paused", func(j *job) { w.pauseDeployment(j, true) })
	w.only("paused failed", w.unblockDeployment)
	w.only("groups", func(j *job) { w.promoteGroup(j, "other") })
	w.only("manual-good", func(j *job) { w.setHealth(j, true) })
	w.only("manual-bad", func(j *job) { w.setHealth(j, false) })
	// The version that it has gone back to is the one that it would go back to again.
	w.only("manual-bad", func(j *job) { w.setHealth(j, false) })
	w.only("paused failed abandoned", w.failDeployment)
	w.only("groups failed", w.promote)
	w.only("impatient", func(j *job) { w.change(j, "task", "fails") })
	w.only("stuck", func(j *job) {
		// The new version is never healthy, whatever the machine's speed, and the version that it reverts to has no such deadline.
		j.Job = j.With("deadline", "short").With("check", "http").Edited(jobfeature.Edit{Block: "group.service.check", Set: `path = "/absent"`})
		w.register(j)
	})
}

func launchJobs(w *script) {
	w.each(w.start)
	w.only("often", w.launch)
	w.only("asked", func(j *job) {
		w.dispatch(j, "size", "once")
		w.dispatch(j, "size", "once")
	})
	w.restart("s1")
	w.settle()
	w.only("forced asked", w.replace)
	w.only("forced asked", w.launch)
	w.each(w.stop)
	w.each(w.launch)
	w.collectGarbage()
}
