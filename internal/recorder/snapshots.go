package recorder

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// A server that starts from its own snapshot has no events from before it. Raft has entries that make no event, so the
// indexes alone cannot tell whether its first event is the next one in the history, or comes after some that are lost.

// defaultEventBuffer is how many batches of events a server keeps, unless it is set to keep more.
const defaultEventBuffer = 100

// noteSnapshot records what a server's latest snapshot can hold at most, once a step has had one saved.
func (m *merger) noteSnapshot(ctx context.Context, server *api.Client) {
	saved := history.Ask(m.journal, func(l *history.Log) bool {
		return slices.ContainsFunc(l.Commands, func(c history.State[history.Command]) bool { return c.Value.Kind == history.SaveSnapshot })
	})
	if !saved {
		return
	}
	l := listing{ctx: ctx, server: server, scope: m.scope}
	snapshot := l.raft().Snapshot
	if _, noted := m.latestChangeIn(snapshot); noted {
		return
	}
	// The tables are read second, so they have all that the snapshot has.
	if latest := l.tablesIndex(); l.err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.snapshots[snapshot] = latest
	}
}

func (m *merger) latestChangeIn(snapshot uint64) (index uint64, noted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	index, noted = m.snapshots[snapshot]
	return index, noted
}

// hasEventsAfter reports whether a server is known to have the event of every change after an index, though it may have
// none of that index itself.
func (m *merger) hasEventsAfter(ctx context.Context, server *api.Client, index uint64) bool {
	if m.scope.Shared() {
		return false // the tables change with other people's work too
	}
	l := listing{ctx: ctx, server: server, scope: m.scope, stale: true}
	if l.tablesIndex() == index {
		return l.err == nil
	}
	// It has changed since it started, which on a busy machine can be before we have asked.
	raft := l.raft()
	latest, noted := m.latestChangeIn(raft.Snapshot)
	return l.err == nil && noted && latest <= index && raft.Applied < raft.Snapshot+defaultEventBuffer
}
