// Package recorder fills a history from the servers' event streams and lists, from the hosts, and from the steps' requests.
package recorder

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Recorder writes to a journal until it is stopped.
type Recorder struct {
	journal *history.Journal
	// ctx lasts until Stop.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	scope    Scope
	servers  []*api.Client
	watchers []*watcher

	mu sync.Mutex
	// events is replaced when the servers' state is.
	events *merger
}

// Start follows every server at once, because the stream of one that is cut
// off goes silent with no error, and watches the processes on every client.
func Start(ctx context.Context, journal *history.Journal, scope Scope, servers []*api.Client, clients map[string]Client) (*Recorder, error) {
	r := &Recorder{journal: journal, scope: scope, servers: servers}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	started := make(chan error, 1)
	r.follow(func(m *merger) (err error) {
		if scope.Shared() {
			err = m.snapshot(ctx, servers[0])
		}
		started <- err
		return err
	})
	if err := <-started; err != nil {
		r.cancel()
		return nil, err
	}
	for name, client := range clients {
		r.watchers = append(r.watchers, &watcher{journal: journal, host: name, Client: client, alive: map[int]*seenProcess{}})
	}
	r.running.Go(func() { r.watch(r.ctx) })
	return r, nil
}

// follow ends the streams that are being recorded, if any, and records new ones once begin has said where they start.
// It does not wait for that, but any later audit does.
func (r *Recorder) follow(begin func(*merger) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	old, m := r.events, &merger{journal: r.journal, scope: r.scope, snapshots: map[uint64]uint64{}, begun: make(chan struct{}), ended: make(chan struct{})}
	m.ctx, m.cancel = context.WithCancel(r.ctx)
	if r.events = m; old != nil {
		old.cancel()
	}
	r.running.Go(func() {
		defer close(m.ended)
		if old != nil {
			<-old.ended
		}
		err := begin(m)
		if err != nil && m.ctx.Err() == nil {
			r.journal.Mark(history.Gap, "the servers' state cannot be read: %v", err)
		}
		close(m.begun)
		var streams sync.WaitGroup
		for _, server := range r.servers {
			streams.Go(func() { m.follow(m.ctx, server) })
		}
		streams.Wait()
	})
}

func (r *Recorder) merger() *merger {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.events
}

// Stop takes a last look at the hosts, and ends the recording.
func (r *Recorder) Stop() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
	r.Look()
}

// HasStatus reports whether an error is an API response with the given HTTP status.
func HasStatus(err error, status int) bool {
	answer, ok := errorAnswer(err)
	return ok && answer.StatusCode() == status
}

// errorAnswer returns the agent's answer, if an error is one.
func errorAnswer(err error) (api.UnexpectedResponseError, bool) {
	return errors.AsType[api.UnexpectedResponseError](err)
}

// IsDenial reports whether the token was refused. It also checks the text, since older servers answer with status 500.
func IsDenial(err error) bool {
	return err != nil && (HasStatus(err, http.StatusForbidden) || strings.Contains(err.Error(), "ACL token") || strings.Contains(err.Error(), "Permission denied"))
}
