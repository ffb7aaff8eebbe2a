// Package host is a machine that an agent runs on: it runs commands, holds
// files, lists task processes and has a firewall.
package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Dir is the agent's folder, as the host sees it.
const Dir = sandbox.CellDir

// Interface is the host's network interface.
const Interface = sandbox.Interface

// Programs on a host get nothing of the user's environment, which may hold tokens.
var environment = []string{
	"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"TMPDIR=" + Dir + "/tmp", "HOME=" + Dir + "/tmp", "CHECKPOINT_DISABLE=1",
}

// Host is a set of namespaces on this machine.
type Host struct {
	Name string
	IP   net.IP

	cell     *sandbox.Cell
	dir      string // Dir, as the harness sees it
	firewall Firewall
	tasks    scanner
}

// New makes a host that keeps its files in dir, and plugs it into a switch.
func New(box *sandbox.Sandbox, network *sandbox.Switch, name, dir string) (*Host, error) {
	if err := os.MkdirAll(filepath.Join(dir, "tmp"), 0o755); err != nil {
		return nil, err
	}
	cell, err := box.NewCell(sandbox.CellSpec{Hostname: name, Dir: dir})
	if err != nil {
		return nil, err
	}
	h := &Host{Name: name, cell: cell, dir: dir}
	h.tasks.proc = fmt.Sprintf("/proc/%d/root/proc", cell.PID())
	h.firewall.wrap = h.iptablesWrapper
	if h.IP, err = network.Plug(cell); err != nil {
		return nil, errors.Join(err, cell.Close())
	}
	return h, nil
}

// Close ends all that runs on the host, and removes it.
func (h *Host) Close() error { return h.cell.Close() }

// Start starts a program on the host. The caller must wait for it.
func (h *Host) Start(ctx context.Context, output io.Writer, env []string, program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(env, environment...)
	cmd.Dir = Dir
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second // a child left in the background keeps the output open
	return cmd, h.cell.Do(cmd.Start)
}

// Run runs a shell script on the host, and returns its output. Text that is
// not ours belongs in env, never in the script.
func (h *Host) Run(ctx context.Context, script string, env ...string) (string, error) {
	var output bytes.Buffer
	cmd, err := h.Start(ctx, &output, env, "/bin/sh", "-c", script)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return output.String(), fmt.Errorf("on %s, %q: %w: %s", h.Name, script, err, strings.TrimSpace(output.String()))
	}
	return output.String(), nil
}

// MakeDir makes a folder, given relative to Dir, that any task may write in.
func (h *Host) MakeDir(name string) error {
	path := filepath.Join(h.dir, name)
	return errors.Join(os.MkdirAll(path, 0o755), os.Chmod(path, 0o777))
}

// WriteFile writes a file, given relative to Dir.
func (h *Host) WriteFile(name string, content []byte) error {
	path := filepath.Join(h.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// ReadFiles reads the files that match a pattern, by their names relative to Dir.
func (h *Host) ReadFiles(pattern string) (map[string][]byte, error) {
	root := os.DirFS(h.dir)
	names, err := fs.Glob(root, pattern)
	files := map[string][]byte{}
	for _, name := range names {
		// Log folders hold FIFOs too, and a file may be collected at any time.
		if info, err := fs.Stat(root, name); err == nil && info.Mode().IsRegular() {
			files[name], _ = fs.ReadFile(root, name)
		}
	}
	return files, err
}

// Knock opens and closes a TCP connection from the host.
func (h *Host) Knock(ip net.IP, port int, timeout time.Duration) error {
	return h.cell.Do(func() error {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(ip.String(), strconv.Itoa(port)), timeout)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Processes lists the main processes of the tasks that are alive now.
func (h *Host) Processes() ([]Process, error) { return h.tasks.scan() }

// KillAll kills every process on the host, as a power cut would.
func (h *Host) KillAll(ctx context.Context) error {
	// The host has its own PID namespace, so -1 reaches no further.
	_, err := h.Run(ctx, "kill -9 -1 2>/dev/null; true")
	return err
}

// Firewall returns the host's firewall.
func (h *Host) Firewall() *Firewall { return &h.firewall }

// iptablesWrapper writes a program that runs iptables on the host. A
// go-iptables handle knows nothing of namespaces; through this it cannot
// reach any firewall but the host's.
func (h *Host) iptablesWrapper() (string, error) {
	entrance, err := h.Entrance()
	if err != nil {
		return "", err
	}
	iptables, err := sandbox.Tool("iptables")
	if err != nil {
		return "", err
	}
	path := filepath.Join(h.dir, "iptables")
	script := fmt.Sprintf("#!/bin/sh\nexec %s %s \"$@\"\n", entrance, Quote(iptables))
	// A fork that inherited the open file would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return path, os.WriteFile(path, []byte(script), 0o755)
}

// Quote makes text one word for a POSIX shell.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var plainWord = regexp.MustCompile(`^[\w./:,+-]+$`)

// Entrance is the start of a shell command that runs the rest of its line on the host.
func (h *Host) Entrance() (string, error) {
	nsenter, err := sandbox.Tool("nsenter")
	return fmt.Sprintf("%s --target %d --net --mount --pid --uts --ipc", Quote(nsenter), h.cell.PID()), err
}
