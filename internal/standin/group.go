package standin

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// digestMeta is the group's meta key for the digest of its dropped values. Changing meta restarts the tasks.
const digestMeta = "stand_in"

func (r *rewriter) group(group *api.TaskGroup, batch bool) {
	p := r.part("group " + history.Value(group.Name))
	group.Constraints = p.constraints(group.Constraints)
	group.Consul = p.consul(group.Consul)
	addProxies(group)

	var tasks []*part
	standIns := 0
	for _, task := range group.Tasks {
		t := r.part("task " + history.Value(group.Name) + "/" + task.Name)
		t.task(task, group, batch)
		tasks = append(tasks, t)
		if isStandIn(task) {
			standIns++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(group.Volumes)) {
		if volume := group.Volumes[name]; volume.Type == csi && !r.has.CSI {
			p.lacks("the CSI volume %s", volume.Source)
			p.dropDestructive(volume, "CSI volume %s, and its limits on placement", volume.Source)
			delete(group.Volumes, name)
		}
	}
	toHostMode := p.networks(group.Networks, standIns < len(group.Tasks))
	group.Services = p.services(group.Services, standIns > 0, toHostMode)

	if len(p.destructive) > 0 {
		group.SetMeta(digestMeta, digest(p.destructive))
	}
	group.Constraints = p.finish(group.Constraints)
	for i, task := range group.Tasks {
		task.Services = tasks[i].services(task.Services, isStandIn(task), toHostMode)
		task.Constraints = tasks[i].finish(task.Constraints)
	}
}

// consul drops a consul block that differs from the default. A server would turn a partition into a constraint.
func (p *part) consul(block *api.Consul) *api.Consul {
	if block == nil || block.Namespace == "" && block.Partition == "" && (block.Cluster == "" || block.Cluster == "default") {
		return block
	}
	p.lacks("Consul")
	p.dropDestructive(block, "consul block")
	return nil
}

// networks switches those that need CNI plugins to host mode, and reports whether there were any.
func (p *part) networks(networks []*api.NetworkResource, hasRealTasks bool) (changed bool) {
	for _, network := range networks {
		mode := network.Mode
		if mode == "" || mode == "host" || mode == "none" && isRoot() && !p.everyTask || mode == "bridge" && p.has.Bridge {
			continue
		}
		changed = true
		p.lacks("the network mode %s", mode)
		p.dropDestructive([]any{mode, network.Hostname, network.CNI}, "network mode %s", mode)
		network.Mode, network.Hostname, network.CNI = "host", "", nil
		// In host mode a real task would bind its mapped port on the host, and two could collide. A stand-in binds none.
		for _, ports := range [][]api.Port{network.ReservedPorts, network.DynamicPorts} {
			for i, port := range ports {
				if hasRealTasks && port.To > 0 {
					p.dropDestructive([]any{port.Label, port.To}, "mapping of the port %s", port.Label)
					ports[i].To = 0
				}
			}
		}
	}
	return changed
}

// services drops Consul's services, and the parts of Nomad's that would keep an allocation unhealthy.
func (p *part) services(services []*api.Service, standIn, toHostMode bool) []*api.Service {
	return slices.DeleteFunc(services, func(s *api.Service) bool {
		if s.Provider != "nomad" {
			p.lacks("%s", strings.TrimSpace("Consul for the service "+s.Name))
			p.drop(s, "%s%s", strings.TrimSpace("Consul service "+s.Name), wording.Either(len(s.Checks) > 0, " and its checks", ""))
			if c := s.Connect; c != nil {
				p.lacks("Consul Connect")
				// Upstreams and tags change in place.
				p.dropDestructive([]any{s.Name, s.PortLabel, c.Native, c.Gateway}, "Connect")
			}
			return true
		}
		if len(s.Checks) > 0 && (standIn || toHostMode) {
			p.drop([]any{s.Checks, s.CheckRestart}, "checks of the service %s", s.Name)
			s.Checks, s.CheckRestart = nil, nil
		}
		if s.AddressMode == "driver" && standIn || strings.HasPrefix(s.AddressMode, "alloc") && toHostMode {
			p.drop([]any{s.AddressMode, s.PortLabel}, "address mode of the service %s", s.Name)
			s.AddressMode = ""
			// Only those modes take a number for a port.
			if strings.Trim(s.PortLabel, "0123456789") == "" {
				s.PortLabel = ""
			}
		}
		return false
	})
}
