package recorder

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"
)

// untilNamespacesChange returns the context for one subscription to a server. Newer releases expand "*" to the namespaces
// that exist at that moment, so the context ends when they change. It has ended already if the server's list is out of
// date, as it is after a restart.
func (m *merger) untilNamespacesChange(ctx context.Context, server *api.Client, namespace string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if namespace != api.AllNamespacesNamespace {
		return ctx, cancel
	}
	changeAfter := func(index uint64) (uint64, error) {
		// The wait must be shorter than the time that an agent gets to answer.
		_, meta, err := server.Namespaces().List((&api.QueryOptions{AllowStale: true, WaitIndex: index, WaitTime: 30 * time.Second}).WithContext(ctx))
		if err != nil {
			return 0, err
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.namespacesIndex = max(m.namespacesIndex, meta.LastIndex); meta.LastIndex < m.namespacesIndex {
			return 0, errors.New("the server is behind")
		}
		return meta.LastIndex, nil
	}
	subscribed, err := changeAfter(0)
	// Our own servers deny us only until their ACLs are bootstrapped, and a subscription that is made just then can stay silent.
	if response, ok := errorAnswer(err); ok && response.StatusCode() < http.StatusInternalServerError && (m.scope.Shared() || !IsDenial(err)) {
		return ctx, cancel // we may not list them; an audit finds any missed events
	}
	if err != nil {
		cancel()
		return ctx, cancel
	}
	go func() {
		defer cancel()
		for {
			if index, err := changeAfter(subscribed); err != nil || index != subscribed {
				return
			}
		}
	}()
	return ctx, cancel
}
