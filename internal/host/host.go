// Package host is a machine that an agent runs on, in namespaces or over SSH:
// it runs commands, holds files, lists task processes and has a firewall.
package host

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Host is a machine with one agent.
type Host interface {
	// IP is where the other hosts reach it.
	IP() net.IP
	// Run runs a shell script as root, and returns its output. Text that is not ours belongs in env, never in the script.
	Run(ctx context.Context, script string, env ...string) (string, error)
	// ReadFiles reads the files in a folder that match some patterns of ours, by their names relative to it.
	ReadFiles(dir string, patterns ...string) (map[string][]byte, error)
	Files
	// Knock opens and closes a TCP connection from the host.
	Knock(ip net.IP, port int, timeout time.Duration) error
	// Processes lists the main processes of the tasks that are alive now.
	Processes() ([]Process, error)
	// KillTasks kills all that an agent has left running, as a power cut would.
	KillTasks(ctx context.Context) error
	// SetDiskFull takes all the room from the disk that is mounted at a folder, or gives it back.
	SetDiskFull(dir string, full bool) error
	Firewall() *Firewall
	// StartAgent runs the agent. A provisioned host has a binary, a log and an environment of its own, and may be running it already.
	StartAgent(ctx context.Context, binary string, log io.Writer, env ...string) (Daemon, error)
}

// Daemon is an agent's process.
type Daemon interface {
	// Signal takes SIGINT, SIGKILL, SIGSTOP, SIGCONT and SIGHUP. The first two also end a stopped process.
	Signal(signal syscall.Signal) error
	// Verify returns what the process really runs, if that can be told, and an error unless it is the binary.
	Verify(ctx context.Context, want release.Binary) (release.Program, error)
	// Wait returns how the process ended, or an error if it can no longer be watched.
	Wait(ctx context.Context) (string, error)
}

// The ports of every agent.
const (
	HTTPPort = 4646
	RPCPort  = 4647
	SerfPort = 4648
)

func shellJoin(command ...string) string {
	quoted := make([]string, len(command))
	for i, word := range command {
		quoted[i] = wording.Quote(word)
	}
	return strings.Join(quoted, " ")
}

func scriptFailed(host, script, output string, err error) error {
	return fmt.Errorf("on %s, %.120q: %w: %s", host, script, err, strings.TrimSpace(output))
}
