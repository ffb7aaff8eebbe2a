package repro

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/standin"
)

// proxy stands between the CLI and a server. There a job is seen as the CLI
// has parsed it, whatever the release, the syntax and the flags.
type proxy struct {
	address string
	server  http.Server
	target  atomic.Pointer[url.URL]
	refused atomic.Pointer[error]
	// These say that a request since the last aim has reached the server, and that one has not.
	answered, unanswered atomic.Bool
}

// vetter may change a job that is on its way to a server, and says whether it has. An error refuses the job.
type vetter func(*api.Job) (changed bool, err error)

func startProxy(vet vetter) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{address: "http://" + listener.Addr().String()}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(p.target.Load()) },
		// No connection is kept, so none is left over from before a server's restart.
		Transport:     &http.Transport{DisableKeepAlives: true},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ModifyResponse: func(*http.Response) error {
			p.answered.Store(true)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				p.unanswered.Store(true)
			}
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := vetRequest(r, vet); err != nil {
			p.refused.Store(&err)
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		forward.ServeHTTP(w, r)
	})
	go func() { _ = p.server.Serve(listener) }() // it ends with close
	return p, nil
}

func (p *proxy) aim(address string) error {
	target, err := url.Parse(address)
	p.target.Store(target)
	p.answered.Store(false)
	p.unanswered.Store(false)
	return err
}

// refusal says why a job was kept from the server, if one was.
func (p *proxy) refusal() error { return history.Value(p.refused.Load()) }

func (p *proxy) close() { _ = p.server.Close() }

// vetRequest finds the job in a request to register or plan one. What it cannot read is for the server to refuse.
func vetRequest(r *http.Request, vet vetter) error {
	if r.Method == http.MethodGet || !strings.HasPrefix(r.URL.Path, "/v1/job") {
		return nil
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	var job *api.Job
	if json.Unmarshal(body, &fields) == nil && json.Unmarshal(fields["Job"], &job) == nil && job != nil {
		changed, err := vet(job)
		if err == nil && changed {
			if fields["Job"], err = json.Marshal(job); err == nil {
				body, err = json.Marshal(fields)
			}
		}
		if err != nil {
			return err
		}
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return nil
}

// targetLacks is an error that makes the file unsupported.
type targetLacks string

func (l targetLacks) Error() string { return string(l) }

// vet keeps a job that could never run here from looking like one that Nomad has rightly left unplaced.
func (p *interpreter) vet(job *api.Job) (changed bool, err error) {
	for _, group := range job.TaskGroups {
		for _, task := range history.Value(group).Tasks {
			if history.Value(task).Driver == "exec" && os.Geteuid() != 0 {
				return false, targetLacks("the exec driver needs root")
			}
		}
	}
	// The job may have more than the archive shows, such as a file of this machine's.
	p.Text.Job(job)
	missing := standin.Missing(job)
	if len(missing) == 0 {
		return false, nil
	}
	id := history.Value(job.ID)
	if !p.StandIn {
		return false, fmt.Errorf("local hosts cannot run the job %q: %s; use --stand-in to replace what they lack", id, strings.Join(missing, "; "))
	}
	for _, dropped := range standin.Replace(job) {
		note := p.Text.Scrub(fmt.Sprintf("the stand-ins for the job %q drop from %s", id, dropped))
		if p.Note("%s", note); p.Dropped != nil {
			p.Dropped(note)
		}
	}
	return true, nil
}
