package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
)

const (
	// responseTimeout bounds any request, so that a hung agent cannot hang the run.
	responseTimeout = 60 * time.Second
	queryTimeout    = 5 * time.Second
	logLag          = 3 * time.Second
	triggerTimeout  = 250 * time.Millisecond
)

// Member says who an agent is, and how it is reached.
type Member struct {
	Name       string
	Server     bool
	Datacenter string
	// Host is nil on a cluster with API access only.
	Host host.Host
	// API speaks to this agent. It is nil for a client with no Host.
	API *api.Client
	// These folders are on the host.
	ConfigDir, DataDir string
	// ForeignConfig is set if we have not written the agent's configuration, which may then hold secrets.
	ForeignConfig bool
}

// Agent is a Nomad server or client, on a host of its own.
type Agent struct {
	Member
	Cluster *Cluster

	log agentLog
	// runtimes is nil on a host that the harness has given none.
	runtimes *runtimes.Host
	// ctx ends when the agent is closed, and release then gives up the host.
	ctx     context.Context
	cancel  context.CancelFunc
	release func() error

	mu      sync.Mutex
	binary  release.Binary
	process *process
	// hadData is set if the agent left data where we look for it when it last ended, and LostData has not reported its loss.
	hadData atomic.Bool
}

// Dial returns a client of an API. No proxy or TLS variable of the user's applies.
func Dial(config api.Config, dial host.Dialer) (*api.Client, error) {
	return dialThrough(config, newTransport(dial))
}

// dialRecorded is Dial for plain HTTP, with each command that goes through it recorded in a history.
func dialRecorded(config api.Config, dial host.Dialer, journal *history.Journal) (*api.Client, error) {
	// The api package needs an *http.Transport, so this is the only way to wrap its requests.
	transport := newTransport(dial)
	transport.RegisterProtocol("http", recorder.Commands(journal, newTransport(dial)))
	return dialThrough(config, transport)
}

func newTransport(dial host.Dialer) *http.Transport {
	return &http.Transport{
		DialContext: dial, TLSClientConfig: &tls.Config{}, TLSHandshakeTimeout: queryTimeout,
		ResponseHeaderTimeout: responseTimeout, MaxIdleConnsPerHost: 8,
	}
}

func dialThrough(config api.Config, transport *http.Transport) (*api.Client, error) {
	config.HttpClient = &http.Client{Transport: transport}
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

// Node is what the servers last said of a client's node, or nil if it has not registered. A wipe gives it a new one.
func (a *Agent) Node() *history.Node {
	return history.Ask(a.Cluster.Journal, func(l *history.Log) *history.Node { return l.NodeNamed(a.Name) })
}

// Log is all that the agent has printed.
func (a *Agent) Log() []byte { return a.log.bytes() }

// RecordSettings records the configuration of each agent that has started or reloaded since the last call.
// An agent that does not answer, as a cut-off client with ACLs cannot, is asked again at the next call.
func (c *Cluster) RecordSettings(ctx context.Context) {
	_ = Each(c.Agents(), func(a *Agent) error {
		p := a.current()
		if p == nil || p.settingsRecorded.Load() || !a.Running() || a.Under(history.Effects.DropsPackets) {
			return nil
		}
		var self recorder.AgentSelf
		if a.query(ctx, "/v1/agent/self", &self) == nil && !p.settingsRecorded.Swap(true) {
			c.Journal.Add(history.Record{Settings: self.Settings(a.Name)})
		}
		return nil
	})
}

// Ping sends a request that the agent can answer without any other agent.
func (a *Agent) Ping(ctx context.Context) error {
	if a.Server {
		return a.query(ctx, "/v1/status/peers?stale", new([]string))
	}
	// On any other path, a client with ACLs would ask a server about the token. "Unhealthy" counts as an answer.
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

// triggerHeartbeat has a client call a server, since any successful call makes it send a heartbeat at once.
func triggerHeartbeat(ctx context.Context, client *api.Client) {
	if client == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, triggerTimeout)
	defer cancel()
	_ = query(ctx, client, "/v1/status/leader", new(string)) // the client also heartbeats by itself
}
