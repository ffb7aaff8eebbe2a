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
	"strconv"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Dir is the agent's folder, as the host sees it.
const Dir = sandbox.CellDir

// BinDir has the programs that the harness gives a host. It is first on PATH there.
const BinDir = Dir + "/bin"

// Interface is the host's network interface.
const Interface = sandbox.Interface

// Programs on a host get nothing of the user's environment, which may hold tokens.
var environment = []string{
	"PATH=" + BinDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	"TMPDIR=" + Dir + "/tmp", "HOME=" + Dir + "/tmp", "CHECKPOINT_DISABLE=1",
}

// Local is a set of namespaces on this machine.
type Local struct {
	name     string
	ip       net.IP
	cell     *sandbox.Cell
	dir      string // Dir, as the harness sees it
	firewall Firewall
	tasks    scanner
}

// NewLocal makes a host that keeps its files in dir, and plugs it into a switch.
func NewLocal(box *sandbox.Sandbox, network *sandbox.Switch, name, dir string) (*Local, error) {
	if err := os.MkdirAll(filepath.Join(dir, "tmp"), 0o755); err != nil {
		return nil, err
	}
	cell, err := box.NewCell(sandbox.CellSpec{Hostname: name, Dir: dir})
	if err != nil {
		return nil, err
	}
	h := &Local{name: name, cell: cell, dir: dir}
	h.tasks.table = procDir(fmt.Sprintf("/proc/%d/root/proc", cell.PID()))
	h.firewall.wrap = h.iptablesWrapper
	if h.ip, err = network.Plug(cell); err != nil {
		return nil, errors.Join(err, cell.Close())
	}
	return h, nil
}

func (h *Local) IP() net.IP { return h.ip }

// Close ends all that runs on the host, and removes it.
func (h *Local) Close() error { return h.cell.Close() }

// Start starts a program on the host. The caller must wait for it.
func (h *Local) Start(ctx context.Context, output io.Writer, env []string, program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(env, environment...)
	cmd.Dir = Dir
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second // a child left in the background keeps the output open
	return cmd, h.cell.Do(cmd.Start)
}

func (h *Local) StartAgent(ctx context.Context, binary string, log io.Writer, env ...string) (Daemon, error) {
	cmd, err := h.Start(context.WithoutCancel(ctx), log, env, binary, "agent", "-config", Dir+"/config")
	return child{cmd}, err
}

type child struct{ cmd *exec.Cmd }

func (c child) Signal(signal syscall.Signal) error {
	err := c.cmd.Process.Signal(signal)
	if signal == syscall.SIGINT {
		_ = c.cmd.Process.Signal(syscall.SIGCONT) // it may be gone already
	}
	return err
}

func (c child) Verify(_ context.Context, want release.Binary) (release.Program, error) {
	program, _ := release.Running(c.cmd.Process.Pid)
	return program, want.Verify(program)
}

func (c child) Wait(context.Context) (string, error) {
	_ = c.cmd.Wait() // ProcessState says the same
	return c.cmd.ProcessState.String(), nil
}

func (h *Local) Run(ctx context.Context, script string, env ...string) (string, error) {
	var output bytes.Buffer
	cmd, err := h.Start(ctx, &output, env, "/bin/sh", "-c", script)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return output.String(), scriptFailed(h.name, script, output.String(), err)
	}
	return output.String(), nil
}

// MakeDir makes a folder, given relative to Dir, that any task may write in.
func (h *Local) MakeDir(name string) error {
	path := filepath.Join(h.dir, name)
	return errors.Join(os.MkdirAll(path, 0o755), os.Chmod(path, 0o777))
}

// WriteFile takes a name relative to Dir.
func (h *Local) WriteFile(name string, content []byte) error {
	path := filepath.Join(h.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// ReadFiles can only read folders in Dir.
func (h *Local) ReadFiles(dir string, patterns ...string) (map[string][]byte, error) {
	root := os.DirFS(h.outside(dir))
	files := map[string][]byte{}
	for _, pattern := range patterns {
		names, err := fs.Glob(root, pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			// Log folders hold FIFOs too, and a file may be garbage collected at any time.
			if info, err := fs.Stat(root, name); err == nil && info.Mode().IsRegular() {
				files[name], _ = fs.ReadFile(root, name)
			}
		}
	}
	return files, nil
}

func (h *Local) Knock(ip net.IP, port int, timeout time.Duration) error {
	return h.cell.Do(func() error {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(ip.String(), strconv.Itoa(port)), timeout)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (h *Local) Processes() ([]Process, error) { return h.tasks.scan() }

func (h *Local) KillTasks(ctx context.Context) error {
	// The host has its own PID namespace, so -1 reaches no further.
	_, err := h.Run(ctx, "kill -9 -1 2>/dev/null; true")
	return err
}

// AddDisk gives a folder a disk of its own, since all the hosts of a run otherwise share one.
func (h *Local) AddDisk(dir string) error { return h.cell.AddDisk(dir) }

// Overlay keeps what the host writes in a folder of the machine's to itself.
func (h *Local) Overlay(dir string) error { return h.cell.Overlay(dir, Dir+"/overlays"+dir) }

// AddProgram puts a shell script on the host's PATH.
func (h *Local) AddProgram(name, script string) error {
	return errors.Join(h.MakeDir("bin"), writeProgram(filepath.Join(h.dir, "bin", name), script))
}

// LinkProgram puts one of the machine's programs on the host's PATH.
func (h *Local) LinkProgram(name, path string) error {
	return errors.Join(h.MakeDir("bin"), os.Symlink(path, filepath.Join(h.dir, "bin", name)))
}

// ListenUnix opens a Unix socket on the host.
func (h *Local) ListenUnix(path string) (listener *net.UnixListener, err error) {
	err = h.cell.Do(func() error {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	})
	if err == nil {
		// Close runs outside the host, where the path would be the machine's own, such as its Docker socket.
		listener.SetUnlinkOnClose(false)
	}
	return listener, err
}

// DialUnix connects to a Unix socket on the host.
func (h *Local) DialUnix(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", h.outside(path))
}

func (h *Local) SetDiskFull(dir string, full bool) error { return h.cell.SetDiskFull(dir, full) }

func (h *Local) Firewall() *Firewall { return &h.firewall }

// iptablesWrapper writes a program that runs iptables on the host. A
// go-iptables handle knows nothing of namespaces; through this it cannot
// reach any firewall but the host's.
func (h *Local) iptablesWrapper() (string, error) {
	entrance, err := h.Entrance()
	if err != nil {
		return "", err
	}
	iptables, err := sandbox.Tool("iptables")
	if err != nil {
		return "", err
	}
	path := filepath.Join(h.dir, "iptables")
	return path, writeProgram(path, fmt.Sprintf("exec %s %s \"$@\"\n", entrance, wording.Quote(iptables)))
}

// Entrance is the start of a shell command that runs the rest of its line on the host.
func (h *Local) Entrance() (string, error) {
	nsenter, err := sandbox.Tool("nsenter")
	return fmt.Sprintf("%s --target %d --net --mount --pid --uts --ipc", wording.Quote(nsenter), h.cell.PID()), err
}
