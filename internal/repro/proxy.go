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
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/standin"
)

// proxy forwards one command's requests to a server. It sees each job as parsed, whatever the release, syntax and flags.
type proxy struct {
	address string
	server  http.Server
	// refused is why a job was kept from the server, if one was.
	refused atomic.Pointer[error]
	// Some request has reached the server, or has failed to.
	answered, unanswered atomic.Bool
}

// jobHook may change a job on its way to a server, and reports whether it did. An error refuses the job.
type jobHook func(*api.Job) (changed bool, err error)

func startProxy(server string, journal *history.Journal, checkJob jobHook, beforeWrite func()) (*proxy, error) {
	target, err := url.Parse(server)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{address: "http://" + listener.Addr().String()}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		// No connection is kept, so none is left over from before a server's restart.
		Transport:     recorder.Commands(journal, &http.Transport{DisableKeepAlives: true}),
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
		if err := checkRequest(r, checkJob); err != nil {
			p.refused.Store(&err)
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if beforeWrite != nil && r.Method != http.MethodGet && !strings.HasPrefix(r.URL.Path, "/v1/search") {
			beforeWrite()
		}
		forward.ServeHTTP(w, r)
	})
	go func() { _ = p.server.Serve(listener) }() // until the server is closed
	return p, nil
}

// checkRequest calls checkJob on the job of a register or plan request. It leaves a malformed one to the server.
func checkRequest(r *http.Request, checkJob jobHook) error {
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
		changed, err := checkJob(job)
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

// checkJob refuses or adapts a job that cannot run here, or it would look as if Nomad had rightly left it unplaced.
func (p *interpreter) checkJob(job *api.Job) (changed bool, err error) {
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
