package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Boot starts the recorder and the agents that do not run yet, and returns once every node is ready.
// ctx lasts as long as the cluster does.
func (c *Cluster) Boot(ctx context.Context) error {
	if err := Each(c.Servers, func(a *Agent) error { return a.Launch(ctx, a.Binary()) }); err != nil {
		return err
	}
	if c.helpHeals && len(c.Servers) == 1 && !c.scope.Shared() {
		c.Servers[0].triggerElection(ctx)
	}
	if err := c.AwaitServers(ctx); err != nil {
		return err
	}

	var servers []*api.Client
	for _, a := range c.Servers {
		servers = append(servers, a.API)
	}
	hosts := map[string]recorder.Client{}
	for _, a := range c.Clients {
		if a.Host != nil {
			hosts[a.Name] = recorder.Client{Host: a.Host, API: a.API, Runtimes: a.runtimes}
		}
	}
	var err error
	if c.Recorder, err = recorder.Start(ctx, c.Journal, c.scope, servers, hosts); err != nil {
		return err
	}

	for _, a := range c.Servers {
		// On a shared cluster it would be somebody else's restore, which must stay a gap.
		if !c.scope.Shared() {
			a.log.watchRestores(func() { c.Recorder.Restored(a.API) })
		}
	}

	if err := join(ctx, c.Clients[:len(c.Clients)-c.late]); err != nil {
		return err
	}
	if c.Runtimes.CSI {
		if err := c.startStoragePlugin(ctx); err != nil {
			return err
		}
	}
	c.RecordSettings(ctx)
	go c.watch(ctx, c.Journal.Now())
	return nil
}

// Join starts a client that Boot left out.
func (a *Agent) Join(ctx context.Context) error {
	if a.Joined() {
		return fmt.Errorf("%s has already joined", a.Name)
	}
	return join(ctx, []*Agent{a})
}

func join(ctx context.Context, clients []*Agent) error {
	if err := Each(clients, func(a *Agent) error { return a.Launch(ctx, a.Binary()) }); err != nil {
		return err
	}
	return Poll(ctx, "the clients to be ready", func(ctx context.Context) error {
		return Each(clients, func(a *Agent) error { return a.nodeReady(ctx) })
	})
}

// AwaitServers waits until new servers have a leader, with its token and its keyring.
func (c *Cluster) AwaitServers(ctx context.Context) error {
	return Poll(ctx, "a leader", c.serversReady)
}

func (c *Cluster) serversReady(ctx context.Context) error {
	leader, err := c.Leader(ctx)
	if err != nil || c.scope.Shared() || !leader.Binary().Version.Has(release.Keyring) {
		return err
	}
	// A client that registers before there is a key stalls for 20 s.
	var keys []struct{}
	if err := leader.query(ctx, "/v1/operator/keyring/keys", &keys); err != nil {
		return err
	}
	if len(keys) == 0 {
		return errors.New("the keyring is empty")
	}
	return nil
}

func (a *Agent) nodeReady(ctx context.Context) error {
	node := a.Node()
	if node != nil && node.Ready() {
		return nil
	}
	triggerHeartbeat(ctx, a.API)
	if node == nil {
		return fmt.Errorf("%s has not registered", a.Name)
	}
	return fmt.Errorf("%s is %s", a.Name, node.Status)
}

// timeoutNow is Raft's message that has a server stand for election at once: Nomad's byte
// for a Raft connection, Raft's for the message, and {"ProtocolVersion": 3} in MessagePack.
const timeoutNow = "\x02" + "\x03" + "\x81\xafProtocolVersion\x03"

// triggerElection saves a new single server the second or two that it would wait for a leader. Errors are ignored,
// since the server then starts the election by itself.
func (a *Agent) triggerElection(ctx context.Context) {
	var leader string
	if a.query(ctx, "/v1/status/leader?stale", &leader) != nil || leader != "" {
		return
	}
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(a.Host.IP().String(), fmt.Sprint(host.RPCPort)), queryTimeout)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(queryTimeout))
	_, _ = conn.Write([]byte(timeoutNow))
	// Wait for the answer, or we might see a leader that this message is about to make step down.
	_, _ = conn.Read(make([]byte, 1))
}
