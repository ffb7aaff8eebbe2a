package runner

import (
	"fmt"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// mostHangs is how many clusters of a binary may hang at their start, with none coming up, before no more are tried.
const mostHangs = 3

// boots spares a build that hangs from costing a time-out in every scenario.
type boots struct {
	mu     sync.Mutex
	hangs  map[*verdict.Run][]string
	proven map[*verdict.Run]bool
}

// note takes the reason why a cluster did not come up, or nothing if it did.
func (b *boots) note(run *verdict.Run, failure string, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hangs == nil {
		b.hangs, b.proven = map[*verdict.Run][]string{}, map[*verdict.Run]bool{}
	}
	if failure == "" {
		b.proven[run] = true
	} else if took >= cluster.BootTimeout {
		b.hangs[run] = append(b.hangs[run], failure)
	}
}

func (b *boots) hopeless(run *verdict.Run) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if hangs := b.hangs[run]; len(hangs) >= mostHangs && !b.proven[run] {
		return fmt.Errorf("not tried, since no cluster of this build has come up: %s", hangs[0])
	}
	return nil
}
