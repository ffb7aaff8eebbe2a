package recorder

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"
)

// namespaceWait keeps a blocking query within the time that an agent gets to answer.
const namespaceWait = 30 * time.Second

// whileNamespacesLast returns the context for one subscription to a server. Newer releases take "*" for the
// namespaces that the server has at that moment, so the context ends when they change, and
// has ended already if the server is behind on them, as it is after a restart.
func (m *merger) whileNamespacesLast(ctx context.Context, server *api.Client, namespace string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if namespace != api.AllNamespacesNamespace {
		return ctx, cancel
	}
	changeAfter := func(index uint64) (uint64, error) {
		_, meta, err := server.Namespaces().List((&api.QueryOptions{AllowStale: true, WaitIndex: index, WaitTime: namespaceWait}).WithContext(ctx))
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
	if refusal, ok := errors.AsType[api.UnexpectedResponseError](err); ok && refusal.StatusCode() < http.StatusInternalServerError {
		return ctx, cancel // it will not say, and an audit shows whatever is missed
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
