package invariant

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var resourcesExclusive = Invariant{
	Check: "resources-exclusive",
	Rule:  "Allocations that are alive together on a node share no port or core, and their tasks reserve no more than it has.",
	Docs:  "docs/job-specification/resources",
	Kinds: []string{"port-shared", "core-shared", "overcommitted"},
	always: func(j *judge) {
		for _, node := range j.Nodes.All {
			j.judgeNodeUse(node)
		}
	},
}

// exclusive is a port or a core.
type exclusive struct {
	core   bool
	number int
}

func exclusivesOf(r history.Resources) (held []exclusive) {
	for _, port := range r.Shared.Ports {
		held = append(held, exclusive{number: port.Value})
	}
	for _, core := range r.Cores() {
		held = append(held, exclusive{true, int(core)})
	}
	return held
}

// judgeNodeUse goes by the resources that allocations were first given. resourcesStable checks that they do not change.
func (j *judge) judgeNodeUse(node *nodeSeries) {
	var lives []lifetime
	for _, life := range j.lifetimes(node.First().ID) {
		// The servers free a lost allocation's resources at once, and its client cannot know that in time.
		if lostAt, lost := life.alloc.When((*history.Alloc).Lost); lost {
			if lostAt <= life.from {
				continue
			}
			life.to = min(life.to, lostAt)
		}
		lives = append(lives, life)
	}
	var cpu, memory tally
	for _, life := range lives {
		task := life.alloc.First().AllocatedResources.Tasks[life.task]
		cpu.add(life.from, life.to, task.CPU.Shares)
		memory.add(life.from, life.to, task.Memory.MemoryMB)
	}
	holders := map[exclusive][]lifetime{}
	for i, life := range lives {
		ended := func(other lifetime) bool { return other.to <= life.from }
		for _, held := range exclusivesOf(life.alloc.First().AllocatedResources) {
			holders[held] = slices.DeleteFunc(holders[held], ended)
			j.judgeSharing(life, holders[held])
			holders[held] = append(holders[held], life)
		}
		if overcommits(node, life, amount{cpu: cpu.at(life.from), memory: memory.at(life.from)}) {
			j.judgeTotal(node, life, slices.DeleteFunc(slices.Clone(lives[:i]), ended))
		}
	}
}

// seenAt is when a task started. The recorder can learn of its allocation later, and a violation is dated so that the
// history has the allocation by then.
func (l lifetime) seenAt() history.Time { return max(l.from, l.alloc.Born()) }

func (j *judge) judgeSharing(life lifetime, alive []lifetime) {
	starter := life.alloc.First()
	for _, other := range alive {
		holder := other.alloc.First()
		if holder != starter {
			if kind, what := sharedResource(starter.AllocatedResources, holder.AllocatedResources); what != "" {
				j.violate(kind, life.seenAt(), ofAllocs(starter, holder), "%s started on %s while %s still ran with it", starter.Label(), what, holder.Label())
			}
			continue
		}
		tasks := starter.AllocatedResources.Tasks
		if core, shared := sharedCore(tasks[life.task].CPU.ReservedCores, tasks[other.task].CPU.ReservedCores); shared && other.task != life.task {
			j.violate("core-shared", life.seenAt(), ofAllocs(starter), "the tasks %s and %s of %s both have core %d", other.task, life.task, starter.Label(), core)
		}
	}
}

func overcommits(node *nodeSeries, life lifetime, used amount) bool {
	exceeds := func(n *history.Node) bool {
		has := capacityOf(n)
		return used.cpu > has.cpu || used.memory > has.memory
	}
	return node.Always(node.Born(), node.Born(), exceeds) && node.Always(min(life.from, life.alloc.Born()), life.from, exceeds)
}

