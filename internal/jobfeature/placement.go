package jobfeature

import (
	"cmp"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// placementFeatures say where a job runs, and in what shape.
var placementFeatures = []Feature{
	{Name: "count", Choices: of("2 2 3"), AddsAllocs: true, Types: counted, Share: .5, add: func(s *spec, n string) { s.group.set("count", number(n)) }},
	{
		Name: "placement", Choices: of("distinct spread pinned datacenter targets rack"), Types: counted, Share: .4, add: addPlacement,
		With: map[string]Choices{"distinct": {"count": "2"}, "spread": {"count": "2"}, "datacenter": {"count": "2"}, "targets": {"count": "3"}},
	},
	{Name: "constraint", Choices: of("c1 c2 rack"), Types: perNode, Share: .1, Stalls: of("c2"), add: func(s *spec, choice string) {
		if choice == "rack" {
			s.avoidRackB()
		} else {
			s.group.add("constraint").onNode(choice)
		}
	}},
	{Name: "weight", Choices: of("90"), Types: counted, add: func(s *spec, n string) {
		if block := cmp.Or(s.group.FirstMatchingBlock("spread", nil), s.group.FirstMatchingBlock("affinity", nil)); block != nil {
			body{block.Body()}.set("weight", number(n))
		}
	}},
	{Name: "datacenters", Choices: of("dc1,dc2 dc2"), AddsAllocs: true, Share: .15, Stalls: of("dc2"), add: func(s *spec, list string) {
		s.job.set("datacenters", strings.Split(list, ","))
	}},
	{Name: "wildcard", Choices: of("dc*"), AddsAllocs: true, Needs: &release.WildcardDCs, Without: of("datacenters"), add: func(s *spec, pattern string) {
		s.job.set("datacenters", []string{pattern})
	}},
	{Name: "node_pool", Choices: of("all " + SparePool), AddsAllocs: true, Needs: &release.NodePools, Configured: true, Stalls: of(SparePool), add: func(s *spec, pool string) {
		s.job.set("node_pool", pool)
	}},
	{Name: "namespace", Choices: of("team"), Configured: true, Fixed: true, add: func(s *spec, name string) { s.job.set("namespace", name) }},
	{Name: "priority", Choices: of("20 80"), Share: .15, add: func(s *spec, n string) { s.job.set("priority", number(n)) }},
	{Name: "all_at_once", Choices: of("true"), add: func(s *spec, _ string) { s.job.set("all_at_once", true) }},
	{Name: "group", Choices: of("renamed"), add: func(s *spec, name string) {
		s.job.FirstMatchingBlock("group", []string{"app"}).SetLabels([]string{name})
	}},
	{Name: "second_group", Choices: of("other"), Share: .05, add: func(s *spec, name string) { s.addGroup(name) }},
}

func addPlacement(s *spec, choice string) {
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
		s.avoidRackB()
	default:
		s.group.remove("affinity").add("constraint").onNode("c1")
	}
}

func (s *spec) avoidRackB() {
	s.group.add("constraint").set("attribute", "${meta.rack}").set("operator", "!=").set("value", "b")
}
