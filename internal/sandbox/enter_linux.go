package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
)

// roleVariable carries a role, as JSON, to the next copy of this executable.
const roleVariable = "_NOMAD_E2E_ROLE"

// The descriptors that the reaper and the inner process inherit.
const (
	rpcFD      = 3
	pipesFD    = 4
	lifelineFD = 5
)

type role struct {
	Reaper, Inner *layout
	Cell          *cellSetup
}

// layout is what the outer process has prepared on the machine.
type layout struct {
	Dir     string
	OnDisk  bool
	Cgroups []cgroup
}

func (r role) environ() []string {
	text, _ := json.Marshal(r) // plain data always marshals
	return append(os.Environ(), roleVariable+"="+string(text))
}

var inside *layout

// init takes over if this process is one of the sandbox's own helpers. Every host starts as one, so it must not wait
// for the packages that build the catalogue.
func init() {
	// /proc/self shows the main thread's namespaces. Reserve that thread, so that Cell.Do never moves it.
	runtime.LockOSThread()
	text, ok := os.LookupEnv(roleVariable)
	if !ok {
		return
	}
	var r role
	err := errors.Join(os.Unsetenv(roleVariable), json.Unmarshal([]byte(text), &r))
	switch {
	case err != nil:
	case r.Inner != nil:
		if inside, err = r.Inner, inheritPipes(); err == nil {
			return
		}
	case os.Getpid() != 1:
		err = errors.New(roleVariable + " is set outside a sandbox")
	case r.Reaper != nil:
		err = reap(r.Reaper)
	case r.Cell != nil:
		err = r.Cell.become()
	}
	fmt.Fprintln(os.Stderr, "nomad-e2e:", err)
	os.Exit(2)
}

// Enter runs the program again, from the start, in a new sandbox, and exits
// with its status. In that second run it returns the sandbox.
func Enter(opts Options) (*Sandbox, error) {
	if inside == nil {
		status, err := supervise(opts)
		if err != nil {
			return nil, err
		}
		os.Exit(status)
	}

	links, err := netlink.LinkList()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		if attrs := link.Attrs(); os.Getppid() != 1 || attrs.Flags&net.FlagUp != 0 && attrs.Flags&net.FlagLoopback == 0 {
			return nil, errors.New(roleVariable + " is set outside a sandbox")
		}
	}
	syscall.CloseOnExec(rpcFD)
	return &Sandbox{Dir: inside.Dir, Outside: rpc.NewClient(os.NewFile(rpcFD, "outside")), cgroups: inside.Cgroups}, nil
}
