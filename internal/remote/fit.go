package remote

import (
	"cmp"
	"crypto/rand"
	"maps"
	mathrand "math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Fit implements [target.Fit] for the nodes that a scenario was lent.
type Fit struct {
	prefix, namespace string
	nodes             []*member
	// datacenters has the real ones for each of the scenario's.
	datacenters     map[string][]string
	plain, isolated Runtime
	// cpu and memory are the amounts that correspond to a whole local client.
	cpu, memory int64
	lowPriority bool
	// volumes says that all the nodes have the host volumes.
	volumes bool
	taken   map[int]bool
	// nomad is the cluster's release, and disrupt says that the user allows harm to it.
	nomad   release.Version
	disrupt bool

	mu    sync.Mutex
	ports map[int]int
	// disturbed has the IDs of the nodes whose eligibility the scenario has changed.
	disturbed []string
}

const nodeID = "${node.unique.id}"

// Static ports come from below Nomad's dynamic range, and above those of most daemons.
const firstPort, portCount = 17000, 2000

// diskMB is the least that holds a task's logs at their default size.
const diskMB = 110

func newPrefix() string { return "e2e-" + strings.ToLower(rand.Text()[:6]) + "-" }

func (c *Cluster) newFit(nodes []*member) *Fit {
	return &Fit{
		prefix: newPrefix(), namespace: c.namespace, nodes: nodes, datacenters: map[string][]string{},
		plain: c.plain, isolated: c.isolated, cpu: cluster.CPU, memory: cluster.MemoryMB,
		lowPriority: c.lowPriority, volumes: !slices.ContainsFunc(nodes, func(m *member) bool { return !m.mounts }),
		taken: map[int]bool{}, ports: map[int]int{}, nomad: c.Nomad.Version, disrupt: c.options.Disrupt,
	}
}

func (f *Fit) Name(name string) string { return f.prefix + name }

func (f *Fit) Namespace() string { return f.namespace }

func (f *Fit) Port(port int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.ports[port], port)
}

func (f *Fit) SpareAddresses(nodeID string) int {
	for _, m := range f.nodes {
		if m.NodeID == nodeID {
			return max(0, m.addresses-1)
		}
	}
	return 0
}

func (f *Fit) Disturb(nodeID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disturbed = append(f.disturbed, nodeID)
}

func (f *Fit) disturbedNodes() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(f.disturbed)))
}

func (f *Fit) movePort(port int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.ports[port] == 0 {
		if free := firstPort + mathrand.IntN(portCount); !f.taken[free] {
			f.ports[port], f.taken[free] = free, true
		}
	}
	return f.ports[port]
}

func (f *Fit) Job(written *api.Job) (*api.Job, error) {
	job, err := jobspec.Clone(written)
	if err != nil {
		return nil, err
	}
	job.Namespace, job.Datacenters = &f.namespace, f.realDatacenters(job.Datacenters)
	if f.lowPriority {
		// Nomad evicts only for a priority that is ten higher.
		job.Priority = new(max(1, cmp.Or(history.Value(job.Priority), api.JobDefaultPriority)/10))
	}
	if job.NodePool == nil && !f.all((*member).inDefaultPool) {
		job.NodePool = new(api.NodePoolAll)
	}
	if !f.all(func(m *member) bool { return m.node.NodeClass == cluster.NodeClass }) {
		job.Constraints = slices.DeleteFunc(job.Constraints, func(c *api.Constraint) bool {
			return c.LTarget == "${node.class}" && c.RTarget == cluster.NodeClass
		})
	}
	job.Constrain(api.NewConstraint(nodeID, api.ConstraintSetContainsAny, strings.Join(nodeIDs(f.nodes), ",")))
	for _, group := range job.TaskGroups {
		f.group(group)
	}
	return job, nil
}

func nodeIDs(nodes []*member) (ids []string) {
	for _, m := range nodes {
		ids = append(ids, m.NodeID)
	}
	return ids
}

func (f *Fit) all(match func(*member) bool) bool {
	return !slices.ContainsFunc(f.nodes, func(m *member) bool { return !match(m) })
}

func (f *Fit) realDatacenters(written []string) (actual []string) {
	for _, pattern := range written {
		var found []string
		for name, datacenters := range f.datacenters {
			if matched, _ := path.Match(pattern, name); matched {
				found = append(found, datacenters...)
			}
		}
		if len(found) == 0 {
			found = []string{f.Name(pattern)} // one that no node is in
		}
		slices.Sort(found)
		for _, name := range slices.Compact(found) {
			// A wildcard may be what the scenario is about.
			if pattern == "*" {
				name = "*"
			} else if strings.Contains(pattern, "*") && !strings.Contains(name, "*") {
				name += "*"
			}
			if !slices.Contains(actual, name) {
				actual = append(actual, name)
			}
		}
	}
	return actual
}

func (f *Fit) group(group *api.TaskGroup) {
	group.EphemeralDisk = cmp.Or(group.EphemeralDisk, &api.EphemeralDisk{})
	group.EphemeralDisk.SizeMB = cmp.Or(group.EphemeralDisk.SizeMB, new(diskMB))
	for _, network := range group.Networks {
		for i, port := range network.ReservedPorts {
			network.ReservedPorts[i].Value = f.movePort(port.Value)
		}
	}
	for _, task := range group.Tasks {
		f.task(task, group)
	}
	// Under its own name, a service of ours would get somebody's traffic.
	for _, service := range history.ServicesOf(group) {
		service.Name = f.Name(service.Name)
	}
	// A scenario that is about these volumes has said so, and was lent nodes that have them.
	maps.DeleteFunc(group.Volumes, func(_ string, v *api.VolumeRequest) bool {
		return slices.Contains(cluster.Volumes, v.Source) && !f.volumes
	})
	for _, volume := range group.Volumes {
		if !slices.Contains(cluster.Volumes, volume.Source) {
			volume.Source = f.Name(volume.Source)
		}
	}
}

func (f *Fit) task(task *api.Task, group *api.TaskGroup) {
	if r := task.Resources; r != nil {
		scale(r.CPU, cluster.CPU, f.cpu)
		scale(r.MemoryMB, cluster.MemoryMB, f.memory)
	}
	// Only our own busybox task is adapted.
	if runtime := map[string]Runtime{rawExec: f.plain, exec: f.isolated}[task.Driver]; runtime.Driver != "" && task.Config["command"] == sandbox.Busybox {
		runtime.adapt(task, group)
	}
}

// scale keeps a large amount the same share of what there is.
func scale(amount *int, local, actual int64) {
	if amount != nil && cluster.IsLarge(*amount) {
		*amount = int(int64(*amount) * actual / local)
	}
}
