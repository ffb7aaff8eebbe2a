// Package recorder fills a history from two sources: the servers' event streams and the hosts' process tables.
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
	recording, cancel := context.WithCancel(context.Background())
	r.cancel = cancel
	for _, server := range servers {
		r.running.Go(func() { r.events.follow(recording, server) })
	}
	for name, lister := range clients {
		r.watchers = append(r.watchers, &watcher{journal: journal, host: name, lister: lister, alive: map[int]*seenProcess{}})
	}
	r.running.Go(func() { r.watch(recording) })
	return r, nil
}

// Stop takes a last look at the hosts, and ends the recording.
func (r *Recorder) Stop() {
	r.cancel()
	r.running.Wait()
	r.Look()
}

// HasStatus reports whether an error is an API response with the given HTTP status.
func HasStatus(err error, status int) bool {
	answer, ok := errors.AsType[api.UnexpectedResponseError](err)
	return ok && answer.StatusCode() == status
}

// IsDenial reports whether the token was refused. It also checks the text, since older servers answer with status 500.
func IsDenial(err error) bool {
	return err != nil && (HasStatus(err, http.StatusForbidden) || strings.Contains(err.Error(), "ACL token") || strings.Contains(err.Error(), "Permission denied"))
}
