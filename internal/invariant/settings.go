package invariant

import (
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var settingsKept = Invariant{
	Check: "settings-kept",
	Rule:  "A node is, has and reserves what its agent is told, and an agent with drain_on_shutdown leaves only once its allocations have ended or the deadline is over.",
	Docs:  "docs/configuration/client",
	Kinds: []string{"node-differs", "reserved-differs", "not-drained", "left-too-soon"},
	needs: inspections,
	always: func(j *judge) {
		for _, f := range j.Faults {
			if drain := history.Value(j.Settings.Get(f.Host).At(f.From)).DrainOnShutdown; f.ShutsDown && drain != nil && f.From > j.ReplacedAt {
				j.judgeShutdown(f, drain)
			}
		}
	},
	settled: func(j *judge, t history.Time) {
		for _, s := range j.nodes.during(t, t) {
			node := s.At(t)
			if node == nil {
				continue
			}
			settings := j.Settings.Get(node.Name)
			// A reload changes what the agent reports, and not what its node reserves.
			started := j.LastStart(node.Name, t)
			since := settings.Between(started, t)
			if i := slices.IndexFunc(since, func(s history.State[history.Settings]) bool { return s.At >= started }); i >= 0 && j.connected(node.ID, t, t) {
				j.judgeReserved(node, since[i].Value.Reserved, t)
				j.judgeNodeSettings(node, since[i].Value.Node, t)
			}
		}
	},
}

func (j *judge) judgeNodeSettings(node *history.Node, want history.NodeSettings, t history.Time) {
	r := node.NodeResources
	has := history.NodeSettings{
		Datacenter: node.Datacenter, NodeClass: node.NodeClass, NodePool: node.NodePool, NodeMaxAllocs: node.NodeMaxAllocs,
		MinDynamicPort: r.MinDynamicPort, MaxDynamicPort: r.MaxDynamicPort, MemoryMB: r.Memory.MemoryMB,
	}
	if !holdsAll(reflect.ValueOf(want), reflect.ValueOf(has)) {
		j.violate("node-differs", t, ofAgent(node.Name), "%s is registered as %+v, and is configured as %+v", node.Name, has, want)
	}
}

func (j *judge) judgeReserved(node *history.Node, want history.Reserved, t history.Time) {
	has := node.ReservedResources
	// Reserved cores are added to the reserved MHz.
	if has.CPU.Shares < want.CPU.Shares || has.Memory.MemoryMB != want.Memory.MemoryMB || has.Disk != want.Disk || has.Networks != want.Networks {
		j.violate("reserved-differs", t, ofAgent(node.Name), "%s reserves %d MHz, %d MB, %d MB of disk and the ports %q, and is told to reserve %d, %d, %d and %q", node.Name,
			has.CPU.Shares, has.Memory.MemoryMB, has.Disk.DiskMB, has.Networks.ReservedHostPorts, want.CPU.Shares, want.Memory.MemoryMB, want.Disk.DiskMB, want.Networks.ReservedHostPorts)
	}
}

func (j *judge) judgeShutdown(stop *history.FaultSpan, drain *history.Drain) {
	i := slices.IndexFunc(j.Agents, func(e history.State[history.AgentEvent]) bool {
		return e.At > stop.From && e.Value.Host == stop.Host && e.Value.Kind == history.AgentExited
	})
	k := slices.IndexFunc(j.Nodes.All, func(s *nodeSeries) bool {
		return s.First().Name == stop.Host && !j.abandoned(s, stop.From) && s.Ever(stop.From, stop.From, (*history.Node).Ready)
	})
	if i < 0 || k < 0 {
		return
	}
	exited, node := j.Agents[i].At, j.Nodes.All[k]
	if slices.ContainsFunc(j.faults.during(stop.From-Resync, exited), func(f *history.FaultSpan) bool { return f != stop && (j.Affects(f, stop.Host) || f.Host == stop.Host) }) {
		j.unchecked("%s may have been out of touch with the servers as it shut down", stop.Host)
		return
	}
	if !node.Ever(stop.From, exited+lateBy, isDraining) {
		j.violate("not-drained", exited, ofAgent(stop.Host), "%s shut down without a drain, in spite of drain_on_shutdown", stop.Host)
		return
	}
	if exited-stop.From > drain.Deadline-deadlineLeeway || j.mayHave(history.DrainNode, stop.From, exited) {
		return
	}
	for _, s := range j.nodeAllocs[node.First().ID].during(stop.From, stop.From) {
		a := s.Known(exited + lateBy)
		v, known := j.versionOf(a)
		if !known || drain.IgnoreSystemJobs && v.kind() == api.JobTypeSystem || j.purged(a, exited) {
			continue
		}
		if runsOn := slices.ContainsFunc(j.ProcessesOf(a.ID), func(p *history.Life) bool { return p.AliveAt(exited) }); runsOn || !a.Ended() || a.Lost() {
			j.violate("left-too-soon", exited, ofAllocs(a), "%s shut down %s into its drain, before the servers had heard of the end of %s", stop.Host, history.Seconds(exited-stop.From), a.Label())
		}
	}
}
