// Package apiproxy passes the requests of programs that are not ours, such as Nomad's CLI, on to a server, and records their commands.
package apiproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
)

// Proxy forwards requests to a server. It sees each job as parsed, whatever the release, syntax and flags.
type Proxy struct {
	Address string
	// Refused is why a job was kept from the server, if one was.
	Refused atomic.Pointer[error]
	// Some request has reached the server, or has failed to.
	Answered, Unanswered atomic.Bool

	server http.Server
}

// JobHook may change a job on its way to a server, and reports whether it did. An error refuses the job.
type JobHook func(*api.Job) (changed bool, err error)

// Close ends the proxy and its connections.
func (p *Proxy) Close() error { return p.server.Close() }

// Start listens on an address of the sandbox. beforeWrite, if not nil, is called before each request that is not a read.
func Start(on net.IP, server string, journal *history.Journal, checkJob JobHook, beforeWrite func()) (*Proxy, error) {
	target, err := url.Parse(server)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: on})
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: "http://" + listener.Addr().String()}
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		// No connection is kept, so none is left over from before a server's restart.
		Transport:     recorder.Commands(journal, &http.Transport{DisableKeepAlives: true}),
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ModifyResponse: func(*http.Response) error {
			p.Answered.Store(true)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				p.Unanswered.Store(true)
			}
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := checkRequest(r, checkJob); err != nil {
			p.Refused.Store(&err)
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
func checkRequest(r *http.Request, checkJob JobHook) error {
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