func (j *judge) judgeTotal(node *nodeSeries, life lifetime, alive []lifetime) {
	starter := life.alloc.First()
	var used amount
	used.addTask(starter.AllocatedResources.Tasks[life.task])
	holders := []*history.Alloc{starter}
	for _, other := range alive {
		holder := other.alloc.First()
		if used.addTask(holder.AllocatedResources.Tasks[other.task]); holder != starter {
			holders = append(holders, holder)
		}
	}
	if overcommits(node, life, used) {
		has := capacityOf(node.At(life.from))
		j.violate("overcommitted", life.seenAt(), ofAllocs(holders...), "when %s started, the tasks alive there had reserved %d MHz and %d MB of its %d MHz and %d MB",
			starter.Label(), used.cpu, used.memory, has.cpu, has.memory)
	}
}

func sharedResource(a, b history.Resources) (kind, what string) {
	for _, mine := range a.Shared.Ports {
		for _, theirs := range b.Shared.Ports {
			if mine.Value == theirs.Value && mine.HostIP == theirs.HostIP && !mine.IgnoreCollision && !theirs.IgnoreCollision {
				return "port-shared", fmt.Sprint("port ", mine.Value)
			}
		}
	}
	if core, shared := sharedCore(a.Cores(), b.Cores()); shared {
		return "core-shared", fmt.Sprint("core ", core)
	}
	return "", ""
}

func sharedCore(a, b []uint16) (core uint16, shared bool) {
	for _, core := range a {
		if slices.Contains(b, core) {
			return core, true
		}
	}
	return 0, false
}

var resourcesStable = Invariant{
	Check: "resources-stable",
	Rule:  "An allocation's ports and cores do not change.",
	Docs:  "docs/job-specification/network",
	Kinds: []string{"cores-changed", "ports-changed"},
	alloc: func(j *judge, s *allocSeries) {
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
	},
}

func portsOf(r history.Resources) []string {
	var ports []string
	for _, port := range r.Shared.Ports {
		ports = append(ports, fmt.Sprintf("%s=%s:%d", port.Label, port.HostIP, port.Value))
	}
	return ports
}

// lifetime is an interval in which a task was certainly alive, on the history's clock.
type lifetime struct {
	alloc    *allocSeries
	task     string
	from, to history.Time
}

// lifetimes returns the lifetimes of the tasks on a node, ordered by start.
//
// The client's reports give exact starts, even of a task that dies before the
// host is next looked at. The host gives ends that the client does not report,
// as after a purge or a reboot.
func (ix *queries) lifetimes(nodeID string) []lifetime {
	offset := ix.clockOffset(nodeID)
	onOurClock := func(t time.Time) history.Time { return history.Time(t.UnixNano()) + offset }
	var lives []lifetime
	for _, s := range ix.AllocsOn(nodeID) {
		byTask := map[string]lifetime{}
		for _, state := range s.States {
			for name, task := range history.Value(state.Value).TaskStates {
				if task.StartedAt.IsZero() {
					continue
				}
				life, known := byTask[name]
				if !known {
					life = lifetime{s, name, onOurClock(task.StartedAt), onOurClock(task.StartedAt)}
				}
				for _, event := range task.Events {
					if event.Type == api.TaskStarted || event.Type == api.TaskTerminated {
						life.to = max(life.to, onOurClock(time.Unix(0, event.Time)))
					}
				}
				byTask[name] = life
			}
		}
		for name, life := range byTask {
			last := s.Last()
			if !ix.Witnessed && last.TaskStates[name].State == history.TaskRunning && last.Running() && !ix.purged(last, ix.End) {
				life.to = history.Forever
				byTask[name] = life
			}
		}
		witnessed := map[string]bool{}
		for _, p := range ix.ProcessesOf(s.First().ID) {
			life, reported := byTask[p.Task]
			if !reported {
				life = lifetime{s, p.Task, p.Since, p.LastSeen}
			}
			if !witnessed[p.Task] || p.LastSeen > life.to {
				life.to = max(life.from, p.LastSeen)
			}
			byTask[p.Task], witnessed[p.Task] = life, true
		}
		for _, name := range slices.Sorted(maps.Keys(byTask)) {
			lives = append(lives, byTask[name])
		}
	}
	slices.SortStableFunc(lives, func(a, b lifetime) int { return cmp.Compare(a.from, b.from) })
	return lives
}
