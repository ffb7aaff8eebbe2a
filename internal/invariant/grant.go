package invariant

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var resourcesGranted = Invariant{
	Check: "resources-granted",
	Rule:  "An allocation is given the CPU, cores, memory, disk and ports that its job version asks for, out of what its node has and does not reserve.",
	Docs:  "docs/job-specification/resources",
	Kinds: []string{"not-as-asked", "reserved", "port-out-of-range", "node-overbooked"},
	needs: inspections,
	placement: func(j *judge, s *allocSeries) {
		var judged *api.TaskGroup
		for _, state := range s.States {
			if a := state.Value; a != nil && unfinished(a) {
				if v, ok := j.versionOf(a); ok && v.group != judged {
					judged = v.group
					j.judgeGrant(a, v, state.At)
				}
			}
		}
		j.judgeSource(s)
	},
}

func (j *judge) judgeGrant(a *history.Alloc, v version, t history.Time) {
	differs := func(what string, given, asked int64) {
		if given != asked {
			j.violate("not-as-asked", t, ofAllocs(a), "%s has %d %s, where job version %d asks for %d", a.Label(), given, what, a.Version.Version, asked)
		}
	}
	oversubscribed := func(c *history.Scheduler) bool { return c.MemoryOversubscriptionEnabled }
	for _, task := range v.group.Tasks {
		asked, given := history.Value(task.Resources), a.AllocatedResources.Tasks[task.Name]
		secrets := int64(history.Value(asked.SecretsMB))
		differs("MB of memory", given.Memory.MemoryMB, int64(history.Value(asked.MemoryMB))+secrets)
		if differs("cores", int64(len(given.CPU.ReservedCores)), int64(history.Value(asked.Cores))); history.Value(asked.Cores) == 0 {
			differs("MHz", given.CPU.Shares, int64(history.Value(asked.CPU)))
		}
		// We learn of a change to the configuration only after the step that made it.
		if limit := int64(history.Value(asked.MemoryMaxMB)); limit > 0 && secrets == 0 && j.Scheduler.Always(t-staleness, t+staleness, oversubscribed) {
			differs("MB as its memory_max", given.Memory.MemoryMaxMB, limit)
		}
	}
	if size := history.Value(v.group.EphemeralDisk).SizeMB; size != nil {
		differs("MB of disk", a.AllocatedResources.Shared.DiskMB, int64(*size))
	}
	for _, network := range v.group.Networks[:min(1, len(v.group.Networks))] {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			given := a.AllocatedResources.Shared.Ports
			if i := slices.IndexFunc(given, func(p history.Port) bool { return p.Label == port.Label }); i < 0 {
				differs("ports labelled "+port.Label, 0, 1)
			} else if port.Value != 0 {
				differs("as its port "+port.Label, int64(given[i].Value), int64(port.Value))
			}
		}
	}
}

// judgeSource checks that a placement took only what its node had to give.
func (j *judge) judgeSource(s *allocSeries) {
	a, t := s.First(), s.Born()
	v, known := j.versionOf(a)
	from := j.placedFrom(s)
	always := func(match func(*history.Node) bool) bool { return j.Nodes.Get(a.NodeID).Always(from, t, match) }
	for _, port := range a.AllocatedResources.Shared.Ports {
		dynamic := known && slices.ContainsFunc(v.group.Networks, func(n *api.NetworkResource) bool {
			return slices.ContainsFunc(n.DynamicPorts, func(p api.Port) bool { return p.Label == port.Label })
		})
		if !port.IgnoreCollision && always(func(n *history.Node) bool {
			return portSet(n.ReservedResources.Networks.ReservedHostPorts).has(port.Value)
		}) {
			j.violate("reserved", t, ofAllocs(a), "%s was given port %d, which its node reserves", a.Label(), port.Value)
		} else if dynamic && always(func(n *history.Node) bool {
			r := n.NodeResources
			return r.MaxDynamicPort > 0 && (port.Value < r.MinDynamicPort || port.Value > r.MaxDynamicPort)
		}) {
			j.violate("port-out-of-range", t, ofAllocs(a), "%s was given port %d, which is outside its node's dynamic range", a.Label(), port.Value)
		}
	}
	for _, core := range a.AllocatedResources.Cores() {
		if always(func(n *history.Node) bool { return slices.Contains(n.ReservedResources.CPU.ReservedByNode, core) }) {
			j.violate("reserved", t, ofAllocs(a), "%s was given core %d, which its node reserves", a.Label(), core)
		}
	}
	booked := func(r resource) int64 { return j.counts().booked[nodeResource{a.NodeID, r}].at(t) }
	if always(func(n *history.Node) bool {
		has := capacityOf(n)
		return booked(cpuMHz) > has.cpu || booked(memoryMB) > has.memory || booked(diskMB) > has.disk || n.NodeMaxAllocs > 0 && booked(allocations) > int64(n.NodeMaxAllocs)
	}) {
		j.violate("node-overbooked", t, ofAllocs(a), "with %s, its node has %d allocations that book %d MHz, %d MB and %d MB of disk, which is more than it has",
			a.Label(), booked(allocations), booked(cpuMHz), booked(memoryMB), booked(diskMB))
	}
}
