package target

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

const (
	// Clusters mostly wait for timers, so a core carries many agents. With more
	// than this, clients on short heartbeats begin to miss them.
	agentsPerCore = 20
	// idleAgentsPerCore is the most that it carries while it is seen to have time to spare.
	idleAgentsPerCore = 26
	// clientsPerCore is how many clients of one cluster can be busy at once, and still be heard from.
	clientsPerCore = 3
	// tasksPerAgent is how many tasks weigh as much as an agent, and tasksPerGrace how many can start within a short heartbeat's grace.
	tasksPerAgent, tasksPerGrace = 22, 15
	// agentMemory covers an agent's tasks too, and leaves the machine some room.
	agentMemory = 200 << 20
	// taskMemory is for each task of a scenario that has many: Nomad starts an executor and a log monitor for it.
	taskMemory = 25 << 20
	// agentStart is the CPU time that an agent takes to start.
	agentStart = 200 * time.Millisecond
	// queueDelay lets the parallel tests of go test, which arrive in any order, join the queue.
	queueDelay = 20 * time.Millisecond
)

// Capacity is how many agents this machine runs at a time. perCore is zero for work as heavy as the catalogue.
func Capacity(perCore int) int {
	return max(1, min(cmp.Or(perCore, agentsPerCore)*runtime.GOMAXPROCS(0), int(sandbox.Memory()/agentMemory)))
}

// load is what a cluster takes of the machine.
type load struct {
	// agents stands for its CPU time.
	agents int
	memory int64
}

func loadOf(needs cluster.Needs) load {
	return load{Weight(needs), int64(needs.Agents())*agentMemory + int64(needs.Tasks)*taskMemory}
}

// capacity admits clusters by their load: the longest scenario first, and else in the order of arrival.
type capacity struct {
	memory int64
	// agents are always admitted, and up to idleAgents after staysIdle has returned true.
	agents, idleAgents int
	staysIdle          func() bool
	// pace is how long each agent that is admitted holds the next cluster back. Clusters that
	// start together all start slowly, which delays the longest, and starves the running ones.
	pace time.Duration

	mu       sync.Mutex
	taken    load
	queue    []*waiter
	starting bool
	// watching is set while staysIdle runs.
	watching bool
}

func newCapacity(agents int) *capacity {
	return &capacity{
		memory: int64(sandbox.Memory()), agents: agents, idleAgents: Capacity(idleAgentsPerCore),
		staysIdle: staysIdle, pace: agentStart / time.Duration(runtime.GOMAXPROCS(0)),
	}
}

type waiter struct {
	load
	takes    time.Duration
	admitted chan struct{}
}

func (c *capacity) admit(ctx context.Context, l load, takes time.Duration) (leave func(), err error) {
	// A cluster that is larger than the machine runs alone.
	a := &waiter{load{min(l.agents, c.agents), min(l.memory, c.memory)}, takes, make(chan struct{})}
	c.change(func() { c.queue = append(c.queue, a) })
	time.AfterFunc(queueDelay, func() { c.change(c.dispatch) })
	leave = func() {
		c.change(func() {
			if i := slices.Index(c.queue, a); i >= 0 {
				c.queue = slices.Delete(c.queue, i, i+1)
			} else {
				c.taken = load{c.taken.agents - a.agents, c.taken.memory - a.memory}
			}
			c.dispatch()
		})
	}
	select {
	case <-a.admitted:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		leave()
		return nil, context.Cause(ctx)
	}
	return leave, nil
}

func (c *capacity) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// dispatch admits only the head of the queue, or small clusters would starve a large one.
func (c *capacity) dispatch() {
	switch {
	case c.headFits(c.agents):
		c.admitHead()
	case c.headFits(c.idleAgents) && !c.watching:
		c.watching = true
		go func() {
			idle := c.staysIdle()
			c.change(func() {
				if c.watching = false; idle && c.headFits(c.idleAgents) {
					c.admitHead()
				}
				c.dispatch()
			})
		}()
	}
}

func (c *capacity) headFits(agents int) bool {
	slices.SortStableFunc(c.queue, func(a, b *waiter) int { return cmp.Compare(b.takes, a.takes) })
	return !c.starting && len(c.queue) > 0 && c.taken.agents+c.queue[0].agents <= agents && c.taken.memory+c.queue[0].memory <= c.memory
}

func (c *capacity) admitHead() {
	next := c.queue[0]
	c.queue, c.taken, c.starting = c.queue[1:], load{c.taken.agents + next.agents, c.taken.memory + next.memory}, true
	close(next.admitted)
	time.AfterFunc(time.Duration(next.agents)*c.pace, func() {
		c.change(func() {
			c.starting = false
			c.dispatch()
		})
	})
}
