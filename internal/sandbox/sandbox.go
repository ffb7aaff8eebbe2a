// Package sandbox runs the rest of a program in Linux namespaces of its own,
// from which the machine's network, firewall and processes cannot be reached.
// However the program ends, the kernel then removes all that it started.
//
// It uses three processes of the same executable. The outer one stays outside, serves RPCs from inside, and cleans up.
// The reaper is the sandbox's PID 1, and exits when the outer one does. The inner one does the work.
package sandbox

import "net/rpc"

// Busybox is the shell and toolbox of every task.
const Busybox = "/bin/busybox"

type Options struct {
	// Outside is served with net/rpc, under that name, by the outer process, which has a network.
	Outside any
	// Keep puts Dir on disk and leaves it there.
	Keep bool
	// DieWithParent ends the run when whatever started it is gone.
	DieWithParent bool
}

// Sandbox is a handle that only the inner process can get, from Enter.
type Sandbox struct {
	// Dir is an empty folder for the hosts' files.
	Dir string
	// Outside calls the methods of Options.Outside.
	Outside *rpc.Client

	cgroups []cgroup
}

// cgroup is our own subtree in the hierarchy that is mounted at Mount.
type cgroup struct {
	Mount, Path string
}

// CellSpec describes the namespaces of one host.
type CellSpec struct {
	Hostname string
	// Dir appears at CellDir.
	Dir string
}

// CellDir is where every cell sees its own folder. It is short because a Unix socket's path has a limit.
const CellDir = "/run/nomad"

// Interface is every cell's network interface.
const Interface = "eth0"
