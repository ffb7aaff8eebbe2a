package jobfeature

import (
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// policyFeatures say when a job runs, and what Nomad does about its failures, updates and nodes.
var policyFeatures = []Feature{
	{Name: "periodic", Choices: of("often yearly"), Types: finishing, Fixed: true, Share: .12, Racy: of("often"), Without: of("parameterized"), add: func(s *spec, choice string) {
		s.job.add("periodic").set("cron", wording.Either(choice == "often", "*/10 * * * * * *", NeverSoon)).set("prohibit_overlap", true)
	}},
	{Name: "parameterized", Choices: of("true"), Types: finishing, Fixed: true, Share: .12, add: func(s *spec, _ string) {
		s.job.add("parameterized").set("payload", "optional").set("meta_optional", []string{"colour"})
		s.task.add("dispatch_payload").set("file", "payload")
	}},
	// Its limits are the least and the most that a job is scaled to.
	{Name: "scaling", Choices: of("3"), Types: counted, add: func(s *spec, n string) { s.group.add("scaling").set("min", 0).set("max", number(n)) }},
	{Name: "lost_after", Choices: of("10m 10m 10m 8s"), Needs: &release.Disconnects, Share: .55, add: func(s *spec, d string) {
		s.disconnect("lost_after", "max_client_disconnect", d)
	}},
	{Name: "stop_on_client_after", Choices: of("4s"), Types: counted, Share: .08, Without: of("lost_after"), add: func(s *spec, d string) {
		if s.Features["lost_after"] == "" { // Nomad refuses the two together
			s.disconnect("stop_on_client_after", "stop_after_client_disconnect", d)
		}
	}},
	{Name: "replace", Choices: of("false"), Types: counted, Needs: &release.DisconnectBlock, Share: .15, With: always("lost_after", "10m"), add: func(s *spec, _ string) {
		s.group.block("disconnect").set("replace", false)
	}},
	{
		Name: "reconcile", Choices: of("keep_original keep_replacement longest_running"), Types: counted, Needs: &release.DisconnectBlock, Share: .25,
		With: always("lost_after", "10m"), add: func(s *spec, choice string) { s.group.block("disconnect").set("reconcile", choice) },
	},
	{Name: "restart", Choices: of("1 2"), Share: .2, add: func(s *spec, n string) { s.group.block("restart").set("attempts", number(n)).set("delay", "1s") }},
	{Name: "restart_mode", Choices: of("delay"), Share: .04, add: func(s *spec, mode string) {
		if restart := s.group.block("restart").set("mode", mode); s.Features["restart"] == "" {
			restart.set("attempts", 1).set("delay", "1s") // Nomad refuses this mode with no attempts
		}
	}},
	{Name: "reschedule", Choices: of("never once late exponential"), Types: counted, Share: .25, add: func(s *spec, choice string) {
		switch choice {
		case "never":
			s.group.remove("reschedule").add("reschedule").set("attempts", 0).set("unlimited", false)
		case "once":
			s.limitReschedules(1)
		case "late":
			s.reschedule.set("delay", "10m")
		default:
			s.reschedule.set("delay_function", choice).set("max_delay", "6s")
		}
	}},
	{Name: "canary", Choices: of("manual manual auto"), Types: services, Share: .35, add: func(s *spec, choice string) { s.canary(1, choice) }},
	// A system job's canary is a percentage of the nodes.
	{Name: "system_canary", Choices: of("manual auto"), Types: systems, Needs: &release.SystemDeployments, Share: .25, add: func(s *spec, choice string) {
		s.canary(50, choice)
	}},
	{Name: "max_parallel", Choices: of("2"), Types: lasting, Share: .2, With: always("count", "3"), add: func(s *spec, n string) { s.update.set("max_parallel", number(n)) }},
	{Name: "stagger", Choices: of("3s"), Types: systems, Share: .2, add: func(s *spec, d string) { s.job.add("update").set("max_parallel", 1).set("stagger", d) }},
	{Name: "auto_revert", Choices: of("true"), Types: services, Share: .15, add: func(s *spec, _ string) { s.update.set("auto_revert", true) }},
	{Name: "health_check", Choices: of("task_states"), Types: services, add: func(s *spec, mode string) { s.update.set("health_check", mode) }},
	{Name: "min_healthy_time", Choices: of("3s " + Outlasts), Types: lasting, Share: .1, Stalls: of(Outlasts), add: func(s *spec, d string) { s.update.set("min_healthy_time", d) }},
	{Name: "deadline", Choices: of("short long"), Types: services, Share: .12, Racy: of("short"), add: func(s *spec, choice string) {
		if choice == "long" {
			s.update.set("healthy_deadline", "15m").set("progress_deadline", "20m")
		} else if s.Features["min_healthy_time"] != Outlasts { // Nomad refuses a deadline that comes before that
			s.update.set("healthy_deadline", "5s").set("progress_deadline", "6s")
		}
	}},
	{Name: "migrate", Choices: of("3s " + Outlasts), Types: services, Share: .15, With: always("count", "3"), Stalls: of(Outlasts), add: func(s *spec, d string) {
		s.group.block("migrate").set("min_healthy_time", d)
	}},
	{Name: "migrate_parallel", Choices: of("2"), Types: services, With: always("count", "3"), add: func(s *spec, n string) {
		s.group.block("migrate").set("max_parallel", number(n))
	}},
}

// NeverSoon is a cron line that launches nothing by itself, on whatever day a scenario runs.
const NeverSoon = "0 0 0 1 1 * 2099"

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
