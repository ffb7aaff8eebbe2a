package recorder

import (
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

const (
	redialInterval = 100 * time.Millisecond
	// gapPatience is how long other servers get to supply what one has forgotten.
	gapPatience = 3 * time.Second
)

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
	}
}

type eventID struct {
	topic          api.Topic
	namespace, key string
}

// merger makes one record out of the streams of several servers. Each stream
// has every change in order, so whichever is ahead supplies the next.
type merger struct {
	journal   *history.Journal
	namespace string
	index     atomic.Uint64

	mu sync.Mutex
	// These are of the latest index, which can come in several batches.
	at   history.Time
	seen map[eventID]bool
}

func (m *merger) follow(ctx context.Context, server *api.Client) {
	var strandedSince time.Time
	for {
		from := m.index.Load()
		forced := !strandedSince.IsZero() && time.Since(strandedSince) > gapPatience
		stranded := m.read(ctx, server, from, forced)
		if !stranded || m.index.Load() != from {
			strandedSince = time.Time{}
		} else if strandedSince.IsZero() {
			strandedSince = time.Now()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(redialInterval):
		}
	}
}

// read records a stream until it breaks. A stream that starts after the end of
// our record may have skipped something: read gives it up as stranded, or, if
// forced, marks the gap and goes on.
func (m *merger) read(ctx context.Context, server *api.Client, from uint64, forced bool) (stranded bool) {
	query := &api.QueryOptions{Namespace: m.namespace, Params: map[string]string{"index": strconv.FormatUint(from, 10)}}
	body, err := server.Raw().Response("/v1/event/stream", query.WithContext(ctx))
	if err != nil {
		return false
	}
	defer body.Close()

	joined := from == 0
	for decoder := json.NewDecoder(body); ; {
		var next batch
		if err := decoder.Decode(&next); err != nil {
			if wrongType := new(json.UnmarshalTypeError); errors.As(err, &wrongType) {
				m.journal.Mark(history.Gap, "the event with index %d cannot be read: %v", next.Index, err)
			} else {
				return false
			}
		}
		if next.Index == 0 {
			continue // a heartbeat
		}
		if last := m.index.Load(); !joined && next.Index > last {
			if !forced {
				return true
			}
			m.journal.Mark(history.Gap, "no server still has the events between index %d and %d", last, next.Index)
		}
		joined = true
		m.take(ctx, server, next)
	}
}

func (m *merger) take(ctx context.Context, server *api.Client, next batch) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.index.Load()
	if next.Index < last {
		return
	}
	if next.Index > last {
		m.at, m.seen = 0, map[eventID]bool{}
	}

	var records []history.Record
	for _, e := range next.Events {
		if id := (eventID{e.Topic, e.Namespace, e.Key}); !m.seen[id] {
			m.seen[id] = true
			records = append(records, m.translate(ctx, server, e)...)
		}
	}
	records = append(records, m.silentPurges(records)...)
	for i := range records {
		records[i].At, records[i].Index = m.at, next.Index
	}
	if now := m.journal.Add(records...); m.at == 0 {
		m.at = now
	}
	m.index.Store(next.Index)
}
