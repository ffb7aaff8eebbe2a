package jobfeature

import (
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// ArtifactSource is something to download that every host has: a short answer of its own agent.
const ArtifactSource = "http://127.0.0.1:4646/v1/regions"

// taskFeatures are what a job's tasks are, and what they are given.
var taskFeatures = []Feature{
	{Name: "finishes", Choices: of("true"), Types: finishing, Share: .45, Stalls: of("true"), add: func(s *spec, _ string) { s.command = s.briefCommand() }},
	{Name: "task", Choices: of("fails fails-elsewhere stubborn"), Share: .12, Stalls: of("fails fails-elsewhere"), add: func(s *spec, choice string) {
		if choice == "stubborn" {
			s.script += "trap '' INT TERM; "
			s.task.set("kill_timeout", "3s")
			return
		}
		s.script += wording.Either(choice == "fails", "", "[ "+nodeName+" = c1 ] || ") + "exit 1; "
		// It must fail before it counts as healthy, and endless reschedules would keep the cluster from settling.
		s.update.set("min_healthy_time", "2s")
		s.limitReschedules(wording.Either(s.Packed, 1, 2))
	}},
	{Name: "sidecar", Choices: of("prestart poststart"), AddsProcess: true, Share: .03, add: func(s *spec, hook string) {
		s.addTask(s.group, "sidecar").add("lifecycle").set("hook", hook).set("sidecar", true)
	}},
	{Name: "hook", Choices: of("prestart poststart poststop"), AddsProcess: true, Share: .12, add: func(s *spec, hook string) {
		task := s.addTask(s.group, hook)
		task.block("config").set("args", s.briefCommand())
		task.add("lifecycle").set("hook", hook)
	}},
	{Name: "leader", Choices: of("true"), AddsProcess: true, Share: .06, add: func(s *spec, _ string) {
		s.task.set("leader", true)
		s.addTask(s.group, "follower")
	}},
	{Name: "service", Choices: of("group task"), Needs: &release.Services, Share: .15, add: func(s *spec, owner string) {
		s.port()
		service := wording.Either(owner == "group", s.group, s.task).add("service")
		service.set("name", s.Name).set("port", "http").set("provider", "nomad").set("tags", []string{"all"}).set("canary_tags", []string{"new"})
	}},
	{Name: "check", Choices: of("tcp http"), Types: lasting, Needs: &release.ServiceChecks, Share: .05, add: func(s *spec, kind string) {
		s.port()
		s.command = []string{"httpd", "-f", "-p", "${NOMAD_PORT_http}", "-h", "${NOMAD_TASK_DIR}"}
		service := s.group.add("service").set("name", s.Name+"-ok").set("port", "http").set("provider", "nomad")
		if check := service.add("check").set("type", kind).set("interval", "1s").set("timeout", "5s"); kind == "http" {
			check.set("path", "/")
			s.script += "echo >$NOMAD_TASK_DIR/index.html; "
		}
	}},
	{Name: "template", Choices: of("restart signal script noop"), Needs: &release.Variables, Share: .2, add: addTemplate},
	{Name: "secret", Choices: of("600 640"), Share: .05, add: func(s *spec, perms string) {
		s.task.add("template").set("data", `{{env "NOMAD_ALLOC_NAME"}}`).set("destination", "secrets/name").set("perms", perms)
	}},
	{Name: "template_env", Choices: of("true"), add: func(s *spec, _ string) {
		s.task.add("template").set("data", "NOMAD_RENDERED=1").set("destination", "local/env").set("env", true)
	}},
	{Name: "secret_block", Choices: of("nomad"), Needs: &release.FieldsOf111, With: always("template", "noop"), Configured: true, add: func(s *spec, provider string) {
		s.task.add("secret", "paint").set("provider", provider).set("path", s.Variable()).add("config").set("namespace", s.Namespace())
	}},
	{Name: "artifact", Choices: of("local/regions"), AddsProcess: true, Configured: true, add: func(s *spec, destination string) {
		s.task.add("artifact").set("source", ArtifactSource).set("destination", destination).set("mode", "file")
	}},
	{Name: "identity", Choices: of("env file"), Needs: &release.TaskIdentity, add: func(s *spec, place string) { s.task.add("identity").set(place, true) }},
	{Name: "user", Choices: of("daemon"), Root: true, With: always("driver", "exec"), add: func(s *spec, name string) { s.task.set("user", name) }},
	{Name: "logs", Choices: of("2"), AddsProcess: true, add: func(s *spec, n string) { s.task.remove("logs").add("logs").set("max_files", number(n)) }},
	{Name: "meta", Choices: of("1 2"), Share: .05, add: func(s *spec, n string) {
		s.job.add("meta").set("revision", "0").set("owner", "us")
		s.group.add("meta").set("revision", n)
	}},
	{Name: "env", Choices: of("1 2 3"), add: func(s *spec, n string) { s.task.block("env").set("REVISION", n).set("WHERE", nodeName) }},
	{Name: "shutdown_delay", Choices: of("3s 5m"), Share: .25, Stalls: of("5m"), add: func(s *spec, d string) { s.task.set("shutdown_delay", d) }},
	{Name: "group_shutdown_delay", Choices: of("2s"), Share: .06, add: func(s *spec, d string) { s.group.set("shutdown_delay", d) }},
	{Name: "kill_timeout", Choices: of("2s 3s"), add: func(s *spec, d string) { s.task.set("kill_timeout", d) }},
	{Name: "kill_signal", Choices: of("SIGTERM"), add: func(s *spec, signal string) { s.task.set("kill_signal", signal) }},
}

// briefCommand ends by itself. On a packed cluster it does so at once, or it would be chance whether Settle waits for it.
func (s *spec) briefCommand() []string { return wording.Either(s.Packed, of("true"), of("sleep 1")) }

func addTemplate(s *spec, mode string) {
	template := s.task.add("template").set("data", `{{with nomadVar "`+s.Variable()+`"}}{{.colour}}{{end}}`)
	template.set("destination", "local/colour").set("change_mode", mode).set("splay", "0s").add("wait").set("min", "100ms").set("max", "200ms")
	switch mode {
	case "signal":
		template.set("change_signal", HarmlessSignal)
	case "script":
		template.add("change_script").set("command", sandbox.Busybox).set("args", []string{"true"}).set("fail_on_error", true)
	}
}
