package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

const (
	// answerTimeout bounds any request, so that a hung agent cannot hang the run.
	answerTimeout = 60 * time.Second
	queryTimeout  = 5 * time.Second
	nudgeTimeout  = 250 * time.Millisecond
)

// Agent is a Nomad server or client, on a host of its own.
type Agent struct {
	Name       string
	Server     bool
	Datacenter string
	// NodeID is a client's ID in the cluster.
	NodeID string
	Host   *host.Host
	// API speaks to this agent.
	API *api.Client

	cluster *Cluster
	log     agentLog

	mu      sync.Mutex
	binary  release.Binary
	process *process
	// outage is the fault that has the agent stopped or paused.
	outage *history.Fault
}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// dismissed says that we asked for the exit.
	dismissed atomic.Bool
}

func newAPIClient(h *host.Host) (*api.Client, error) {
	// With a transport of our own, no proxy or TLS variable of the user's applies.
	transport := &http.Transport{ResponseHeaderTimeout: answerTimeout, MaxIdleConnsPerHost: 8}
	return api.NewClient(&api.Config{
		Address:    fmt.Sprintf("http://%s:%d", h.IP, httpPort),
		HttpClient: &http.Client{Transport: transport},
		TLSConfig:  &api.TLSConfig{},
	})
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
	binary := a.Binary()
	a.log.begin(func(line string) { a.record(history.AgentPanicked, line) })
	cmd, err := a.Host.Start(context.WithoutCancel(ctx), &a.log, nil, binary.Path, "agent", "-config", host.Dir+"/config")
	if err != nil {
		return fmt.Errorf("starting the agent %s: %w", a.Name, err)
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	a.mu.Lock()
	a.process = p
	a.mu.Unlock()
	a.record(history.AgentStarted, string(binary.Version))
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState says the same
		a.record(history.AgentExited, cmd.ProcessState.String())
		if !p.dismissed.Load() {
			a.cluster.abort(fmt.Errorf("the agent %s ended by itself (%s): %s", a.Name, cmd.ProcessState, a.log.complaint()))
		}
	}()
	return poll(ctx, "the agent "+a.Name+" to answer", a.Ping)
}

func (a *Agent) record(kind history.AgentEventKind, detail string) {
	a.cluster.Journal.Add(history.Record{Agent: &history.AgentEvent{Host: a.Name, Kind: kind, Detail: detail}})
}

// Ping asks the agent for something that needs no other.
func (a *Agent) Ping(ctx context.Context) error {
	path := "/v1/agent/servers"
	if a.Server {
		path = "/v1/status/peers?stale"
	}
	return a.query(ctx, path, new([]string))
}

func (a *Agent) query(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if _, err := a.API.Raw().Query(path, into, new(api.QueryOptions).WithContext(ctx)); err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	return nil
}

// nudge has a client call a server. Any call that succeeds makes it send a heartbeat at once.
func (a *Agent) nudge(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, nudgeTimeout)
	defer cancel()
	_ = a.query(ctx, "/v1/status/leader", new(string)) // only a help
}

func (a *Agent) current() *process {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.process
}

func (a *Agent) close() error {
	p := a.current()
	if p == nil {
		return a.Host.Close()
	}
	p.dismissed.Store(true)
	err := a.Host.Close()
	<-p.exited
	return err
}
