package target

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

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
	// agentStart is the CPU time that an agent takes to start.
	agentStart = 200 * time.Millisecond
	// queueDelay lets the parallel tests of go test, which arrive in any order, join the queue.
	queueDelay = 20 * time.Millisecond
)

// Capacity is how many agents this machine runs at a time. perCore is zero for work as heavy as the catalogue.
func Capacity(perCore int) int {
	return max(1, min(cmp.Or(perCore, agentsPerCore)*runtime.GOMAXPROCS(0), int(sandbox.Memory()/agentMemory)))
}

// capacity admits clusters by their number of agents: the longest scenario first, and else in the order of arrival.
type capacity struct {
	// agents are always admitted, and up to idleAgents after staysIdle has returned true.
	agents, idleAgents int
	staysIdle          func() bool
	// pace is how long each agent that is admitted holds the next cluster back. Clusters that
	// start together all start slowly, which delays the longest, and starves the running ones.
	pace time.Duration

	mu       sync.Mutex
	taken    int
	queue    []*waiter
	starting bool
	// watching is set while staysIdle runs.
	watching bool
}

func newCapacity(agents int) *capacity {
	return &capacity{agents: agents, idleAgents: Capacity(idleAgentsPerCore), staysIdle: staysIdle, pace: agentStart / time.Duration(runtime.GOMAXPROCS(0))}
}

type waiter struct {
	agents   int
	takes    time.Duration
	admitted chan struct{}
}

func (c *capacity) admit(ctx context.Context, agents int, takes time.Duration) (leave func(), err error) {
	a := &waiter{min(agents, c.agents), takes, make(chan struct{})}
	c.change(func() { c.queue = append(c.queue, a) })
	time.AfterFunc(queueDelay, func() { c.change(c.dispatch) })
	leave = func() {
		c.change(func() {
			if i := slices.Index(c.queue, a); i >= 0 {
				c.queue = slices.Delete(c.queue, i, i+1)
			} else {
				c.taken -= a.agents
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
	return !c.starting && len(c.queue) > 0 && c.taken+c.queue[0].agents <= agents
}

func (c *capacity) admitHead() {
	next := c.queue[0]
	c.queue, c.taken, c.starting = c.queue[1:], c.taken+next.agents, true
	close(next.admitted)
	time.AfterFunc(time.Duration(next.agents)*c.pace, func() {
		c.change(func() {
			c.starting = false
			c.dispatch()
		})
	})
}
