package combine

import "fmt"

// refusalScenarios show which jobs Nomad takes. The outcome has each plan that it refuses.
var refusalScenarios = []scenario{{
	name: "refusals", rule: "A job at the edge of what is valid is taken, and one beyond it is refused.",
	jobs: edgeJobs, operation: operation{steps: func(w *script) { w.each(w.plan) }},
}}

// edges has a service's features, a block, and its attributes at each side of a limit.
var edges = []struct {
	features, block string
	values          []string
}{
	{"", "", []string{"priority = 1", "priority = 100", "priority = 101", "datacenters = []", `datacenters = [""]`, `node_pool = "absent"`}},
	{"", "periodic", []string{`cron = "@yearly"`}},
	{"", "parameterized", []string{`payload = "optional"`}},
	{"", "group", []string{"count = 0", "count = -1", `shutdown_delay = "-1s"`}},
	{"scaling=3", "group", []string{"count = 3", "count = 4"}},
	{"scaling=3", "group.scaling", []string{"min = 1", "min = 2", "min = 4"}},
	{"", "group.update", []string{
		"max_parallel = -1", "canary = -1", "auto_promote = true", `min_healthy_time = "299s"`, `min_healthy_time = "5m"`,
		`healthy_deadline = "599s"`, `healthy_deadline = "10m"`, `health_check = "other"`,
	}},
	{"", "group.migrate", []string{"max_parallel = 0", "max_parallel = -1", `min_healthy_time = "5m"`, `min_healthy_time = "301s"`}},
	{"", "group.restart", []string{`mode = "delay"`, `attempts = 2; delay = "5s"; interval = "10s"`, `attempts = 3; delay = "5s"; interval = "10s"`, `interval = "4s"`}},
	{"", "group.reschedule", []string{`delay = "4s"`, `interval = "14s"`, `attempts = 4; interval = "15s"`, "unlimited = true", `delay_function = "fibonacci"; max_delay = "4s"`}},
	{"lost_after=10m", "group.disconnect", []string{`stop_on_client_after = "1m"`, `reconcile = "other"`, `lost_after = "-1s"`}},
	{"", "group.ephemeral_disk", []string{"size = 10", "size = 9"}},
	{"", "group.affinity", []string{"weight = -100", "weight = 0", "weight = 101"}},
	{"placement=targets", "group.spread.target", []string{"percent = 100", "percent = 101"}},
	{"placement=rack", "group.constraint", []string{`operator = "regexp"; value = "("`, `operator = "version"; value = "other"`, `operator = "distinct_property"; value = "0"`, `operator = "other"`}},
	{"host_network=inside", "group.network.port", []string{"static = 65535", "static = 65536", "to = -1", "to = -2"}},
	{"volume=aaa", "group.volume", []string{`source = ""`, `type = "other"`, `type = "csi"`}},
	{"volume=aaa canary=manual", "group.volume", []string{"per_alloc = true"}},
	{"", "group.task.volume_mount", []string{`volume = "absent"; destination = "/mnt"`}},
	{"", "group.task", []string{`LABEL = "a/b"`, `kill_timeout = "-1s"`, `kill_timeout = "11m"`}},
	{"", "group.task.resources", []string{"memory = 10", "memory = 9", "memory_max = 100", "memory_max = 99", "cpu = 1", "cpu = 1; cores = 1"}},
	{"logs=2", "group.task.logs", []string{"max_files = 0", "max_file_size = 149", "max_file_size = 150"}},
	{"", "group.task.lifecycle", []string{`hook = "other"`}},
	{"template=noop", "group.task.template", []string{`change_mode = "signal"`, `change_mode = "script"`, `destination = "../../other"`, `perms = "9"`, `splay = "-1s"`}},
	{"artifact=local/regions", "group.task.artifact", []string{`destination = "../../other"`, `mode = "other"`}},
	{"check=http", "group.service", []string{`name = "a_b"`, `port = "absent"`}},
	{"check=http", "group.service.check", []string{`interval = "999ms"`, `timeout = "999ms"`, `type = "grpc"`, `path = ""`}},
}

func edgeJobs() (jobs []job) {
	for _, e := range edges {
		for _, value := range e.values {
			jobs = append(jobs, custom(fmt.Sprint("edge", len(jobs)+1), service, e.features, e.block, value))
		}
	}
	return jobs
}
