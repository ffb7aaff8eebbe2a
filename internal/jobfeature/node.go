package jobfeature

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// What NodeSettings give a node, and features ask for.
const (
	SparePool      = "spare"
	HostNetwork    = "inside"
	ReadOnlyVolume = "archive"
	NumberedVolume = "shard"
)

// Roomy is the MHz and the MB of a node with the setting "roomy". Jobs take so little of that, that bin packing never
// decides between nodes, and the order in which jobs are scheduled makes no difference.
const Roomy = 250_000

// SmallDisk is the MB of a node with the setting "small disk".
const SmallDisk = 10_000

// What the setting "reserved" keeps from jobs.
const (
	ReservedCPU, ReservedMemory         = 50, 40
	ReservedDisk                        = 100
	FirstReservedPort, LastReservedPort = 20000, 31900
)

// NodeSetting is a way in which a client's configuration can differ from a plain one.
type NodeSetting struct {
	Name  string
	Needs *release.Feature
	// Explored is set if it matters to any job, so that the explorer tries it.
	Explored bool
	add      func(agent, client body)
}

// NodeSettings lists them.
var NodeSettings = []NodeSetting{
	{Name: "roomy", add: func(_, client body) { client.set("cpu_total_compute", Roomy).set("memory_total_mb", Roomy) }},
	// Collecting each task's usage every second would take a tenth of a packed run.
	{Name: "few statistics", add: func(agent, _ body) { agent.add("telemetry").set("collection_interval", "1m") }},
	{Name: "metrics", add: func(agent, _ body) {
		agent.block("telemetry").set("collection_interval", "1s").set("publish_allocation_metrics", true).set("publish_node_metrics", true)
	}},
	{Name: "trace logs", add: func(agent, _ body) { agent.set("log_level", "TRACE") }},
	{Name: "reserved", Explored: true, add: func(_, client body) {
		client.add("reserved").set("cpu", ReservedCPU).set("memory", ReservedMemory).set("disk", ReservedDisk).set("reserved_ports", fmt.Sprint(FirstReservedPort, "-", LastReservedPort))
	}},
	{Name: "small disk", add: func(_, client body) { client.set("disk_total_mb", SmallDisk).set("disk_free_mb", SmallDisk) }},
	{Name: "reserved core", add: func(_, client body) { client.block("reserved").set("cores", "0") }},
	{Name: "port range", add: func(_, client body) { client.set("min_dynamic_port", 25000).set("max_dynamic_port", 32200) }},
	{Name: "quick kills", Explored: true, add: func(_, client body) { client.set("max_kill_timeout", "1s") }},
	{Name: "drains", Needs: &release.DrainOnShutdown, Explored: true, add: func(agent, client body) {
		agent.set("leave_on_interrupt", true)
		client.add("drain_on_shutdown").set("deadline", "5s")
	}},
	{Name: "drains but for system jobs", Needs: &release.DrainOnShutdown, add: func(agent, client body) {
		agent.set("leave_on_interrupt", true)
		client.add("drain_on_shutdown").set("deadline", "5s").set("ignore_system_jobs", true)
	}},
	{Name: "few allocations", Needs: &release.FieldsOf111, add: func(_, client body) { client.set("node_max_allocs", 3) }},
	{Name: "spare pool", Needs: &release.NodePools, add: func(_, client body) { client.set("node_pool", SparePool) }},
	{Name: "host network", add: func(_, client body) { client.add("host_network", HostNetwork).set("interface", "lo") }},
	{Name: "volumes", add: func(_, client body) {
		client.add("host_volume", ReadOnlyVolume).set("path", "@DIR@").set("read_only", true)
		for _, index := range of("[0] [1] [2] [3]") {
			client.add("host_volume", NumberedVolume+index).set("path", "@DIR@")
		}
	}},
	{Name: "first rack", add: func(_, client body) {
		client.add("meta").set("rack", "a").set("level", "2").set("load", "0.5").set("zones", "x,y").set("app", "1.2.3")
	}},
	{Name: "second rack", add: func(_, client body) {
		client.add("meta").set("rack", "c").set("level", "10").set("load", "1.5").set("zones", "y,z").set("app", "1.10.0-beta1")
	}},
}

// OfferedBy reports whether a release has the setting.
func (n NodeSetting) OfferedBy(nomad release.Version) bool {
	return n.Needs == nil || nomad.Has(*n.Needs)
}

// NodeHCL writes a client's configuration with some of NodeSettings.
func NodeHCL(names ...string) []byte {
	file := hclwrite.NewEmptyFile()
	agent := body{file.Body()}
	client := agent.add("client")
	for _, setting := range NodeSettings {
		if slices.Contains(names, setting.Name) {
			setting.add(agent, client)
		}
	}
	agent.sort()
	return hclwrite.Format(file.Bytes())
}

// VolumeModes are the access modes that a dynamic host volume can offer.
var VolumeModes = of("single-node-writer single-node-single-writer single-node-multi-writer single-node-reader-only")

// VolumeHCL writes a dynamic host volume on one node, for the feature dynamic_volume.
func VolumeHCL(name, node string, modes []string) []byte {
	file := hclwrite.NewEmptyFile()
	volume := body{file.Body()}.set("type", "host").set("name", name).set("plugin_id", "mkdir")
	volume.add("constraint").onNode(node)
	for _, mode := range modes {
		volume.add("capability").set("access_mode", mode).set("attachment_mode", "file-system")
	}
	return hclwrite.Format(file.Bytes())
}
