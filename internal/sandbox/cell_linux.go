package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Cell is the namespaces of one host, held open by an idle PID 1.
type Cell struct {
	init    *exec.Cmd
	cgroups []cgroup
}

type cellSetup struct {
	CellSpec
	Cgroups []cgroup
}

var cellCount atomic.Int64

var cellNamespaces = map[string]int{
	"net": unix.CLONE_NEWNET, "mnt": unix.CLONE_NEWNS, "pid": unix.CLONE_NEWPID,
	"uts": unix.CLONE_NEWUTS, "ipc": unix.CLONE_NEWIPC,
}

// NewCell makes the namespaces and the cgroup subtree of a host.
func (s *Sandbox) NewCell(spec CellSpec) (*Cell, error) {
	setup := &cellSetup{CellSpec: spec}
	name := strconv.FormatInt(cellCount.Add(1), 10)
	for _, parent := range s.cgroups {
		group := cgroup{parent.Mount, filepath.Join(parent.Path, name)}
		if err := group.create(); err != nil {
			return nil, err
		}
		setup.Cgroups = append(setup.Cgroups, group)
	}

	cmd := &exec.Cmd{Path: self, Args: os.Args[:1], Env: role{Cell: setup}.environ(), SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	for _, flag := range cellNamespaces {
		cmd.SysProcAttr.Cloneflags |= uintptr(flag)
	}
	complaints, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("making the host %s: %w", spec.Hostname, err)
	}
	cell := &Cell{cmd, setup.Cgroups}
	// The pipe closes, empty, once the cell is ready.
	if complaint, err := io.ReadAll(complaints); err != nil || len(complaint) > 0 {
		return nil, errors.Join(fmt.Errorf("making the host %s: %s", spec.Hostname, complaint), err, cell.Close())
	}
	return cell, nil
}

// become turns this process into a cell's PID 1. It returns only on failure.
func (c *cellSetup) become() error {
	dir, err := os.Open(c.Dir) // first, since it may lie under /run
	if err != nil {
		return err
	}
	// A private /run also hides the machine's Docker socket from the agent.
	err = errors.Join(unix.Sethostname([]byte(c.Hostname)), mountProc(), loopbackUp(), mount("tmpfs", "/run", "tmpfs", 0, "mode=755"))
	if err != nil {
		return err
	}
	err = errors.Join(os.Mkdir(CellDir, 0o755), mount(fmt.Sprint("/proc/self/fd/", dir.Fd()), CellDir, "", unix.MS_BIND, ""), dir.Close())
	for _, group := range c.Cgroups {
		err = errors.Join(err, mount(group.Path, group.Mount, "", unix.MS_BIND, ""))
	}
	if err != nil {
		return err
	}
	// Ignoring SIGCHLD has the kernel reap orphans, and it lasts through exec.
	signal.Ignore(syscall.SIGCHLD)
	syscall.CloseOnExec(2)
	return syscall.Exec(Busybox, []string{"sleep", "2147483647"}, nil)
}

// PID is the cell's first process, as the sandbox sees it.
func (c *Cell) PID() int { return c.init.Process.Pid }

// Do calls work on a thread that is in the cell. The sockets that it opens and
// the processes that it starts belong to the cell.
func (c *Cell) Do(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with this goroutine
		err := c.join()
		if err == nil {
			err = work()
		}
		done <- err
	}()
	return <-done
}

func (c *Cell) join() error {
	// All are opened first, since joining the mount namespace changes /proc.
	files := map[int]*os.File{}
	for name, flag := range cellNamespaces {
		file, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", c.PID(), name))
		if err != nil {
			return fmt.Errorf("the host is gone: %w", err)
		}
		defer file.Close()
		files[flag] = file
	}
	err := unix.Unshare(unix.CLONE_FS)
	for flag, file := range files {
		err = errors.Join(err, unix.Setns(int(file.Fd()), flag))
	}
	return err
}

// Close ends every process of the cell, and with them its mounts, link and rules.
// Whoever started a process there must be waiting for it.
func (c *Cell) Close() error {
	_ = c.init.Process.Kill() // it may be dead already
	exited := make(chan error, 1)
	go func() { exited <- c.init.Wait() }()
	for {
		select {
		case <-exited:
			return removeCgroups(c.cgroups)
		case <-time.After(time.Second):
			thaw(c.cgroups)
		}
	}
}
