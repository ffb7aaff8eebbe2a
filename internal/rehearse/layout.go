package rehearse

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// The limits of a rehearsal. Each task costs three processes and 50 MB, in each fault's cluster.
const (
	maxClients = 12
	maxTasks   = 40
)

// maxSpread is the most clients that a group gets, besides the spare, if its instances may share one.
const maxSpread = 3

// layout is the clients that the jobs need.
type layout struct {
	nodes         []*node
	cpu, memoryMB int
	// tasks is how many run on them.
	tasks int
	// csi is set if they need the CSI plugin.
	csi bool
}

type node struct {
	properties
	claims, volumes, hostNetworks []string
}

// layOut gives each group the clients that it needs and one to spare, sharing them between groups wherever it can.
func layOut(demands []*demand) (layout, error) {
	var l layout
	demands = slices.DeleteFunc(slices.Clone(demands), func(d *demand) bool { return d.count <= 0 })
	if len(demands) == 0 {
		return l, errors.New("there is nothing to rehearse: no group has a count above 0")
	}
	var named []string
	for _, d := range demands {
		named = append(named, slices.DeleteFunc(slices.Clone(d.datacenters), isWildcard)...)
	}
	// Place the most constrained groups first, so that the others can reuse their clients.
	slices.SortStableFunc(demands, func(a, b *demand) int { return len(b.is) - len(a.is) })
	for _, d := range demands {
		if d.count > maxTasks {
			return l, fmt.Errorf("%s has a count of %d, and a rehearsal runs at most %d tasks: lower the count", d.name, d.count, maxTasks)
		}
		if err := l.place(d, named); err != nil {
			return l, err
		}
	}

	for _, d := range demands {
		l.csi = l.csi || d.csi
		// Any one client could hold everything, so that no placement waits for room.
		l.cpu, l.memoryMB = l.cpu+d.count*d.cpu, l.memoryMB+d.count*d.memoryMB
		if !d.system {
			l.tasks += d.count * d.tasks
			continue
		}
		for _, n := range l.nodes {
			if n.agrees(d.properties) && slices.Contains(d.datacenterNames(named), n.is[datacenter]) {
				l.tasks += d.tasks
				n.offer(d)
			}
		}
	}
	if l.tasks > maxTasks {
		return l, fmt.Errorf("these jobs run %d tasks, and a rehearsal at most %d: lower their counts, or rehearse fewer at a time", l.tasks, maxTasks)
	}
	// Double it, for the instances that are still stopping while their replacements start.
	l.cpu, l.memoryMB = max(2*l.cpu, cluster.CPU), max(2*l.memoryMB, cluster.MemoryMB)
	return l, nil
}

func isWildcard(name string) bool { return strings.Contains(name, "*") }

