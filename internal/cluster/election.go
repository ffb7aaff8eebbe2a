package cluster

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/host"
)

// timeoutNow is Raft's message that has a server stand for election at once: Nomad's byte
// for a Raft connection, Raft's for the message, and {"ProtocolVersion": 3} in MessagePack.
const timeoutNow = "\x02" + "\x03" + "\x81\xafProtocolVersion\x03"

// hastenElection spares a new, lone server the second or two that it would listen for a leader. It is only a help.
func (a *Agent) hastenElection(ctx context.Context) {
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
	// Once it has answered, no leader that we see is about to step down.
	_, _ = conn.Read(make([]byte, 1))
}
