package jobfeature

import (
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// resourceFeatures are what a job takes of a node.
var resourceFeatures = []Feature{
	{Name: "memory", Choices: of("1200 700"), Share: .3, add: func(s *spec, mb string) { s.task.block("resources").set("memory", number(mb)) }},
	{Name: "memory_max", Choices: of("1500"), Configured: true, add: func(s *spec, mb string) { s.task.block("resources").set("memory_max", number(mb)) }},
	{Name: "cpu", Choices: of("300"), Share: .05, add: func(s *spec, mhz string) { s.task.block("resources").set("cpu", number(mhz)) }},
	// On a machine with two cores, an old and a new allocation leave none for their neighbours, which then fail to start.
	{Name: "cores", Choices: of("1"), Root: true, Alone: true, Without: of("cpu"), add: func(s *spec, n string) { s.task.block("resources").set("cores", number(n)) }},
	{Name: "port", Choices: of("dynamic static static"), Share: .3, add: func(s *spec, choice string) {
		if port := s.port(); choice == "static" {
			port.set("static", 7001+s.Slot)
		}
	}},
	{Name: "host_network", Choices: of(HostNetwork), Configured: true, add: func(s *spec, name string) {
		s.group.block("network").add("port", "admin").set("host_network", name)
	}},
	{Name: "volume", Choices: of("aaa"), Share: .05, add: func(s *spec, source string) {
		s.group.add("volume", "static").set("type", "host").set("source", source)
	}},
	{Name: "read_only_volume", Choices: of("read write"), Configured: true, Stalls: of("write"), add: func(s *spec, use string) {
		s.group.add("volume", "archive").set("type", "host").set("source", ReadOnlyVolume).set("read_only", use == "read")
	}},
	{Name: "per_alloc_volume", Choices: of(NumberedVolume), Types: counted, Configured: true, Without: of("canary periodic parameterized"), add: func(s *spec, source string) {
		s.group.add("volume", "own").set("type", "host").set("source", source).set("per_alloc", true)
	}},
	{
		Name: "dynamic_volume", Choices: of("single-node-writer single-node-single-writer single-node-multi-writer single-node-reader-only sticky"), Types: counted, Needs: &release.DynamicHostVolumes, Share: .1,
		add: func(s *spec, mode string) {
			volume := s.group.add("volume", "data").set("type", "host").set("source", s.Volume()).set("attachment_mode", "file-system")
			switch volume.set("access_mode", mode); mode {
			case "sticky":
				volume.set("access_mode", "single-node-writer").set("sticky", true)
			case "single-node-reader-only":
				volume.set("read_only", true)
			}
		},
	},
	{Name: "driver", Choices: of("exec"), AddsProcess: true, Root: true, add: func(s *spec, driver string) { s.task.set("driver", driver) }},
	{Name: "mount", Choices: of("writable read-only read-only-volume"), Root: true, With: always("driver", "exec"), add: func(s *spec, mode string) {
		s.group.add("volume", "mounted").set("type", "host").set("source", "bbb").set("read_only", mode == "read-only-volume")
		s.task.add("volume_mount").set("volume", "mounted").set("destination", "/mnt/data").set("read_only", mode == "read-only")
	}},
	{Name: "disk", Choices: of("sticky migrate"), Types: counted, Share: .08, add: func(s *spec, choice string) {
		s.group.add("ephemeral_disk").set(choice, true)
		// Each allocation leaves files, which show whose data a later one was given.
		s.script += "echo >$NOMAD_ALLOC_DIR/data/$NOMAD_ALLOC_ID; echo >$NOMAD_TASK_DIR/$NOMAD_ALLOC_ID; "
	}},
}

func (s *spec) port() body { return s.group.block("network").block("port", "http") }