// datacenterNames resolves wildcards to the datacenters that jobs name, or else makes one up.
func (d *demand) datacenterNames(named []string) (names []string) {
	named = slices.Concat(named, d.varied[datacenter])
	if name, fixed := d.is[datacenter]; fixed {
		named = append(named, name)
	}
	patterns := d.datacenters
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	for _, pattern := range patterns {
		glob := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		matches := slices.DeleteFunc(slices.Clone(named), func(name string) bool { return !glob.MatchString(name) })
		if len(matches) == 0 {
			matches = []string{strings.ReplaceAll(pattern, "*", wording.Either(pattern == "*", "dc1", "1"))}
		}
		for _, name := range matches {
			if d.allows(datacenter, name) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// pinned reports whether the group requires one particular node.
func (d *demand) pinned() bool {
	for property, value := range d.is {
		if value != "" && (strings.HasPrefix(property, "meta.node_unique_") || strings.HasPrefix(property, "meta.attr_unique_")) {
			return true
		}
	}
	return false
}

func (l *layout) place(d *demand, named []string) error {
	datacenters := d.datacenterNames(named)
	if len(datacenters) == 0 {
		return fmt.Errorf("%s has constraints that rule out all of its datacenters", d.name)
	}
	clients := min(d.count, maxSpread) + 1
	if d.exclusive {
		clients = d.count + 1
	}
	if clients = max(clients, len(datacenters)); d.pinned() {
		clients = 1
	}

	var taken []*node
	for i := range clients {
		want := d.properties.clone()
		for property, values := range d.varied {
			if _, fixed := want.is[property]; !fixed && property != pool {
				want.is[property] = fmt.Sprint(property[strings.LastIndexAny(property, "._")+1:], "-", i+1)
				if len(values) > 0 && d.allows(property, values[i%len(values)]) {
					want.is[property] = values[i%len(values)]
				}
			}
		}
		want.is[datacenter] = datacenters[i%len(datacenters)]
		fits := func(n *node) bool {
			claimed := slices.ContainsFunc(d.claims, func(claim string) bool { return slices.Contains(n.claims, claim) })
			return !slices.Contains(taken, n) && n.agrees(want) && !claimed
		}
		// Groups that name one host volume share its client.
		at := slices.IndexFunc(l.nodes, func(n *node) bool { return fits(n) && n.hasAny(slices.Concat(d.ownVolumes...)) })
		if at < 0 {
			at = slices.IndexFunc(l.nodes, fits)
		}
		if at < 0 {
			at, l.nodes = len(l.nodes), append(l.nodes, &node{properties: want.clone()})
		}
		if len(l.nodes) > maxClients {
			return fmt.Errorf("with %s these jobs need more than %d clients, the most that a rehearsal has: lower their counts, or rehearse fewer at a time", d.name, maxClients)
		}
		n := l.nodes[at]
		n.add(want)
		n.offer(d)
		n.claims, taken = append(n.claims, d.claims...), append(taken, n)
	}
	l.placeVolumes(d, taken)
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (n *node) offer(d *demand) {
	n.volumes, n.hostNetworks = union(n.volumes, d.volumes), union(n.hostNetworks, d.hostNetworks)
}

type Client struct {
	Name         string            `json:"name"`
	Datacenter   string            `json:"datacenter"`
	Pool         string            `json:"node_pool,omitempty"`
	Class        string            `json:"node_class,omitempty"`
	Meta         map[string]string `json:"meta,omitempty"`
	Volumes      []string          `json:"host_volumes,omitempty"`
	HostNetworks []string          `json:"host_networks,omitempty"`
	CPU          int               `json:"cpu_mhz"`
	MemoryMB     int               `json:"memory_mb"`
}

func (l layout) clients() (clients []Client) {
	for i, n := range l.nodes {
		c := Client{
			Name: fmt.Sprint("c", i+1), Datacenter: n.is[datacenter], Class: n.is[class], Meta: map[string]string{},
			Volumes: n.volumes, HostNetworks: n.hostNetworks, CPU: l.cpu, MemoryMB: l.memoryMB,
		}
		// Leave the default pool out of the configuration, since releases before 1.6 have no pools.
		if n.is[pool] != api.NodePoolDefault {
			c.Pool = n.is[pool]
		}
		for property, value := range n.is {
			if key, ok := strings.CutPrefix(property, "meta."); ok && value != "" {
				c.Meta[key] = value
			}
		}
		clients = append(clients, c)
	}
	return clients
}

func (c Client) config() string {
	text := fmt.Sprintf("client {\n  cpu_total_compute = %d\n  memory_total_mb = %d\n  node_class = %q\n", c.CPU, c.MemoryMB, cmp.Or(c.Class, cluster.NodeClass))
	if c.Pool != "" {
		text += fmt.Sprintf("  node_pool = %q\n", c.Pool)
	}
	text += "  meta {\n"
	for _, key := range slices.Sorted(maps.Keys(c.Meta)) {
		text += fmt.Sprintf("    %q = %q\n", key, c.Meta[key])
	}
	text += "  }\n"
	for _, name := range c.Volumes {
		text += fmt.Sprintf("  host_volume %q {\n    path = \"@DIR@\"\n  }\n", name)
	}
	for _, name := range c.HostNetworks {
		text += fmt.Sprintf("  host_network %q {\n    interface = %q\n  }\n", name, host.Interface)
	}
	return text + "}\n"
}

// fit adds the clients to what a case needs.
func (l layout) fit(needs runner.Needs) runner.Needs {
	needs.Config, needs.CSI = map[string]string{}, l.csi
	for _, c := range l.clients() {
		needs.Datacenters, needs.Config[c.Name] = append(needs.Datacenters, c.Datacenter), c.config()
	}
	return needs
}
