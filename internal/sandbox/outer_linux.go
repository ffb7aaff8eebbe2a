package sandbox

import (
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const self = "/proc/self/exe"

var forwarded = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// supervise is the outer process. It returns the inner one's exit status.
func supervise(opts Options) (int, error) {
	parent := os.Getppid()
	if err := checkTools(); err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, forwarded...)
	defer signal.Stop(signals)

	dir, err := newRunDir()
	if err != nil {
		return 0, err
	}
	defer dir.remove()
	prepared, err := dir.prepare(opts.Keep)
	if err != nil {
		return 0, err
	}

	calls, err := serve(opts.Outside)
	if err != nil {
		return 0, err
	}
	defer calls.Close()
	pipes, err := drainedPipes()
	if err != nil {
		return 0, err
	}
	defer pipes.Close()
	lifeline, lifelineWriter, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer lifeline.Close()
	defer lifelineWriter.Close()

	reaper := &exec.Cmd{
		Path: self, Args: os.Args, Env: role{Reaper: prepared}.environ(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		ExtraFiles:  []*os.File{calls, pipes, lifeline},
		SysProcAttr: namespaces(),
	}
	if err := reaper.Start(); err != nil {
		return 0, notAllowed(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- reaper.Wait() }()

	// Poll for the parent's death: Pdeathsig fires when the thread that forked us ends, which can be earlier.
	watch := time.NewTicker(100 * time.Millisecond)
	defer watch.Stop()
	for {
		select {
		case sig := <-signals:
			_ = reaper.Process.Signal(sig) // it may have just exited
		case <-watch.C:
			if opts.DieWithParent && os.Getppid() != parent {
				_ = reaper.Process.Kill()
			}
		case err := <-exited:
			if status := reaper.ProcessState.ExitCode(); status >= 0 {
				return status, nil
			}
			return 0, fmt.Errorf("the run ended early: %w", err)
		}
	}
}

// serve returns a socket on which the methods of outside can be called.
func serve(outside any) (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	server := rpc.NewServer()
	if outside != nil {
		if err := server.RegisterName("Outside", outside); err != nil {
			return nil, err
		}
	}
	go server.ServeConn(os.NewFile(uintptr(pair[0]), "inside"))
	return os.NewFile(uintptr(pair[1]), "outside"), nil
}

func namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		// Keep the user's ID, since an agent with uid 0 requires cgroups. Ambient capabilities replace root inside.
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SYS_PTRACE,
			unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
		}
	}
	return attr
}

func notAllowed(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	advice := "run as root, or allow unprivileged user namespaces (on Ubuntu 24.04: " +
		"sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0; elsewhere see user.max_user_namespaces)"
	if os.Geteuid() == 0 {
		advice = "in a container, start it with --privileged"
	}
	return fmt.Errorf("this machine does not allow the namespaces that local clusters need (%w): %s", err, advice)
}
