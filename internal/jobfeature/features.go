package jobfeature

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Feature is a way in which a job can differ from a plain one. To change it is to take another of its choices, or none.
type Feature struct {
	Name    string
	Choices []string
	// Types are the types of job that can have it. Empty means all.
	Types []string
	// Needs is what the release must have, if anything.
	Needs *release.Feature
	// Share is the fraction of the explorer's new jobs that have it. With 0, only updates add it.
	Share float64
	add   func(s *spec, choice string)
}

// Suits reports whether a type of job can have the feature on a release.
func (f Feature) Suits(jobType string, nomad release.Version) bool {
	return (f.Types == nil || slices.Contains(f.Types, jobType)) && (f.Needs == nil || nomad.Has(*f.Needs))
}

var (
	counted   = []string{api.JobTypeService, api.JobTypeBatch}
	lasting   = []string{api.JobTypeService, api.JobTypeSystem}
	services  = []string{api.JobTypeService}
	finishing = []string{api.JobTypeBatch, api.JobTypeSysbatch}
)

// HarmlessSignal is one that a task ignores.
const HarmlessSignal = "SIGWINCH"

// Fixed reports whether Nomad refuses to add the feature to a registered job, or to take it away.
func (f Feature) Fixed() bool { return f.Name == "periodic" || f.Name == "parameterized" }

const nodeName = "${node.unique.name}"

