package e2eutil

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
)

// errorFor returns the error that Nomad's API client makes of an HTTP answer.
func errorFor(t *testing.T, status int, body string) error {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }))
	defer server.Close()
	client, err := api.NewClient(&api.Config{Address: server.URL})
	must.NoError(t, err)
	_, _, err = client.Jobs().Register(&api.Job{ID: new("web")}, nil)
	must.Error(t, err)
	return err
}

func TestOnlyAServersOwnAnswerIsARefusal(t *testing.T) {
	for _, c := range []struct {
		status  int
		body    string
		refusal bool
	}{
		{http.StatusBadRequest, "Job must be specified", true},
		{http.StatusInternalServerError, "1 error occurred: Task group web validation failed", true},
		{http.StatusInternalServerError, "rpc error: minimum CPU value is 1", true},
		{http.StatusInternalServerError, "No cluster leader", false},
		{http.StatusInternalServerError, "rpc error: leadership lost while committing log", false},
		{http.StatusInternalServerError, "rpc error: failed to get conn: dial tcp 10.0.0.1:4647: connection refused", false},
		{http.StatusInternalServerError, "rpc error: EOF", false},
		{http.StatusInternalServerError, "rpc error: i/o deadline reached", false},
		{http.StatusForbidden, "Permission denied", false},
		{http.StatusTooManyRequests, "Your IP is issuing too many concurrent connections", false},
		{http.StatusBadGateway, "the proxy has no upstream", false},
	} {
		err := errorFor(t, c.status, c.body)
		must.Eq(t, c.refusal, isRefusal(err), must.Sprint(err))
		must.Eq(t, c.refusal, isRefusal(fmt.Errorf("registering: %w", err)), must.Sprint(err))
	}
	must.False(t, isRefusal(nil))
	must.False(t, isRefusal(context.DeadlineExceeded))
}
