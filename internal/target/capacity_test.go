package target

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
)

func TestTheLongestScenarioIsAdmittedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &capacity{agents: 4, pace: time.Second}
		began, started := time.Now(), make([]time.Duration, 4)
		var running sync.WaitGroup
		for i, s := range []struct {
			agents int
			takes  time.Duration
		}{{1, time.Second}, {9, 5 * time.Second}, {2, 10 * time.Second}, {2, 30 * time.Second}} {
			running.Go(func() {
				leave, err := c.admit(t.Context(), load{agents: s.agents}, s.takes)
				must.NoError(t, err)
				started[i] = time.Since(began) - queueDelay
				time.Sleep(s.takes)
				leave()
			})
		}
		running.Wait()
		// The second waits for the first to start. The cluster that is larger than the machine runs alone, and the small one does not pass it.
		must.Eq(t, []time.Duration{35 * time.Second, 30 * time.Second, 2 * time.Second, 0}, started)
	})
}

func TestWhoGivesUpLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &capacity{agents: 2}
		_, err := c.admit(t.Context(), load{agents: 1}, 0)
		must.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = c.admit(ctx, load{agents: 2}, time.Hour)
		must.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = c.admit(t.Context(), load{agents: 1}, 0)
		must.NoError(t, err)
		must.Eq(t, 2, c.taken.agents)
	})
}

func TestAnIdleMachineTakesMoreUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, started := time.Now(), make([]time.Duration, 3)
		c := &capacity{agents: 2, idleAgents: 4, staysIdle: func() bool {
			time.Sleep(time.Second)
			return time.Since(began) > 3*time.Second
		}}
		var running sync.WaitGroup
		for i, takes := range []time.Duration{time.Minute, 10 * time.Second, 5 * time.Second} {
			running.Go(func() {
				leave, err := c.admit(t.Context(), load{agents: 2}, takes)
				must.NoError(t, err)
				started[i] = time.Since(began) - queueDelay
				time.Sleep(takes)
				leave()
			})
		}
		running.Wait()
		must.Eq(t, []time.Duration{0, 3 * time.Second, 14 * time.Second}, started)
	})
}

func TestClustersWithManyTasksWaitForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, packed := &capacity{agents: 100, memory: 2 << 30}, loadOf(cluster.Needs{Tasks: 45})
		leave, err := c.admit(t.Context(), packed, 0)
		must.NoError(t, err)
		began := time.Now()
		time.AfterFunc(time.Minute, leave)
		_, err = c.admit(t.Context(), packed, 0)
		must.NoError(t, err)
		must.Eq(t, time.Minute, time.Since(began))
	})
}
