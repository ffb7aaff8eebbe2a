package step

import (
	"sync"
	"sync/atomic"
	"time"
)

// stallMeter notices when the machine keeps us waiting. The agents were kept
// waiting too, so their silence until then proves nothing.
type stallMeter struct {
	last atomic.Pointer[time.Time]
}

var machineStalls = sync.OnceValue(func() *stallMeter {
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
})

// smoothFor is how long the machine has run without a stall.
func (m *stallMeter) smoothFor() time.Duration { return time.Since(*m.last.Load()) }
