package invariant

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// fit is whether a group fits on a node, with the reason if the answer is not yes.
type fit struct {
	answer
	reason string
	// kind is set where a node does not fit whatever its load.
	kind string
}

// lower keeps the first reason for the worst answer.
func (f *fit) lower(to answer, format string, args ...any) {
	if to > f.answer {
		*f = fit{answer: to, reason: fmt.Sprintf(format, args...)}
	}
}

// ruleOut lowers the answer to no, with the kind of violation that a placement there would be.
func (f *fit) ruleOut(kind, format string, args ...any) {
	if f.answer != no {
		*f = fit{no, fmt.Sprintf(format, args...), kind}
	}
}

// inScope reports whether a node is in a job's datacenters and pool.
func inScope(node *history.Node, job *api.Job) (f fit) {
	inDatacenter := slices.ContainsFunc(job.Datacenters, func(pattern string) bool {
		matched, _ := path.Match(pattern, node.Datacenter)
		return matched || pattern == "*" || pattern == node.Datacenter
	})
	if !inDatacenter {
		f.ruleOut("wrong-datacenter", "its datacenter %s is not among %v", node.Datacenter, job.Datacenters)
	}
	want, have := cmp.Or(history.Value(job.NodePool), api.NodePoolDefault), cmp.Or(node.NodePool, api.NodePoolDefault)
	if want != api.NodePoolAll && want != have {
		f.ruleOut("wrong-pool", "it is in the pool %s, not %s", have, want)
	}
	return f
}

// fits reports whether a node is the kind that a group asks for, however full it
// is. allocName, which per_alloc volumes go by, may be empty.
func fits(node *history.Node, v version, allocName string) fit {
	f := inScope(node, v.job)
	constraints := slices.Concat(v.job.Constraints, v.group.Constraints)
	for _, task := range v.group.Tasks {
		constraints = append(constraints, task.Constraints...)
	}
	for _, c := range constraints {
		if c.Operand == api.ConstraintDistinctHosts {
			continue // it depends on the node's allocations: see distinctHostsConflicts
		}
		if truth := satisfies(node, c); truth == no {
			f.ruleOut("constraint-unmet", "it does not meet the constraint %q", c.LTarget+" "+c.Operand+" "+c.RTarget)
		} else {
			f.lower(truth, "the constraint %q cannot be evaluated", c.LTarget+" "+c.Operand+" "+c.RTarget)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.group.Volumes)) {
		request := v.group.Volumes[name]
		source := request.Source
		if i := strings.LastIndexByte(allocName, '['); request.PerAlloc && i >= 0 {
			source += allocName[i:]
		}
		switch volume, has := node.HostVolumes[source]; {
		case request.Type != "host" || request.PerAlloc && allocName == "":
			f.lower(maybe, "the volume %s cannot be followed", source)
		case !has:
			f.ruleOut("volume-missing", "it lacks the volume %s", source)
		case volume.ID == "" && volume.ReadOnly && !request.ReadOnly:
			f.ruleOut("volume-read-only", "its volume %s is read-only", source)
		}
	}
	for _, task := range v.group.Tasks {
		if driver := node.Drivers[task.Driver]; !driver.Detected || !driver.Healthy {
			f.ruleOut("driver-missing", "it has no healthy %s driver", task.Driver)
		}
	}
	return f
}

// distinctHostsConflicts returns the allocations that distinct_hosts keeps a group away from.
func distinctHostsConflicts(v version, neighbours []*history.Alloc) []*history.Alloc {
	distinct := func(c *api.Constraint) bool { return c.Operand == api.ConstraintDistinctHosts && c.RTarget != "false" }
	wholeJob := slices.ContainsFunc(v.job.Constraints, distinct)
	// The system scheduler ignores distinct_hosts, and runs every group on every node.
	if v.perNode() || !wholeJob && !slices.ContainsFunc(v.group.Constraints, distinct) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(neighbours), func(a *history.Alloc) bool {
		return a.JobID != *v.job.ID || a.Namespace != *v.job.Namespace || !wholeJob && a.TaskGroup != *v.group.Name
	})
}

