package combine

import (
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// decisionScenarios are about what the scheduler chooses. Their tasks end at once, or are never placed, or only planned.
var decisionScenarios = []scenario{
	{
		name: "operators", tasks: 20, rule: "Each operator of a constraint or an affinity picks the nodes that it should.",
		jobs: operatorJobs, operation: operation{steps: func(w *script) { w.each(w.start) }},
	},
	{
		name: "limits", rule: "A job that just fits a node is planned there, and one that does not is refused for the right reason.",
		jobs: limitJobs, operation: operation{steps: func(w *script) {
			w.each(w.plan)
			w.only("over", w.start)
			w.each(w.stop)
		}},
	},
	{
		name: "what_is_left", rule: "A node has left what its settings do not reserve and its allocations do not hold, also after one has grown or gone.",
		jobs: remainderJobs, operation: operation{victimSettings: []string{"small disk"}, steps: func(w *script) {
			w.only("rest", w.plan)
			w.only("holder", w.start)
			w.only("rest", w.plan)
			w.only("holder", func(j *job) { w.scale(j, 2) })
			w.only("rest", w.plan)
			w.only("holder", w.stop)
			w.only("rest", w.plan)
		}},
	},
	{
		name: "reserved_core", rule: "No task is given a core that its node reserves.",
		jobs: func() []job {
			jobs := []job{custom("one", service, "placement=pinned cores=1"), custom("two", service, "placement=pinned cores=2")}
			jobs[0].root, jobs[1].root = true, true
			return jobs
		},
		operation: operation{victimSettings: []string{"reserved core"}, steps: func(w *script) {
			w.each(w.plan)
			w.only("one", w.start)
		}},
	},
	{
		name: "allocation_limit", rule: "A node takes no more allocations than its limit, and takes another once one has gone.",
		jobs: listed(custom("first", api.JobTypeService, "placement=pinned count=2"), custom("second", api.JobTypeService, "placement=pinned count=2")),
		operation: operation{victimSettings: []string{"few allocations"}, steps: func(w *script) {
			w.only("first", w.start)
			w.only("second", w.start)
			w.only("first", w.replace)
			w.only("first", func(j *job) { w.scale(j, 1) })
		}},
	},
	{
		name: "room_of_hooks", rule: "A task that runs only before or after the main one takes no room beside it, so another job can have all the rest.",
		jobs: listed(
			custom("first-prestart", api.JobTypeService, "placement=pinned memory=100 hook=prestart"), custom("first-poststop", api.JobTypeService, "placement=pinned memory=100 hook=poststop"),
			custom("rest", api.JobTypeService, fmt.Sprint("placement=pinned memory=", jobfeature.Roomy-jobfeature.ReservedMemory-200)),
		),
		operation: operation{steps: func(w *script) {
			w.only("first", w.start)
			w.only("rest", w.start)
		}},
	},
	{
		name: "spreads", tasks: 20, rule: "Spreads, affinities and distinct properties are scored and kept as a job grows, changes and shrinks.",
		jobs: spreadJobs, operation: operation{steps: func(w *script) {
			w.configureScheduler("-scheduler-algorithm=spread", func(c *api.SchedulerConfiguration) { c.SchedulerAlgorithm = api.SchedulerAlgorithmSpread })
			w.each(w.start)
			w.each(func(j *job) { w.scale(j, 4) })
			w.each(w.replace)
			w.each(func(j *job) { w.scale(j, 1) })
		}},
	},
	{
		name: "shares", tasks: 20, rule: "A system job's canaries are the share of its nodes that it asks for, rounded up, and its group's max_parallel counts over the job's.",
		jobs: shareJobs, operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.rollOut()
		}},
	},
	{
		name: "volume_modes", rule: "A job gets a dynamic volume only in an access mode that the volume offers, and only beside those that the mode allows.",
		jobs: volumeModeJobs, operation: operation{steps: func(w *script) { w.each(w.start) }},
	},
	{
		name: "tied_scores", rule: "Where an allocation and its replacement have nodes that score alike, best_score keeps the original.",
		jobs: listed(custom("tied", service, "wildcard=dc* placement=pinned lost_after=10m", "group.constraint", `operator = "!="`)),
		operation: operation{silences: true, steps: func(w *script) {
			// The second client and the third have the same resources.
			w.setEligible("c3", false)
			w.each(w.start)
			w.setEligible("c3", true)
			w.cutOff(second)
			w.heal(second)
		}},
	},
	{
		name: "shrinking", tasks: 20, rule: "A group that shrinks while it migrates, or that has more canaries than instances, ends with the right ones.",
		jobs: listed(
			custom("migrating", service, "count=4 migrate="+jobfeature.Outlasts), custom("migrating-pairs", service, "count=4 migrate_parallel=2 migrate="+jobfeature.Outlasts),
			custom("outnumbered", service, "canary=manual", "group.update", "canary = 3"), custom("waiting", service, "canary=manual count=3", "group.update", "canary = 2"),
		),
		operation: operation{steps: func(w *script) {
			w.each(w.start)
			w.only("outnumbered waiting", w.replace)
			w.only("waiting", func(j *job) { w.change(j, "count", "1") })
			w.each(w.promote)
			w.drain(victim, 0, false)
			w.only("migrating", func(j *job) { w.scale(j, 2) })
			w.only("migrating", func(j *job) { w.scale(j, 1) })
		}},
	},
}

