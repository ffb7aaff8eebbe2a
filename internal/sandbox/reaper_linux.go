package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// reap is PID 1 of the sandbox. When it exits, the kernel kills everything
// else inside. It returns only on failure.
func reap(prepared *layout) error {
	if err := setUpNamespaces(prepared); err != nil {
		return notAllowed(err)
	}
	// The outer process holds the other end of this pipe, so EOF means that it has died.
	syscall.CloseOnExec(lifelineFD)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		os.Exit(2)
	}()

	signals := make(chan os.Signal, 8)
	signal.Notify(signals, forwarded...)
	inner, err := syscall.ForkExec(self, os.Args, &syscall.ProcAttr{
		Env: role{Inner: prepared}.environ(), Files: []uintptr{0, 1, 2, rpcFD, pipesFD},
	})
	if err != nil {
		return err
	}
	go func() {
		for sig := range signals {
			_ = syscall.Kill(inner, sig.(syscall.Signal))
		}
	}()

	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return err
		case pid == inner && status.Signaled():
			return fmt.Errorf("the run was ended by a signal: %s", status.Signal())
		case pid == inner:
			os.Exit(status.ExitStatus())
		}
	}
}

func setUpNamespaces(prepared *layout) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mountProc(); err != nil {
		return err
	}
	if !prepared.OnDisk {
		// The size only sets the disk space that clients report. tmpfs takes memory as it is used.
		if err := mount("tmpfs", prepared.Dir, "tmpfs", 0, ampleDisk+",mode=755"); err != nil {
			return err
		}
	}
	return loopbackUp()
}

func mountProc() error {
	return mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
}

func mount(source, target, fstype string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, fstype, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

func loopbackUp() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(lo)
}
