package invariant

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// amount is CPU in MHz, and memory and disk in MB.
type amount struct{ cpu, memory, disk int64 }

func (a *amount) addTask(task history.TaskResources) {
	a.cpu, a.memory = a.cpu+task.CPU.Shares, a.memory+task.Memory.MemoryMB
}

func capacityOf(node *history.Node) amount {
	has, keeps := node.NodeResources, node.ReservedResources
	return amount{has.CPU.Shares - keeps.CPU.Shares, has.Memory.MemoryMB - keeps.Memory.MemoryMB, has.Disk.DiskMB - keeps.Disk.DiskMB}
}

// neighbours returns the allocations that hold resources on a node at t.
func (ix *queries) neighbours(nodeID string, t history.Time) []*history.Alloc {
	return allocsAt(ix.nodeAllocs[nodeID], t, notEnded)
}

// hasRoom reports whether a node has room at t for one more allocation of a group. Only yes is certain, because it also
// adds up tasks that never run at the same time.
func (ix *queries) hasRoom(node *history.Node, v version, neighbours []*history.Alloc, t history.Time) fit {
	f := ix.fitsButForCSI(node, v, "")
	if len(distinctHostsConflicts(v, neighbours)) > 0 {
		f.lower(no, "distinct_hosts rules it out")
	}
	for _, limit := range propertyLimits(v) {
		if len(ix.sharingProperty(limit, v, node, t, func(s *allocSeries) bool { return s.Ever(t-staleness, t, notEnded) })) >= limit.most {
			f.lower(no, "distinct_property rules it out")
		}
	}
	if ix.IsShared(node.Name) {
		f.lower(maybe, "it runs other people's work too")
	}
	// The servers wake a blocked evaluation when a client reports the end of an allocation, even of one that they have deleted.
	if slices.ContainsFunc(ix.processes.during(t, t), func(p *history.Life) bool { return p.Host == node.Name && ix.Allocs.Get(p.AllocID).At(t) == nil }) {
		f.lower(maybe, "a task of a deleted allocation still runs there")
	}
	if node.NodeMaxAllocs > 0 && len(neighbours) >= node.NodeMaxAllocs {
		f.lower(no, "it takes no more allocations")
	}
	ix.fitVolumes(&f, node, v, neighbours, t)
	ix.fitCSI(&f, node, v, t)
	fitPorts(&f, node, v, neighbours)

	need, cores := amount{disk: int64(history.Value(history.Value(v.group.EphemeralDisk).SizeMB))}, 0
	for _, task := range v.group.Tasks {
		r := history.Value(task.Resources)
		need.cpu += int64(history.Value(r.CPU))
		need.memory += int64(history.Value(r.MemoryMB) + history.Value(r.SecretsMB))
		if cores += history.Value(r.Cores); len(r.Devices) > 0 || len(r.Networks) > 0 || history.Value(r.NUMA).Affinity == "require" {
			f.lower(maybe, "devices, NUMA and task networks are not worked out")
		}
	}
	if cores > 0 {
		if speed := ix.coreSpeed(node.ID); ix.freeCores(node, neighbours) < cores {
			f.lower(no, "it has too few free cores")
		} else if need.cpu += int64(cores) * speed; speed == 0 {
			f.lower(maybe, "no allocation has shown what one of its cores is worth")
		}
	}
	for _, a := range neighbours {
		uses := usageOf(a)
		need = amount{need.cpu + uses[cpuMHz], need.memory + uses[memoryMB], need.disk + uses[diskMB]}
	}
	if has := capacityOf(node); need.cpu > has.cpu || need.memory > has.memory || need.disk > has.disk {
		f.lower(no, "it is full")
	}
	return f
}

func (ix *queries) freeCores(node *history.Node, neighbours []*history.Alloc) int {
	if node == nil {
		return 0
	}
	taken := node.ReservedResources.CPU.ReservedByNode
	for _, a := range neighbours {
		taken = slices.Concat(taken, a.AllocatedResources.Cores())
	}
	return count(node.NodeResources.CPU.ReservableCores, func(core uint16) bool { return !slices.Contains(taken, core) })
}

// coreSpeed returns the most MHz that a core of a node has been charged at, or 0.
func (ix *queries) coreSpeed(nodeID string) (speed int64) {
	for _, s := range ix.AllocsOn(nodeID) {
		for _, task := range s.First().AllocatedResources.Tasks {
			if n := int64(len(task.CPU.ReservedCores)); n > 0 {
				speed = max(speed, (task.CPU.Shares+n-1)/n)
			}
		}
	}
	return speed
}

