package remote

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
)

// nodeLocks lends each node to one scenario at a time, and all of them to one that is disruptive.
type nodeLocks struct {
	mu   sync.Mutex
	lent map[*member]bool
	// freed is closed when nodes come back.
	freed chan struct{}
	// broken is the first such error of any lease. It fails all later calls of take.
	broken error
}

// take waits for nodes. held is what to give back.
func (t *nodeLocks) take(ctx context.Context, needs cluster.Needs, all []*member) (nodes, held []*member, err error) {
	for ctx.Err() == nil {
		t.mu.Lock()
		if t.lent == nil {
			t.lent, t.freed = map[*member]bool{}, make(chan struct{})
		}
		free := slices.DeleteFunc(slices.Clone(all), func(m *member) bool { return t.lent[m] })
		nodes, freed, broken := match(needs, free), t.freed, t.broken
		if held = nodes; needs.Disruptive() {
			held = all
		}
		granted := broken == nil && nodes != nil && len(held) <= len(free)
		if granted {
			for _, m := range held {
				t.lent[m] = true
			}
		}
		t.mu.Unlock()

		if broken != nil {
			return nil, nil, fmt.Errorf("the cluster could not be put right after an earlier scenario: %w", broken)
		} else if granted {
			return nodes, held, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
		}
	}
	return nil, nil, context.Cause(ctx)
}

func (t *nodeLocks) give(held []*member, broken error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range held {
		delete(t.lent, m)
	}
	t.broken = cmp.Or(t.broken, broken)
	close(t.freed)
	t.freed = make(chan struct{})
}
