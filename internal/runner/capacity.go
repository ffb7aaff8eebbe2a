package runner

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Clusters mostly wait for timers, so a core carries many agents. With more
// than this, clients on short heartbeats begin to miss them.
const agentsPerCore = 16

// capacity admits clusters by their number of agents, first come first served.
type capacity struct {
	agents int64
	free   *semaphore.Weighted
}

// Capacity is how many agents this machine runs at a time.
func (c Config) Capacity() int { return cmp.Or(c.AgentsPerCore, agentsPerCore) * runtime.GOMAXPROCS(0) }

func newCapacity(agents int64) *capacity {
	return &capacity{agents, semaphore.NewWeighted(agents)}
}

func (c *capacity) admit(ctx context.Context, agents int) (leave func(), err error) {
	weight := min(int64(agents), c.agents)
	if ctx.Err() != nil || c.free.Acquire(ctx, weight) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { c.free.Release(weight) }, nil
}

// stallMeter notices when the machine keeps us waiting. The agents were kept
// waiting too, so their silence until then proves nothing.
type stallMeter struct {
	last atomic.Pointer[time.Time]
}

func newStallMeter() *stallMeter {
	const nap, stall = 50 * time.Millisecond, 300 * time.Millisecond
	m := &stallMeter{}
	m.last.Store(&time.Time{})
	go func() {
		for {
			before := time.Now()
			time.Sleep(nap)
			if now := time.Now(); now.Sub(before) > stall {
				m.last.Store(&now)
			}
		}
	}()
	return m
}

// smoothFor is how long the machine has run without a stall.
func (m *stallMeter) smoothFor() time.Duration { return time.Since(*m.last.Load()) }
