//go:build linux

package integration

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func needRuntimes(t *testing.T) {
	t.Helper()
	if lack := (runtimes.Set{Docker: true, Bridge: true, CSI: true}).Lacks(); lack != "" {
		t.Skip(lack)
	}
}

// The registry is on the machine's loopback, which only the outer process can reach.
func TestAnImageIsPulledOnceAndCached(t *testing.T) {
	t.Parallel()
	needRuntimes(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	image := strings.TrimPrefix(server.URL, "http://") + "/team/app:latest"
	content, err := random.Image(1024, 2)
	must.NoError(t, err)
	ref, err := name.ParseReference(image)
	must.NoError(t, err)
	must.NoError(t, remote.Write(ref, content))
	id, err := content.ConfigName()
	must.NoError(t, err)

	cache := t.TempDir()
	pull := func(image string) *run {
		r := newRun(t, command, "up", "--nomad", nomad, "--clients", "dc1", "--with", "docker", "--", "on", "c1", "sh", "-c", "docker pull "+image+" && docker images --no-trunc")
		r.Env = append(r.Env, "XDG_CACHE_HOME="+cache)
		return r
	}
	for _, registryIsUp := range []bool{true, false} {
		if !registryIsUp {
			server.Close()
		}
		r := pull(image)
		must.Eq(t, 0, r.status())
		must.StrContains(t, r.output(), id.String())
	}
	r := pull(image + "-absent")
	must.Eq(t, 1, r.status())
	must.StrContains(t, r.output(), "pulling "+image+"-absent")
}

func TestRuntimesLeaveNothingOnTheMachine(t *testing.T) {
	t.Parallel()
	needRuntimes(t)
	paths := strings.Fields("/var/lib/cni /var/lib/docker /var/lib/containerd /opt/containerd /etc/docker/key.json /run/docker.sock /run/netns /lib/modules")
	existing := func() (found []string) {
		for _, path := range paths {
			if _, err := os.Lstat(path); err == nil {
				found = append(found, path)
			}
		}
		return found
	}
	before := existing()
	file, err := filepath.Abs("../testdata/repros/partition_cuts_mapped_port.txtar")
	must.NoError(t, err)
	must.Eq(t, 0, newRun(t, command, "repro", file).status())
	must.Eq(t, before, existing())
}

// A machine that runs Docker, or has network namespaces of its own, has mounts where a host's runtimes put theirs.
func TestARebootIgnoresTheMachinesOwnMounts(t *testing.T) {
	t.Parallel()
	needRuntimes(t)
	file, err := filepath.Abs("../testdata/repros/pause_container_after_reboot.txtar")
	must.NoError(t, err)
	const withMount = `mount -t tmpfs run /run && mkdir /run/netns && mount -t tmpfs netns /run/netns && exec "$@"`
	r := newRun(t, "unshare", "--mount", "sh", "-c", withMount, "sh", command, "repro", file)
	must.Eq(t, 0, r.status(), must.Sprint(r.output()))
}

func TestUpJudges(t *testing.T) {
	t.Parallel()
	// On this release a plan's diff leaves out a change to a group's spread.
	const script = `job() { echo "job \"web\" {
  type = \"batch\"
  group \"app\" {
    spread {
      attribute = \"\${node.datacenter}\"
      weight    = $1
    }
    task \"main\" {
      driver = \"docker\"
      config { image = \"example\" }
    }
  }
}"; }
job 50 | nomad job run -detach - && { job 20 | nomad job plan -; job 20 | nomad job run -detach -; }; exit 7`
	up := func(args ...string) *run {
		return newRun(t, command, append(append([]string{"up", "--judge", "--stand-in"}, args...), "--", "sh", "-c", script)...)
	}
	r := up()
	must.Eq(t, 7, r.status())
	must.StrContains(t, r.output(), "docker image example")
	must.Eq(t, verdict.Known, r.results().Results[0].Verdict)
	must.Eq(t, 1, newRun(t, command, "check", "--strict", r.out).status())
	must.Eq(t, 0, newRun(t, command, "report", r.out).status())

	r = up("--strict")
	must.Eq(t, 1, r.status())
	must.StrContains(t, r.output(), "plan-foretells")

	r = newRun(t, command, "up", "--judge", "--", "on", "c1", "iptables", "-A", "INPUT", "-p", "udp", "-j", "DROP")
	must.Eq(t, 2, r.status())
	must.StrContains(t, r.output(), "may have made a fault")
}