// amount is CPU in MHz, and memory and disk in MB.
type amount struct{ cpu, memory, disk int64 }

func (a *amount) addTask(task history.TaskResources) {
	a.cpu, a.memory = a.cpu+task.CPU.Shares, a.memory+task.Memory.MemoryMB
}

func capacityOf(node *history.Node) amount {
	has, keeps := node.NodeResources, node.ReservedResources
	return amount{has.CPU.Shares - keeps.CPU.Shares, has.Memory.MemoryMB - keeps.Memory.MemoryMB, has.Disk.DiskMB - keeps.Disk.DiskMB}
}

// fewPorts is a range of dynamic ports so small that it may be used up.
const fewPorts = 1000

// hasRoom reports whether a node has room for one more allocation of a group. Only yes is certain, because it also adds
// up tasks that never run at the same time.
func (ix *queries) hasRoom(node *history.Node, v version, neighbours []*history.Alloc) fit {
	f := fits(node, v, "")
	if len(distinctHostsConflicts(v, neighbours)) > 0 {
		f.lower(no, "distinct_hosts rules it out")
	}
	if ix.IsShared(node.Name) {
		f.lower(maybe, "it runs other people's work too")
	}
	if node.NodeMaxAllocs > 0 && len(neighbours) >= node.NodeMaxAllocs {
		f.lower(no, "it takes no more allocations")
	}
	for _, request := range v.group.Volumes {
		if request.Sticky || node.HostVolumes[request.Source].ID != "" {
			f.lower(maybe, "claims on dynamic volumes are not recorded")
		}
	}

	need := amount{disk: int64(history.Value(history.Value(v.group.EphemeralDisk).SizeMB))}
	for _, task := range v.group.Tasks {
		r := history.Value(task.Resources)
		need.cpu += int64(history.Value(r.CPU))
		need.memory += int64(history.Value(r.MemoryMB) + history.Value(r.SecretsMB))
		if history.Value(r.Cores) > 0 || len(r.Devices) > 0 || len(r.Networks) > 0 {
			f.lower(maybe, "free cores, devices and task networks are not worked out")
		}
	}
	taken := map[int]bool{}
	for _, a := range neighbours {
		need.disk += a.AllocatedResources.Shared.DiskMB
		for _, task := range a.AllocatedResources.Tasks {
			need.addTask(task)
		}
		for _, port := range a.AllocatedResources.Shared.Ports {
			taken[port.Value] = true
		}
	}
	if has := capacityOf(node); need.cpu > has.cpu || need.memory > has.memory || need.disk > has.disk {
		f.lower(no, "it is full")
	}

	for _, network := range v.group.Networks {
		ports := slices.Concat(network.ReservedPorts, network.DynamicPorts)
		span := node.NodeResources.MaxDynamicPort - node.NodeResources.MinDynamicPort
		if network.Mode != "" && network.Mode != "host" || history.Value(network.MBits) > 0 ||
			slices.ContainsFunc(ports, func(p api.Port) bool { return p.HostNetwork != "" && p.HostNetwork != "default" }) ||
			len(ports) > 0 && node.ReservedResources.Networks.ReservedHostPorts != "" ||
			len(network.DynamicPorts) > 0 && node.NodeResources.MaxDynamicPort > 0 && span < fewPorts {
			f.lower(maybe, "its networks are not worked out")
		}
		if slices.ContainsFunc(network.ReservedPorts, func(p api.Port) bool { return taken[p.Value] }) {
			f.lower(no, "a static port is taken")
		}
	}
	return f
}

// neighbours returns the allocations that hold resources on a node at t.
func (ix *queries) neighbours(nodeID string, t history.Time) []*history.Alloc {
	return allocsAt(ix.nodeAllocs[nodeID], t, func(a *history.Alloc) bool { return !a.Ended() })
}
