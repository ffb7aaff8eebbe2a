// Package runtimes gives a local host a Docker engine and the CNI plugins, and reads what they hold for allocations.
package runtimes

import (
	"cmp"
	"context"
	_ "embed"
	"os"
	"path/filepath"

	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Set says which runtimes a cluster has.
type Set struct{ Docker, Bridge, CSI bool }

// unpacked is where "make runtimes" unpacks Debian's packages.
const unpacked = "/usr/local/lib/nomad-e2e"

const cure = "run make runtimes, or install the packages "

// Lacks returns what this machine lacks for a set, with the cure, or nothing.
func (s Set) Lacks() string {
	switch {
	case s == Set{}:
	case os.Geteuid() != 0:
		return "Docker, bridge networks and CSI volumes need root"
	case s.Docker && (program("dockerd") == "" || program("containerd") == "" || program("runc") == ""):
		return "this machine has no Docker engine: " + cure + "docker.io, containerd and runc"
	case s.Bridge && CNIPath() == "":
		return "this machine has no CNI plugins: " + cure + "containernetworking-plugins"
	}
	return ""
}

// program returns the path of a program that was unpacked or installed, or nothing.
func program(name string) string {
	installed, _ := sandbox.Tool(name) // empty if there is none
	return cmp.Or(existing(unpacked+"/usr/sbin/"+name, unpacked+"/usr/bin/"+name), installed)
}

func existing(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// CNIPath returns the folder of the CNI plugins, or nothing.
func CNIPath() string {
	if bridge := existing(unpacked+"/usr/lib/cni/bridge", "/opt/cni/bin/bridge", "/usr/lib/cni/bridge"); bridge != "" {
		return filepath.Dir(bridge)
	}
	return ""
}

// Host is the runtimes of one local host.
type Host struct {
	Set
	host   *host.Local
	engine *engine
}

// Install prepares a host, and starts nothing on it. The caller must call Close, even after an error.
func Install(h *host.Local, set Set, pull Puller) (*Host, error) {
	r := &Host{Set: set, host: h}
	if set.Docker || set.Bridge {
		// CNI plugins and containerd keep their state there, and all hosts would share it with the machine.
		if err := h.Overlay("/var/lib"); err != nil {
			return r, err
		}
	}
	if set.Bridge {
		if err := declareBridgeModule(h); err != nil {
			return r, err
		}
	}
	if !set.Docker {
		return r, nil
	}
	var err error
	r.engine, err = newEngine(h, pull)
	return r, err
}

// declareBridgeModule is for a machine with no /lib/modules, such as a container. Releases before 1.6 then take the kernel
// to have no bridges, though the cluster is plugged into one.
func declareBridgeModule(h *host.Local) error {
	if existing("/lib/modules") != "" {
		return nil
	}
	if err := h.Overlay("/lib"); err != nil {
		return err
	}
	_, err := h.Run(context.Background(), `dir=/lib/modules/$(uname -r) && mkdir -p "$dir" && echo kernel/net/bridge/bridge.ko >"$dir/modules.builtin"`)
	return err
}

// Start starts the engine, if the host has one and it is not running, and returns once it answers.
func (r *Host) Start(ctx context.Context) error {
	if r.engine == nil {
		return nil
	}
	return r.engine.start(ctx)
}

//go:embed power-cut.sh
var powerCut string

// PowerCut removes what the runtimes keep in memory and in the kernel. Their processes must have been killed.
func (r *Host) PowerCut(ctx context.Context) error {
	_, err := r.host.Run(ctx, powerCut)
	return err
}

// Log returns what the engine has logged.
func (r *Host) Log() []byte {
	files, _ := r.host.Peek(engineLog) // a local host's Peek has no errors
	return files[engineLog].Content
}

// Close stops serving the host's Docker socket. The engine ends with its host.
func (r *Host) Close() {
	if r.engine != nil {
		r.engine.close()
	}
}