// custom returns a job that has features, written as "name=choice name=choice", and edits, as pairs of a block and HCL.
func custom(name, jobType, features string, edits ...string) job {
	j := jobfeature.Job{Name: name, Type: jobType}
	for pair := range strings.FieldsSeq(features) {
		feature, choice, _ := strings.Cut(pair, "=")
		j = j.With(feature, choice)
	}
	for i := 0; i < len(edits); i += 2 {
		j = j.Edited(jobfeature.Edit{Block: edits[i], Set: edits[i+1]})
	}
	return job{Job: j}
}

// comparisons has an operator, a key of the nodes' meta and a value. The values are at or between those of the two racks.
var comparisons = [][3]string{
	{"=", "rack", "a"}, {"!=", "rack", "a"}, {"=", "absent", "a"}, {"!=", "absent", "a"}, {"is_set", "rack", ""}, {"is_not_set", "rack", ""},
	{"<", "level", "10"}, {"<=", "level", "2"}, {">", "level", "2"}, {">=", "level", "10"}, {">", "load", "0.75"}, {"<=", "load", "0.5"},
	{"<", "rack", "c"}, {"<=", "rack", "a"}, {">", "rack", "a"}, {">=", "rack", "c"},
	{"regexp", "zones", "^x"}, {"regexp", "absent", ".*"},
	{"set_contains", "zones", "y, z"}, {"set_contains_all", "zones", "x,z"}, {"set_contains_any", "zones", "w, z"}, {"set_contains_any", "zones", "w"},
	{"version", "app", "< 1.3"}, {"version", "app", ">= 1.2.3"}, {"version", "level", "> 9"}, {"version", "rack", "> 1"}, {"<", "rack", "1.5"}, {"semver", "app", "> 1.9.0"}, {"semver", "app", ">= 1.2.3, < 1.10.0-alpha"},
}

// targets has what else a constraint can be about.
var targets = [][2]string{
	{"${node.datacenter}", "dc2"}, {"${node.pool}", jobfeature.SparePool}, {"${node.class}", "other"}, {"${attr.kernel.name}", "plan9"}, {"${attr.absent}", "a"}, {"${meta.rack}", "${meta.rack}"},
}

