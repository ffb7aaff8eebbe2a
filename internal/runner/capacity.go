package runner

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
	agentsPerCore = 16
	// agentMemory covers an agent's tasks too, and leaves the machine some room.
	agentMemory = 200 << 20
	// gathering lets the parallel tests of go test, which arrive in any order, join the queue.
	gathering = 20 * time.Millisecond
)

// Capacity is how many agents this machine runs at a time.
func (c Config) Capacity() int {
	return max(1, min(cmp.Or(c.AgentsPerCore, agentsPerCore)*runtime.GOMAXPROCS(0), int(sandbox.Memory()/agentMemory)))
}

// capacity admits clusters by their number of agents: the longest scenario first, and else in the order of arrival.
type capacity struct {
	agents int

	mu    sync.Mutex
	taken int
	queue []*applicant
}

type applicant struct {
	agents   int
	takes    time.Duration
	admitted chan struct{}
}

func (c *capacity) admit(ctx context.Context, agents int, takes time.Duration) (leave func(), err error) {
	a := &applicant{min(agents, c.agents), takes, make(chan struct{})}
	c.change(func() { c.queue = append(c.queue, a) })
	time.AfterFunc(gathering, func() { c.change(c.dispatch) })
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

// dispatch lets nobody pass the head of the queue, or a large cluster would never get its turn.
func (c *capacity) dispatch() {
	slices.SortStableFunc(c.queue, func(a, b *applicant) int { return cmp.Compare(b.takes, a.takes) })
	for len(c.queue) > 0 && c.taken+c.queue[0].agents <= c.agents {
		c.taken += c.queue[0].agents
		close(c.queue[0].admitted)
		c.queue = c.queue[1:]
	}
}
