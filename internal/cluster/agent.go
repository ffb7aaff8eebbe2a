package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

const (
	// answerTimeout bounds any request, so that a hung agent cannot hang the run.
	answerTimeout = 60 * time.Second
	queryTimeout  = 5 * time.Second
	logLag        = 3 * time.Second
	nudgeTimeout  = 250 * time.Millisecond
)

// Member says who an agent is, and how it is reached.
type Member struct {
	Name       string
	Server     bool
	Datacenter string
	// NodeID is a client's ID in the cluster.
	NodeID string
	// Host is nil where only the API is in reach.
	Host host.Host
	// API speaks to this agent. It is nil for a client with no Host.
	API *api.Client
	// These folders are on the host.
	ConfigDir, DataDir string
}

// Agent is a Nomad server or client, on a host of its own.
type Agent struct {
	Member

	cluster *Cluster
	log     agentLog
	// attended lasts until close, and release gives the host up then.
	attended context.Context
	abandon  context.CancelFunc
	release  func() error

	mu      sync.Mutex
	binary  release.Binary
	process *process
	// outage is the fault that has the agent stopped or paused.
	outage *history.Fault
}

type process struct {
	host.Daemon
	exited chan struct{}
	// dismissed says that we asked for the exit.
	dismissed atomic.Bool
}

// Dial returns a client of an API. No proxy or TLS variable of the user's applies.
func Dial(config api.Config, dial host.Dialer) (*api.Client, error) {
	config.HttpClient = &http.Client{Transport: &http.Transport{
		DialContext: dial, TLSClientConfig: &tls.Config{}, TLSHandshakeTimeout: queryTimeout,
		ResponseHeaderTimeout: answerTimeout, MaxIdleConnsPerHost: 8,
	}}
	config.TLSConfig = cmp.Or(config.TLSConfig, &api.TLSConfig{})
	if err := api.ConfigureTLS(config.HttpClient, config.TLSConfig); err != nil {
		return nil, err
	}
	return api.NewClient(&config)
}

// Binary is the release that the agent runs.
func (a *Agent) Binary() release.Binary {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.binary
}

// Log is all that the agent has printed.
func (a *Agent) Log() []byte { return a.log.bytes() }

// launch starts the agent's process, and returns once it answers.
func (a *Agent) launch(ctx context.Context) error {
	if a.Host == nil {
		return nil
	}
	binary := a.Binary()
	a.log.begin(a.panicked)
	daemon, err := a.Host.StartAgent(ctx, binary.Path, &a.log)
	if err != nil {
		return fmt.Errorf("starting the agent %s: %w", a.Name, err)
	}
	p := &process{Daemon: daemon, exited: make(chan struct{})}
	a.mu.Lock()
	a.process = p
	a.mu.Unlock()
	a.record(history.AgentStarted, string(binary.Version))
	go func() {
		defer close(p.exited)
		status, err := p.Wait(a.attended)
		if err != nil {
			a.cluster.abort(err)
			return
		}
		if _, remote := a.Host.(*host.SSH); remote && !p.dismissed.Load() {
			a.awaitCrashReport()
		}
		a.log.flush()
		a.record(history.AgentExited, status)
		if !p.dismissed.Load() {
			a.cluster.abort(fmt.Errorf("the agent %s ended by itself (%s): %s", a.Name, status, a.log.complaint()))
		}
	}()
	if err := Poll(ctx, "the agent "+a.Name+" to answer", a.Ping); err != nil {
		return fmt.Errorf("%w; its log: %s", err, a.log.complaint())
	}
	return a.identify(ctx, p, binary)
}

// awaitCrashReport gives the log of an agent that has ended by itself time to arrive.
// Over SSH it comes through journalctl or tail, which can be a second behind the exit.
func (a *Agent) awaitCrashReport() {
	_ = PollFor(a.attended, logLag, "the agent's log", func(context.Context) error { // it may have ended with no panic
		if !a.log.hasCrash() {
			return errors.New("it has no panic")
		}
		return nil
	})
}

// panicked leaves out what a shared server logs about somebody else's job.
func (a *Agent) panicked(line, function string) {
	event := &history.AgentEvent{Host: a.Name, Kind: history.AgentPanicked, Detail: line, Function: function}
	if job := event.Panic().JobID; job == "" || strings.HasPrefix(job, a.cluster.scope.JobPrefix) {
		a.cluster.Journal.Add(history.Record{Agent: event})
	}
}

func (a *Agent) record(kind history.AgentEventKind, detail string) {
	a.cluster.Journal.Add(history.Record{Agent: &history.AgentEvent{Host: a.Name, Kind: kind, Detail: detail}})
}

// Ping asks the agent for something that needs no other.
func (a *Agent) Ping(ctx context.Context) error {
	if a.Server {
		return a.query(ctx, "/v1/status/peers?stale", new([]string))
	}
	// For any other path, a client with ACLs would ask a server about the token. Ill health is an answer too.
	err := a.query(ctx, "/v1/agent/health?type=client", new(struct{}))
	if recorder.HasStatus(err, http.StatusInternalServerError) {
		return nil
	}
	return err
}

func (a *Agent) query(ctx context.Context, path string, into any) error {
	if err := query(ctx, a.API, path, into); err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	return nil
}

func query(ctx context.Context, client *api.Client, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	_, err := client.Raw().Query(path, into, new(api.QueryOptions).WithContext(ctx))
	return err
}

// nudge has a client call a server. Any call that succeeds makes it send a heartbeat at once.
func nudge(ctx context.Context, client *api.Client) {
	if client == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, nudgeTimeout)
	defer cancel()
	_ = query(ctx, client, "/v1/status/leader", new(string)) // only a help
}

func (a *Agent) current() *process {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.process
}

func (a *Agent) close() (err error) {
	p := a.current()
	if p != nil {
		p.dismissed.Store(true)
		defer func() { <-p.exited }()
	}
	a.abandon()
	if a.release != nil {
		err = a.release()
	}
	return err
}
