package up

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/mod/modfile"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// InNomadCheckout reports whether a folder is in Nomad's own module.
func InNomadCheckout(dir string) bool {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if text, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil && modfile.ModulePath(text) == "github.com/hashicorp/nomad" {
			return true
		}
	}
	return false
}

const upstreamServer = `acl {
  token_min_expiration_ttl = "1s"
}
`

// upstreamClient takes a rack, and more for the client block.
const upstreamClient = `client {
  cpu_total_compute = 20000
  memory_total_mb   = 8000

  meta {
    rack = %q
  }
  chroot_env {
    "` + host.Dir + `/chroot" = "/"
  }
%s}
`

const sharedData = `  host_volume "shared_data" {
    path = "@DIR@"
  }
`

// A plugin block replaces an earlier one of the same name, so this repeats the usual settings.
const upstreamDocker = `plugin "docker" {
  config {
    infra_image      = "` + runtimes.PauseImage + `"
    allow_privileged = true
    volumes {
      enabled = true
    }
    gc {
      image = false
    }
  }
}
`

// UpstreamNeeds returns the cluster that Nomad's own end-to-end tests expect: ACLs, and two racks in each of two datacenters.
// It has Docker and bridge networks where the machine does, and otherwise says why not.
func UpstreamNeeds(servers int) (needs runner.Needs, lacks string) {
	needs = runner.Needs{Datacenters: []string{"dc1", "dc1", "dc2", "dc2"}, ACL: true, PatientServers: true, Config: map[string]string{}}
	for i := range servers {
		needs.Config[fmt.Sprint("s", i+1)] = upstreamServer
	}
	lacks = runtimes.Set{Docker: true, Bridge: true}.Lacks()
	needs.Docker, needs.Bridge = lacks == "", lacks == ""
	for i, datacenter := range needs.Datacenters {
		volume := ""
		if datacenter == "dc1" {
			volume = sharedData
		}
		config := fmt.Sprintf(upstreamClient, fmt.Sprint("r", i%2+1), volume)
		if needs.Docker {
			config += upstreamDocker
		}
		needs.Config[fmt.Sprint("c", i+1)] = config
	}
	return needs, lacks
}

// fillChroot gives exec tasks busybox's applets and the machine's bash. Nomad's default, most of the machine, takes a gigabyte for each task.
const fillChroot = `set -e
mkdir -p chroot/bin chroot/usr/bin chroot/etc && cd chroot
for applet in $(/bin/busybox --list); do
  [ "$applet" = busybox ] || { ln -s /bin/busybox "bin/$applet"; ln -s /bin/busybox "usr/bin/$applet"; }
done
cp /etc/group etc/
[ -x /bin/bash ] || exit 0
cp /bin/bash bin/ && ln -s /bin/bash usr/bin/
cp --parents --dereference $(ldd /bin/bash | grep -o '/[^ ]*') .`

func prepareUpstream(steps *step.Runner) error {
	return cluster.Each(steps.Cluster.Clients, func(a *cluster.Agent) error {
		_, err := a.Host.Run(steps.Context(), fillChroot)
		// Some raw_exec tasks call the CLI.
		return errors.Join(err, a.Host.(*host.Local).LinkProgram("nomad", steps.Nomad.Path))
	})
}
