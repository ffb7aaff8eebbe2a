package recorder

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// server imitates a Nomad server's event stream, and its lists.
type server struct {
	client *api.Client
	http   *httptest.Server

	mu      sync.Mutex
	buffer  []sent
	replies map[string]string
	dials   []uint64
	// uncommitted keeps the latest events out of the index that lists are answered with.
	uncommitted int
}

type sent struct {
	index uint64
	line  string
}

func newServer(t *testing.T) *server {
	s := &server{replies: map[string]string{"/v1/operator/scheduler/configuration": "{}"}}
	s.http = httptest.NewServer(s)
	t.Cleanup(s.http.Close)
	var err error
	s.client, err = api.NewClient(&api.Config{Address: s.http.URL})
	must.NoError(t, err)
	return s
}

func (s *server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v1/event/stream" {
		blocking := r.URL.Path + " after " + r.FormValue("index")
		s.locked(func() {
			if n := len(s.buffer) - s.uncommitted; n > 0 {
				w.Header().Set("X-Nomad-Index", fmt.Sprint(s.buffer[n-1].index))
			}
			_, _ = io.WriteString(w, cmp.Or(s.replies[blocking], s.replies[r.URL.Path], "[]"))
		})
		return
	}
	from, _ := strconv.ParseUint(r.FormValue("index"), 10, 64)
	s.locked(func() { s.dials = append(s.dials, from) })
	for next := 0; r.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
		lines := "{}\n"
		s.locked(func() {
			for ; next < len(s.buffer); next++ {
				if s.buffer[next].index >= from {
					lines += s.buffer[next].line
				}
			}
		})
		_, _ = io.WriteString(w, lines)
		w.(http.Flusher).Flush()
	}
}

func (s *server) publish(index uint64, events ...string) {
	line := fmt.Sprintf(`{"Index": %d, "Events": [%s]}`+"\n", index, strings.Join(events, ","))
	s.locked(func() { s.buffer = append(s.buffer, sent{index, line}) })
}

func (s *server) reply(path, body string) { s.locked(func() { s.replies[path] = body }) }

func (s *server) dialled() (from []uint64) {
	s.locked(func() { from = slices.Clone(s.dials) })
	return from
}

func eventOf(topic, id, fields string) string {
	return fmt.Sprintf(`{"Topic": %q, "Key": %q, "Namespace": "default", "Payload": {%[1]q: {"ID": %[2]q, "Namespace": "default", %s}}}`, topic, id, fields)
}

func evalEvent(id, status string) string {
	return eventOf("Evaluation", id, `"JobID": "web", "Status": "`+status+`"`)
}

func jobEvent(version int, stop bool) string {
	return eventOf("Job", "web", fmt.Sprintf(`"CreateIndex": 1, "Version": %d, "Stop": %t, "Status": "running"`, version, stop))
}

var web = history.JobKey{Namespace: "default", ID: "web"}

type recording struct {
	*Recorder
	t    *testing.T
	file bytes.Buffer
}

func record(t *testing.T, servers ...*server) *recording {
	return recordScope(t, Scope{Namespace: "*"}, servers...)
}

func recordScope(t *testing.T, scope Scope, servers ...*server) *recording {
	var clients []*api.Client
	for _, s := range servers {
		clients = append(clients, s.client)
	}
	r := &recording{t: t}
	var err error
	r.Recorder, err = Start(t.Context(), history.NewJournal(&r.file, history.Header{}, nil), scope, clients, nil)
	must.NoError(t, err)
	t.Cleanup(r.Stop)
	return r
}

func eventually(t *testing.T, ok func() bool) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.BoolFunc(ok), wait.Timeout(20*time.Second), wait.Gap(5*time.Millisecond)))
}

func (r *recording) reach(index uint64) {
	r.t.Helper()
	eventually(r.t, func() bool { return r.merger().index.Load() >= index })
}

// log ends the recording.
func (r *recording) log() *history.Log {
	r.Stop()
	return history.Ask(r.journal, func(l *history.Log) *history.Log { return l })
}

// evals ends the recording, and lists its evaluations as index:ID/status.
func (r *recording) evals() string {
	r.Stop()
	var evals []string
	for line := range bytes.Lines(r.file.Bytes()) {
		var record history.Record
		must.NoError(r.t, json.Unmarshal(line, &record))
		if e := record.Eval; e != nil {
			evals = append(evals, fmt.Sprintf("%d:%s/%s", record.Index, e.ID, e.Status))
		}
	}
	return strings.Join(evals, " ")
}

// shorten cuts a time-out that the test will wait for.
func shorten(t *testing.T, timeout *time.Duration) {
	original := *timeout
	t.Cleanup(func() { *timeout = original })
	*timeout = 150 * time.Millisecond
}