func operatorJobs() (jobs []job) {
	const everywhere = "finishes=true wildcard=dc* node_pool=all"
	// The places take turns, since a constraint counts the same in each.
	places := []string{"constraint", "group.constraint", "group.task.constraint"}
	for i, c := range comparisons {
		hcl := fmt.Sprintf(`attribute = "${meta.%s}"; operator = %q; value = %q`, c[1], c[0], c[2])
		jobs = append(jobs, custom(fmt.Sprint("constraint", i+1), api.JobTypeSysbatch, wording.Either(c[0] == "is_not_set", everywhere, "finishes=true"), places[i%3], hcl))
		if !strings.HasPrefix(c[0], "is_") && i%2 == 0 {
			// It outweighs the job's own liking for the victim, if only the second client matches.
			jobs = append(jobs, custom(fmt.Sprint("affinity", i+1), api.JobTypeBatch, "finishes=true", []string{"affinity", "group.task.affinity"}[i/2%2], hcl+"; weight = 100"))
		}
	}
	for i, t := range targets {
		jobs = append(jobs, custom(fmt.Sprint("target", i+1), api.JobTypeSysbatch, everywhere, places[i%3], fmt.Sprintf(`attribute = %q; value = %q`, t[0], t[1])))
	}
	return jobs
}

// limitJobs has jobs at the edge of what the victim has, and over it.
func limitJobs() (jobs []job) {
	const resources, port = "group.task.resources", "group.network.port"
	add := func(name string, edits ...string) {
		jobs = append(jobs, custom(name, api.JobTypeService, "placement=pinned", edits...), custom(name+"-all", api.JobTypeSystem, "constraint=c1", edits...))
	}
	for i, name := range []string{"edge", "over"} {
		add(name+"-memory", resources, fmt.Sprint("memory = ", jobfeature.Roomy-jobfeature.ReservedMemory+i))
		add(name+"-cpu", resources, fmt.Sprint("cpu = ", jobfeature.Roomy-jobfeature.ReservedCPU+i))
		add(name+"-low-port", port, fmt.Sprint(`LABEL = "http"; static = `, jobfeature.FirstReservedPort-1+i))
		add(name+"-high-port", port, fmt.Sprint(`LABEL = "http"; static = `, jobfeature.LastReservedPort+1-i))
	}
	// What runs beside the main task counts with it. What runs only before or after it does not.
	for _, hook := range []string{"prestart", "poststart", "poststop"} {
		for _, sidecar := range wording.Either(hook == "poststop", []string{"hook"}, []string{"hook", "sidecar"}) {
			jobs = append(jobs, custom("edge-"+hook+"-"+sidecar, api.JobTypeService, "placement=pinned "+sidecar+"="+hook, resources, fmt.Sprint("memory = ", jobfeature.Roomy-jobfeature.ReservedMemory)))
		}
	}
	add("over-reserved-elsewhere", port, fmt.Sprintf(`LABEL = "http"; host_network = %q; static = %d`, jobfeature.HostNetwork, jobfeature.FirstReservedPort))
	add("edge-memory-max", resources, fmt.Sprint("memory_max = ", 2*jobfeature.Roomy))
	add("edge-memory-unlimited", resources, "memory_max = -1")
	add("over-disk", "group.ephemeral_disk", "size = 2000000000")
	add("over-cores", resources, "cores = 1000")
	add("over-network", port, `LABEL = "http"; host_network = "absent"`)
	add("over-cni", "group.network", `mode = "cni/absent"`)
	add("edge-bandwidth", resources+".network", "mbits = 1000")
	add("edge-task-port", resources+".network.port", `LABEL = "http"; static = 7001`)
	add("edge-cores", resources, "cores = 1")
	add("edge-named-network", port, `LABEL = "http"; host_network = "${meta.rack}"`)
	add("over-driver", "group.task", `driver = "absent"`)
	add("over-device", resources+".device", `LABEL = "gpu"`)
	add("over-volume", "group.volume", `LABEL = "data"; type = "host"; source = "absent"`)
	add("over-csi", "group.volume", `LABEL = "data"; type = "csi"; source = "absent"; access_mode = "single-node-writer"; attachment_mode = "file-system"`)
	add("over-datacenter", "", `datacenters = ["absent"]`)
	return jobs
}

