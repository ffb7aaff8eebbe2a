package recorder

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// send passes one request through the recording transport, and returns what the history then has.
func send(t *testing.T, request, body string, status int, answer string) []history.State[history.Command] {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		received, _ := io.ReadAll(r.Body)
		must.Eq(t, body, string(received))
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	journal := history.NewJournal(io.Discard, history.Header{}, nil)
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, strings.NewReader(body))
	must.NoError(t, err)
	response, err := Commands(journal, http.DefaultTransport).RoundTrip(r)
	must.NoError(t, err)
	defer response.Body.Close()
	received, err := io.ReadAll(response.Body)
	must.NoError(t, err)
	must.Eq(t, answer, string(received))
	return history.Ask(journal, func(l *history.Log) []history.State[history.Command] { return l.Commands })
}

func TestCommandsAreRecordedWithTheirAnswers(t *testing.T) {
	type command = history.Command
	for _, c := range []struct {
		request, body, answer string
		want                  command
	}{
		{"PUT /v1/job/web/scale", `{"Count": 3, "Target": {"Group": "g"}}`, `{"EvalID": "e"}`, command{Kind: history.ScaleJob, Job: web, Groups: []string{"g"}, Count: 3, EvalID: "e"}},
		{"DELETE /v1/job/a/b?purge=true&namespace=team", "", "{}", command{Kind: history.StopJob, Job: history.JobKey{Namespace: "team", ID: "a/b"}, Purge: true}},
		{"PUT /v1/job/web/dispatch", `{"Payload": "aGk="}`, `{"DispatchedJobID": "web/1"}`, command{Kind: history.DispatchJob, Job: web, ID: "web/1", Digest: contentDigest([]byte("hi"))}},
		{"PUT /v1/client/allocation/a/signal", `{"Task": "t"}`, "", command{Kind: history.SignalAlloc, ID: "a", Task: "t"}},
		{"PUT /v1/node/n/eligibility", `{"Eligibility": "eligible"}`, "{}", command{Kind: history.SetEligibility, ID: "n", On: true}},
		{"GET /v1/client/allocation/a/gc", "", "", command{Kind: history.CollectOnClient}},
		{
			"PUT /v1/var/a/b?cas=4", `{"Items": {"k": "secret"}}`, `{"ModifyIndex": 9}`,
			command{Kind: history.PutVariable, Variable: history.VariableKey{Namespace: "default", Path: "a/b"}, Digest: itemsDigest(map[string]string{"k": "secret"}), IfIndex: new(uint64(4)), ModifyIndex: 9},
		},
		{
			"PUT /v1/job/web/plan", "{}", `{"Diff": {"TaskGroups": [{"Name": "hidden", "Type": "Edited"}, {"Name": "shown", "Type": "Edited", "Tasks": [{"Type": "Edited"}]}]}}`,
			command{Kind: history.PlanJob, Job: history.JobKey{Namespace: "default"}, Unchanged: []string{"hidden"}},
		},
		{"PUT /v1/jobs", `{"Job": {"Update": {"Stagger": "5s"}}}`, "{}", command{Kind: history.UnknownCommand}},
	} {
		t.Run(c.request, func(t *testing.T) {
			recorded := send(t, c.request, c.body, http.StatusOK, c.answer)
			must.Len(t, 1, recorded)
			c.want.Sent, c.want.Acknowledged = recorded[0].Value.Sent, true
			must.Eq(t, c.want, *recorded[0].Value)
			must.Less(t, recorded[0].At, c.want.Sent)
		})
	}
}

func TestARefusedCommandIsNotAcknowledged(t *testing.T) {
	must.False(t, send(t, "PUT /v1/allocation/a/stop", "", http.StatusInternalServerError, "no leader")[0].Value.Acknowledged)
	must.False(t, send(t, "PUT /v1/operator/scheduler/configuration", "{}", http.StatusOK, `{"Updated": false}`)[0].Value.Acknowledged)
}

func TestReadsAreNoCommands(t *testing.T) {
	must.SliceEmpty(t, send(t, "GET /v1/job/web", "", http.StatusOK, "{}"))
	must.SliceEmpty(t, send(t, "PUT /v1/jobs/parse", "{}", http.StatusOK, "{}"))
}
