package runner

import (
	"fmt"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// mostHangs is how many clusters of a binary may hang at their start, with none coming up, before no more are tried.
const mostHangs = 3

// boots spares a build that hangs from costing a time-out in every scenario.
type boots struct {
	mu     sync.Mutex
	hangs  map[*verdict.Run][]error
	proven map[*verdict.Run]bool
}

func (b *boots) note(run *verdict.Run, err error, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hangs == nil {
		b.hangs, b.proven = map[*verdict.Run][]error{}, map[*verdict.Run]bool{}
	}
	if err == nil {
		b.proven[run] = true
	} else if took >= cluster.BootTimeout {
		b.hangs[run] = append(b.hangs[run], err)
	}
}

func (b *boots) hopeless(run *verdict.Run) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if hangs := b.hangs[run]; len(hangs) >= mostHangs && !b.proven[run] {
		return fmt.Errorf("not tried, since no cluster of this build has come up: %s", redact.String(hangs[0].Error()))
	}
	return nil
}