// remainderJobs has a holder, and jobs that just fit the victim and just do not beside none, one and two of its allocations.
func remainderJobs() []job {
	const held = 1000
	jobs := []job{custom("holder", service, fmt.Sprintf("placement=pinned cpu=%d memory=%[1]d", held), "group.ephemeral_disk", fmt.Sprint("size = ", held))}
	for _, resource := range []struct {
		block, field string
		total        int
	}{
		{"group.task.resources", "cpu", jobfeature.Roomy - jobfeature.ReservedCPU},
		{"group.task.resources", "memory", jobfeature.Roomy - jobfeature.ReservedMemory},
		{"group.ephemeral_disk", "size", jobfeature.SmallDisk - jobfeature.ReservedDisk},
	} {
		for holders := range 3 {
			for over := range 2 {
				amount := resource.total - holders*held + over
				jobs = append(jobs, custom(fmt.Sprint("rest-", resource.field, "-", amount), service, "placement=pinned", resource.block, fmt.Sprint(resource.field, " = ", amount)))
			}
		}
	}
	return jobs
}

func spreadJobs() []job {
	const anywhere = "wildcard=dc* node_pool=all count=2 max_parallel=4"
	const byDatacenter = `attribute = "${node.datacenter}"; weight = 100`
	return []job{
		custom("even", api.JobTypeService, anywhere, "spread", byDatacenter),
		custom("targeted", api.JobTypeService, anywhere, "group.spread", byDatacenter, "group.spread.target", `LABEL = "dc2"; percent = 75`),
		custom("implied", api.JobTypeService, anywhere, "group.spread", `attribute = "${meta.rack}"; weight = 100`, "group.spread.target", `LABEL = "c"; percent = 100`),
		custom("shunned", api.JobTypeService, anywhere, "group.spread", byDatacenter, "group.spread.target", `LABEL = "dc2"; percent = 0`),
		custom("missing", api.JobTypeService, anywhere, "spread", `attribute = "${meta.rack}"; weight = 30`, "group.spread", byDatacenter),
		custom("repelled", api.JobTypeService, anywhere, "group.task.affinity", `attribute = "${node.datacenter}"; value = "dc1"; weight = -100`),
		custom("racks", api.JobTypeService, anywhere, "constraint", `distinct_property = "${meta.rack}"`),
		custom("pairs", api.JobTypeService, anywhere+" second_group=other", "constraint", `distinct_property = "${meta.rack}"; value = "2"`),
		custom("hosts", api.JobTypeService, "count=2 second_group=other", "constraint", `distinct_hosts = true`),
	}
}

// shareJobs run on three nodes. Their percentages come to less than one node, just under and over one, a half, and all.
func shareJobs() (jobs []job) {
	for _, percent := range []int{1, 33, 34, 50, 100} {
		jobs = append(jobs, custom(fmt.Sprint("percent", percent), api.JobTypeSystem, "wildcard=dc* system_canary=manual", "group.update", fmt.Sprint("max_parallel = 3; canary = ", percent)))
	}
	jobs = append(jobs, custom("overridden", api.JobTypeSystem, "wildcard=dc*", "update", "max_parallel = 3", "group.update", `max_parallel = 1; min_healthy_time = "1s"`))
	for i := range jobs {
		jobs[i].needs = &release.SystemDeployments
	}
	return jobs
}

// volumeModeJobs each have a volume that offers one access mode, and ask for that one or another.
func volumeModeJobs() (jobs []job) {
	for _, offered := range jobfeature.VolumeModes {
		for _, asked := range jobfeature.VolumeModes {
			j := custom(strings.ReplaceAll(asked+"-of-"+offered, "single-node-", ""), service, "placement=pinned count=2 dynamic_volume="+asked)
			j.Slot, j.volumeModes, j.needs = len(jobs), []string{offered}, &release.DynamicHostVolumes
			jobs = append(jobs, j)
		}
	}
	return jobs
}
