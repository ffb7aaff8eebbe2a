// Package recorder fills a history from the two witnesses: the servers' event
// streams and the hosts' process tables.
package recorder

import (
	"context"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Recorder writes to a journal until it is stopped.
type Recorder struct {
	journal *history.Journal
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	events   merger
	watchers []*watcher
}

// Start follows every server at once, because the stream of one that is cut
// off goes silent with no error, and watches the processes on every client.
func Start(ctx context.Context, journal *history.Journal, scope Scope, servers []*api.Client, clients map[string]ProcessLister) (*Recorder, error) {
	r := &Recorder{journal: journal, events: merger{journal: journal, scope: scope}}
	if scope.Shared() {
		if err := r.events.snapshot(ctx, servers[0]); err != nil {
			return nil, err
		}
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	for _, server := range servers {
		r.running.Go(func() { r.events.follow(r.ctx, server) })
	}
	for name, lister := range clients {
		r.watchers = append(r.watchers, &watcher{journal: journal, host: name, lister: lister, alive: map[int]*sighting{}})
	}
	r.running.Go(r.watch)
	return r, nil
}

// Stop takes a last look at the hosts, and ends the recording.
func (r *Recorder) Stop() {
	r.cancel()
	r.running.Wait()
	r.Look()
}