// All lists the features in the order in which they are added, so a later one can override an earlier.
var All = []Feature{
	{"count", of("2 2 3"), counted, nil, .5, func(s *spec, n string) { s.group.set("count", number(n)) }},
	{"placement", of("distinct spread pinned datacenter targets rack"), counted, nil, .4, func(s *spec, choice string) {
		switch choice {
		case "distinct":
			s.group.add("constraint").set("distinct_hosts", true)
		case "spread":
			s.group.remove("affinity").add("spread").set("attribute", nodeName).set("weight", 100)
		case "datacenter":
			s.group.add("constraint").set("distinct_property", "${node.datacenter}").set("value", "2")
		case "targets":
			s.group.remove("affinity").add("spread").set("attribute", nodeName).set("weight", 100).add("target", "c1").set("percent", 60)
		case "rack":
			s.group.add("constraint").set("attribute", "${meta.rack}").set("operator", "!=").set("value", "b")
		default:
			s.group.remove("affinity").add("constraint").onNode("c1")
		}
	}},
	{"constraint", of("c1 c2"), []string{api.JobTypeSystem, api.JobTypeSysbatch}, nil, .1, func(s *spec, node string) { s.group.add("constraint").onNode(node) }},
	{"weight", of("90"), counted, nil, 0, func(s *spec, n string) {
		if block := cmp.Or(s.group.FirstMatchingBlock("spread", nil), s.group.FirstMatchingBlock("affinity", nil)); block != nil {
			body{block.Body()}.set("weight", number(n))
		}
	}},
	{"datacenters", of("dc1,dc2 dc2"), nil, nil, .15, func(s *spec, list string) { s.job.set("datacenters", strings.Split(list, ",")) }},
	{"priority", of("20 80"), nil, nil, .15, func(s *spec, n string) { s.job.set("priority", number(n)) }},
	{"group", of("renamed"), nil, nil, 0, func(s *spec, name string) {
		s.job.FirstMatchingBlock("group", []string{"app"}).SetLabels([]string{name})
	}},

	{"memory", of("1200 700"), nil, nil, .3, func(s *spec, mb string) { s.task.block("resources").set("memory", number(mb)) }},
	{"port", of("static static dynamic"), nil, nil, .3, func(s *spec, choice string) {
		if port := s.group.block("network").block("port", "http"); choice == "static" {
			port.set("static", 7001)
		}
	}},
	{"service", of("nomad"), lasting, &release.Services, .15, func(s *spec, provider string) {
		s.group.block("network").block("port", "http")
		s.group.add("service").set("name", s.Name).set("port", "http").set("provider", provider)
	}},
	{"volume", of("aaa"), nil, nil, .05, func(s *spec, source string) {
		s.group.add("volume", "static").set("type", "host").set("source", source)
	}},
	{"dynamic_volume", of("single-node-writer single-node-single-writer sticky"), counted, &release.DynamicHostVolumes, .1, func(s *spec, mode string) {
		volume := s.group.add("volume", "data").set("type", "host").set("source", "data").set("attachment_mode", "file-system")
		if volume.set("access_mode", mode); mode == "sticky" {
			volume.set("access_mode", "single-node-writer").set("sticky", true)
		}
	}},
	{"disk", of("sticky migrate"), counted, nil, .08, func(s *spec, choice string) { s.group.add("ephemeral_disk").set(choice, true) }},

	{"finishes", of("true"), finishing, nil, .45, func(s *spec, _ string) { s.command = []string{"sleep", "1"} }},
	{"task", of("fails fails-elsewhere stubborn"), nil, nil, .12, func(s *spec, choice string) {
		if choice == "stubborn" {
			s.script += "trap '' INT TERM; "
			s.task.set("kill_timeout", "3s")
			return
		}
		s.script += wording.Either(choice == "fails", "", "[ "+nodeName+" = c1 ] || ") + "exit 1; "
		// It must fail before it counts as healthy, and endless reschedules would keep the cluster from settling.
		s.update.set("min_healthy_time", "2s")
		s.limitReschedules(2)
	}},
	{"sidecar", of("true"), nil, nil, .03, func(s *spec, _ string) {
		s.addTask("sidecar").add("lifecycle").set("hook", "prestart").set("sidecar", true)
	}},
	{"hook", of("prestart poststart poststop"), nil, nil, .12, func(s *spec, hook string) {
		task := s.addTask(hook)
		task.block("config").set("args", []string{"sleep", "1"})
		task.add("lifecycle").set("hook", hook)
	}},
	{"leader", of("true"), nil, nil, .06, func(s *spec, _ string) {
		s.task.set("leader", true)
		s.addTask("follower")
	}},
	{"template", of("restart signal script noop"), nil, &release.Variables, .2, func(s *spec, mode string) {
		template := s.task.add("template").set("data", `{{with nomadVar "`+s.Variable()+`"}}{{.colour}}{{end}}`)
		template.set("destination", "local/colour").set("change_mode", mode).set("splay", "0s").add("wait").set("min", "100ms").set("max", "200ms")
		switch mode {
		case "signal":
			template.set("change_signal", HarmlessSignal)
		case "script":
			template.add("change_script").set("command", sandbox.Busybox).set("args", []string{"true"}).set("fail_on_error", true)
		}
	}},
	{"secret", of("600 640"), nil, nil, .05, func(s *spec, perms string) {
		s.task.add("template").set("data", `{{env "NOMAD_ALLOC_NAME"}}`).set("destination", "secrets/name").set("perms", perms)
	}},
	{"meta", of("1 2"), nil, nil, .05, func(s *spec, n string) { s.group.add("meta").set("revision", n) }},
	{"periodic", of("often yearly"), finishing, nil, .12, func(s *spec, choice string) {
		s.job.add("periodic").set("cron", wording.Either(choice == "often", "*/10 * * * * * *", "@yearly")).set("prohibit_overlap", true)
	}},
	{"parameterized", of("true"), finishing, nil, .12, func(s *spec, _ string) {
		s.job.add("parameterized").set("payload", "optional").set("meta_optional", []string{"colour"})
		s.task.add("dispatch_payload").set("file", "payload")
	}},
	{"env", of("1 2 3"), nil, nil, 0, func(s *spec, n string) { s.task.add("env").set("REVISION", n) }},
	{"shutdown_delay", of("3s 5m"), nil, nil, .25, func(s *spec, d string) { s.task.set("shutdown_delay", d) }},
	{"group_shutdown_delay", of("2s"), nil, nil, .06, func(s *spec, d string) { s.group.set("shutdown_delay", d) }},
	{"kill_timeout", of("2s 3s"), nil, nil, 0, func(s *spec, d string) { s.task.set("kill_timeout", d) }},

	{"lost_after", of("10m 10m 10m 8s"), nil, &release.Disconnects, .55, func(s *spec, d string) { s.disconnect("lost_after", "max_client_disconnect", d) }},
	{"stop_on_client_after", of("4s"), counted, nil, .08, func(s *spec, d string) {
		if s.Features["lost_after"] == "" { // Nomad refuses the two together
			s.disconnect("stop_on_client_after", "stop_after_client_disconnect", d)
		}
	}},
	{"replace", of("false"), counted, &release.DisconnectBlock, .15, func(s *spec, _ string) { s.group.block("disconnect").set("replace", false) }},
	{"reconcile", of("keep_original keep_replacement longest_running"), counted, &release.DisconnectBlock, .25, func(s *spec, choice string) {
		s.group.block("disconnect").set("reconcile", choice)
	}},
	{"restart", of("1 2"), nil, nil, .2, func(s *spec, n string) { s.group.block("restart").set("attempts", number(n)).set("delay", "1s") }},
	{"restart_mode", of("delay"), nil, nil, .04, func(s *spec, mode string) {
		if restart := s.group.block("restart").set("mode", mode); s.Features["restart"] == "" {
			restart.set("attempts", 1).set("delay", "1s") // Nomad refuses this mode with no attempts
		}
	}},
	{"reschedule", of("never once late"), counted, nil, .25, func(s *spec, choice string) {
		switch choice {
		case "never":
			s.group.remove("reschedule").add("reschedule").set("attempts", 0).set("unlimited", false)
		case "once":
			s.limitReschedules(1)
		default:
			s.reschedule.set("delay", "10m")
		}
	}},

	{"canary", of("manual manual auto"), services, nil, .35, func(s *spec, choice string) { s.canary(1, choice) }},
	// A system job's canary is a percentage of the nodes.
	{"system_canary", of("manual auto"), []string{api.JobTypeSystem}, &release.SystemDeployments, .25, func(s *spec, choice string) { s.canary(50, choice) }},
	{"max_parallel", of("2"), lasting, nil, .2, func(s *spec, n string) { s.update.set("max_parallel", number(n)) }},
	{"stagger", of("3s"), []string{api.JobTypeSystem}, nil, .2, func(s *spec, d string) { s.job.add("update").set("max_parallel", 1).set("stagger", d) }},
	{"auto_revert", of("true"), services, nil, .15, func(s *spec, _ string) { s.update.set("auto_revert", true) }},
	{"min_healthy_time", of("3s 2m"), lasting, nil, .1, func(s *spec, d string) { s.update.set("min_healthy_time", d) }},
	{"deadline", of("short"), services, nil, .12, func(s *spec, _ string) {
		if s.Features["min_healthy_time"] != "2m" { // Nomad refuses a deadline that comes before that
			s.update.set("healthy_deadline", "5s").set("progress_deadline", "6s")
		}
	}},
	{"migrate", of("3s 2m"), services, nil, .15, func(s *spec, d string) { s.group.block("migrate").set("min_healthy_time", d) }},
}

// of lists choices. One that is there twice is twice as likely.
func of(choices string) []string { return strings.Fields(choices) }

func number(choice string) int {
	n, _ := strconv.Atoi(choice) // the choices in All are valid numbers
	return n
}

func (s *spec) limitReschedules(attempts int) {
	s.reschedule.set("attempts", attempts).set("interval", "1h").set("unlimited", false)
}

// disconnect sets a field of that block, or the group's field that older releases have in its place.
func (s *spec) disconnect(field, oldField, value string) {
	if s.Nomad.Has(release.DisconnectBlock) {
		s.group.block("disconnect").set(field, value)
	} else {
		s.group.set(oldField, value)
	}
}

func (s *spec) canary(n int, promotion string) {
	if s.update.set("canary", n); promotion == "auto" {
		s.update.set("auto_promote", true)
	}
}
