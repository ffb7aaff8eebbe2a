package recorder

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const redialInterval = 100 * time.Millisecond

// gapTimeout is how long other servers get to supply events that one has dropped from its buffer.
var gapTimeout = 3 * time.Second

// batch is one line of the event stream. The api package's own reader would
// decode every payload twice, through a map.
type batch struct {
	Index  uint64
	Events []event
}

type event struct {
	Topic     api.Topic
	Type      string
	Key       string
	Namespace string
	Payload   struct {
		Job        *api.Job
		Deleted    bool
		Allocation *history.Alloc
		Evaluation *history.Eval
		Deployment *history.Deployment
		Node       *history.Node
		Service    *history.Service
		Volume     *history.Volume
	}
}

type eventID struct {
	topic          api.Topic
	namespace, key string
}

// eventCounts counts the events of one index, in which an object can change more than once.
type eventCounts struct {
	index  uint64
	counts map[eventID]int
}

func (t *eventCounts) moveTo(index uint64) {
	if index != t.index {
		*t = eventCounts{index, map[eventID]int{}}
	}
}

// merger merges the event streams of several servers. Each has every change in order, so whichever is ahead supplies the
// next.
type merger struct {
	journal *history.Journal
	scope   Scope
	// ctx ends when the servers' state is replaced. begun is closed when the streams start, and ended after them.
	ctx          context.Context
	cancel       context.CancelFunc
	begun, ended chan struct{}
	// first is the index to ask for until index has been set. Events up to listed are in the history as a listing of the state.
	first, listed uint64
	index         atomic.Uint64
	// latest is nil once AwaitCommit has waited for it.
	latest atomic.Pointer[published]
	// items has the items of each variable, which the history must not hold, for rendering templates.
	items sync.Map

	mu sync.Mutex
	// namespacesIndex is of the latest change to the namespaces that any server has shown.
	namespacesIndex uint64
	// snapshots has, by the Raft index of a snapshot, the index of the latest change that it can hold.
	snapshots map[uint64]uint64
	// The time and the recorded events of the latest index, which can come in several batches.
	at    history.Time
	taken eventCounts
}

func (m *merger) follow(ctx context.Context, server *api.Client) {
	var skippingSince time.Time
	for from := uint64(0); ; {
		if index := m.index.Load(); index != from {
			from, skippingSince = index, time.Time{}
		}
		forced := !skippingSince.IsZero() && time.Since(skippingSince) > gapTimeout
		if skipsEvents := m.read(ctx, server, from, forced); !skipsEvents {
			skippingSince = time.Time{}
		} else if skippingSince.IsZero() {
			skippingSince = time.Now()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(redialInterval):
		}
	}
}

// read records a stream until it breaks. A stream that starts after the last recorded index may have skipped events. read
// then returns true, or, if forced, marks a gap and goes on.
func (m *merger) read(ctx context.Context, server *api.Client, from uint64, forced bool) (skipsEvents bool) {
	query := &api.QueryOptions{Namespace: m.scope.Namespace, Params: map[string]string{"index": strconv.FormatUint(cmp.Or(from, m.first), 10)}}
	subscription, end := m.untilNamespacesChange(ctx, server, query.Namespace)
	defer end()
	body, err := server.Raw().Response(m.scope.StreamPath(), query.WithContext(subscription))
	if err != nil {
		return false
	}
	defer body.Close()

	joined := from > 0 && m.hasEventsAfter(subscription, server, from)
	var offered eventCounts
	for decoder := json.NewDecoder(body); ; {
		var next batch
		err := decoder.Decode(&next)
		if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType {
			m.journal.Mark(history.Gap, "the event with index %d cannot be read: %v", next.Index, err)
		} else if err != nil {
			return false
		}
		if next.Index <= m.listed {
			continue // also for a heartbeat, which has no index
		}
		if last := m.index.Load(); !joined && last > 0 && next.Index > last {
			if !forced {
				return true
			}
			m.journal.Mark(history.Gap, "no server still has the events between index %d and %d", last, next.Index)
		}
		joined = true
		m.take(ctx, server, next, &offered)
	}
}

// take records what no other stream has supplied. offered is what this one has sent before.
func (m *merger) take(ctx context.Context, server *api.Client, next batch, offered *eventCounts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.index.Load()
	if next.Index < last {
		return
	}
	if next.Index > last {
		m.at = 0
	}
	m.taken.moveTo(next.Index)
	offered.moveTo(next.Index)

	var records []history.Record
	for _, e := range next.Events {
		if !m.scope.holds(e) {
			continue
		}
		id := eventID{e.Topic, e.Namespace, e.Key}
		if offered.counts[id]++; offered.counts[id] > m.taken.counts[id] {
			m.taken.counts[id]++
			if listPaths[e.Topic] != "" {
				m.latest.Store(&published{server, e.Topic, next.Index})
			}
			records = append(records, m.translate(ctx, server, e)...)
		}
	}
	records = append(records, m.unannouncedPurges(records)...)
	for i := range records {
		records[i].At, records[i].Index = m.at, next.Index
	}
	if now := m.journal.Add(records...); m.at == 0 {
		m.at = now
	}
	m.index.Store(next.Index)
}
