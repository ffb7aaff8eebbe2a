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
			var alive []lifetime
			for _, life := range j.lifetimes(node.First().ID) {
				// The servers free a lost allocation's resources at once, and its client cannot know that in time.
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

// judgeStart uses the resources that allocations were first given. resourcesStable checks that they do not change.
func (j *judge) judgeStart(node *history.Series[history.Node], life lifetime, alive []lifetime) {
	starter := life.alloc.First()
	// The recorder can learn of an allocation after its task has started. Date the violation so that the history has the
	// allocation by then.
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
		if kind, what := sharedResource(starter.AllocatedResources, holder.AllocatedResources); what != "" {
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

func sharedResource(a, b history.Resources) (kind, what string) {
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
	Docs:  "docs/job-specification/network",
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
