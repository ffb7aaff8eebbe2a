package invariant

import (
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var resourcesExclusive = Invariant{
	Check: "resources-exclusive",
	Rule:  "Allocations that are alive together on a node share no port or core, and their tasks reserve no more than it has.",
	Kinds: []string{"port-shared", "core-shared", "overcommitted"},
	always: func(j *judge) {
		for _, node := range j.Nodes.All {
			var alive []lifetime
			for _, life := range j.lifetimes(node.First().ID) {
				// The servers have given a lost allocation's share away, and the client cannot know in time.
				if lostAt, lost := life.alloc.When((*history.Alloc).Lost); lost {
					if lostAt <= life.from {
						continue
					}
					life.to = min(life.to, lostAt)
				}
				alive = slices.DeleteFunc(alive, func(other lifetime) bool { return other.to <= life.from })
				j.judgeStart(node, life, alive)
				alive = append(alive, life)
			}
		}
	},
}

// judgeStart goes by what allocations were first given: resourcesStable covers any change.
func (j *judge) judgeStart(node *history.Series[history.Node], life lifetime, alive []lifetime) {
	starter := life.alloc.First()
	// A recorder that lags can learn of an allocation after its task has started. At the violation, the history must have it.
	at := max(life.from, life.alloc.Born())
	var used amount
	used.addTask(starter.AllocatedResources.Tasks[life.task])
	holders := []*history.Alloc{starter}
	for _, other := range alive {
		holder := other.alloc.First()
		used.addTask(holder.AllocatedResources.Tasks[other.task])
		if holder == starter {
			continue
		}
		holders = append(holders, holder)
		if kind, what := clash(starter.AllocatedResources, holder.AllocatedResources); what != "" {
			j.violate(kind, at, ofAllocs(starter, holder), "%s started on %s while %s still ran with it",
				starter.Label(), what, holder.Label())
		}
	}

	exceeds := func(n *history.Node) bool {
		has := capacityOf(n)
		return used.cpu > has.cpu || used.memory > has.memory
	}
	if node.Always(min(life.from, life.alloc.Born()), life.from, exceeds) && node.Always(node.Born(), node.Born(), exceeds) {
		has := capacityOf(node.At(life.from))
		j.violate("overcommitted", at, ofAllocs(holders...), "when %s started, the tasks alive there had reserved %d MHz and %d MB of its %d MHz and %d MB",
			starter.Label(), used.cpu, used.memory, has.cpu, has.memory)
	}
}

func clash(a, b history.Resources) (kind, what string) {
	for _, mine := range a.Shared.Ports {
		for _, theirs := range b.Shared.Ports {
			if mine.Value == theirs.Value && mine.HostIP == theirs.HostIP && !mine.IgnoreCollision && !theirs.IgnoreCollision {
				return "port-shared", fmt.Sprint("port ", mine.Value)
			}
		}
	}
	for _, core := range a.Cores() {
		if slices.Contains(b.Cores(), core) {
			return "core-shared", fmt.Sprint("core ", core)
		}
	}
	return "", ""
}

var resourcesStable = Invariant{
	Check: "resources-stable",
	Rule:  "An allocation's ports and cores do not change.",
	Kinds: []string{"cores-changed", "ports-changed"},
	always: func(j *judge) {
		for _, s := range j.Allocs.All {
			was := s.First().AllocatedResources
			for _, state := range s.States[1:] {
				a := state.Value
				if a == nil || a.Ended() {
					continue
				}
				if is := a.AllocatedResources; !slices.Equal(was.Cores(), is.Cores()) {
					j.violate("cores-changed", state.At, ofAllocs(a), "the cores of %s changed from %v to %v", a.Label(), was.Cores(), is.Cores())
				} else if !slices.Equal(was.Shared.Ports, is.Shared.Ports) {
					j.violate("ports-changed", state.At, ofAllocs(a), "the ports of %s changed from %v to %v", a.Label(), portsOf(was), portsOf(is))
				}
			}
		}
	},
}

func portsOf(r history.Resources) []string {
	var ports []string
	for _, port := range r.Shared.Ports {
		ports = append(ports, fmt.Sprintf("%s=%s:%d", port.Label, port.HostIP, port.Value))
	}
	return ports
}