// fitVolumes says yes only for a dynamic volume that is ready, offers what is asked, and that anybody may have now.
func (ix *queries) fitVolumes(f *fit, node *history.Node, v version, neighbours []*history.Alloc, t history.Time) {
	for _, request := range v.group.Volumes {
		id := node.HostVolumes[request.Source].ID
		if request.Sticky && node.HostVolumes[request.Source].ID == "" {
			f.lower(maybe, "only a dynamic volume can be sticky, and releases differ in what they do with a static one")
		} else if request.Sticky && len(ix.groupAllocs[v.key()].during(0, t)) > 0 {
			f.lower(maybe, "an earlier allocation may have left a claim on a sticky volume")
		}
		if id == "" {
			continue
		}
		volume := ix.Volumes.Get(id).At(t)
		if volume == nil {
			f.lower(maybe, "the volume %s was not recorded", request.Source)
			continue
		}
		offered := slices.Contains(volume.RequestedCapabilities, api.HostVolumeCapability{
			AttachmentMode: api.HostVolumeAttachmentMode(cmp.Or(request.AttachmentMode, string(api.HostVolumeAttachmentModeFilesystem))),
			AccessMode:     api.HostVolumeAccessMode(cmp.Or(request.AccessMode, string(api.HostVolumeAccessModeSingleNodeWriter))),
		})
		if !offered || volume.State != api.HostVolumeStateReady || volume.Namespace != *v.job.Namespace {
			f.lower(no, "the volume %s does not offer what is asked", request.Source)
		}
		exclusive := func(r *api.VolumeRequest) bool {
			return r.AccessMode == string(api.HostVolumeAccessModeSingleNodeSingleWriter)
		}
		for _, a := range neighbours {
			group := ix.GroupOf(a)
			if group == nil {
				f.lower(maybe, "the job version of %s is not known", a.Label())
			}
			for _, other := range history.Value(group).Volumes {
				if other.Source == request.Source && (exclusive(request) || exclusive(other)) {
					f.lower(no, "the volume %s has its one writer", request.Source)
				}
			}
		}
	}
}

// portSet is a list of ports and ranges, such as "22,8000-8100".
type portSet string

func (s portSet) has(port int) bool {
	for part := range strings.SplitSeq(string(s), ",") {
		var first, last int
		if n, _ := fmt.Sscanf(strings.TrimSpace(part), "%d-%d", &first, &last); n > 0 && first <= port && port <= max(first, last) {
			return true
		}
	}
	return false
}

func fitPorts(f *fit, node *history.Node, v version, neighbours []*history.Alloc) {
	reserved := portSet(node.ReservedResources.Networks.ReservedHostPorts)
	for _, network := range v.group.Networks {
		ports := slices.Concat(network.ReservedPorts, network.DynamicPorts)
		bridged := network.Mode == "bridge" && node.Attributes["plugins.cni.version.bridge"] != ""
		if network.Mode != "" && network.Mode != "host" && !bridged || history.Value(network.MBits) > 0 ||
			slices.ContainsFunc(ports, func(p api.Port) bool { return p.HostNetwork != "" && p.HostNetwork != "default" }) {
			f.lower(maybe, "its networks are not worked out")
		}
		taken := map[int]bool{}
		for _, a := range neighbours {
			for _, port := range a.AllocatedResources.Shared.Ports {
				taken[port.Value] = true
			}
		}
		for _, port := range network.ReservedPorts {
			if taken[port.Value] || reserved.has(port.Value) {
				f.lower(no, "a static port is taken")
			}
			taken[port.Value] = true
		}
		// Releases differ on whether the range includes its end, so that port is not counted on.
		free, need := 0, len(network.DynamicPorts)
		for port := node.NodeResources.MinDynamicPort; port < node.NodeResources.MaxDynamicPort && free < need; port++ {
			if !taken[port] && !reserved.has(port) {
				free++
			}
		}
		if free < need && node.NodeResources.MaxDynamicPort > 0 {
			f.lower(no, "it has too few dynamic ports")
		}
	}
}

// propertyLimit is a distinct_property constraint.
type propertyLimit struct {
	attribute string
	most      int
	wholeJob  bool
}

func propertyLimits(v version) (limits []propertyLimit) {
	for i, c := range slices.Concat(v.job.Constraints, v.group.Constraints) {
		if c.Operand == api.ConstraintDistinctProperty {
			most, _ := strconv.Atoi(c.RTarget) // it may be left out
			limits = append(limits, propertyLimit{c.LTarget, max(1, most), i < len(v.job.Constraints)})
		}
	}
	return limits
}

// maySharePropertyWith returns at least the number of unfinished allocations that count against a limit on a node.
func (ix *queries) maySharePropertyWith(limit propertyLimit, v version, nodeID string, t history.Time) (n int) {
	value, _, _ := resolve(ix.Nodes.Get(nodeID).Known(t), limit.attribute)
	for _, group := range v.job.TaskGroups {
		if group == v.group || limit.wholeJob {
			n += int(ix.countByValue(groupKey{v.key().job, *group.Name}, limit.attribute).byValue[value].at(t))
		}
	}
	return n
}

// sharingProperty returns the allocations that match, and that count against a limit on a node.
func (ix *queries) sharingProperty(limit propertyLimit, v version, node *history.Node, t history.Time, match func(*allocSeries) bool) (sharing []*history.Alloc) {
	value, _, _ := resolve(node, limit.attribute)
	for _, group := range v.job.TaskGroups {
		if group != v.group && !limit.wholeJob {
			continue
		}
		for _, s := range ix.groupAllocs[groupKey{v.key().job, *group.Name}].during(t-staleness, t) {
			if other := ix.Nodes.Get(s.First().NodeID).Known(t); other != nil && match(s) {
				if has, _, _ := resolve(other, limit.attribute); has == value {
					sharing = append(sharing, s.Known(t))
				}
			}
		}
	}
	return sharing
}
