package cluster

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/csi"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// Spec describes a local cluster to make.
type Spec struct {
	Servers int
	// Datacenters has an entry for each client.
	Datacenters []string
	// LateClients is how many of the last clients wait for Join.
	LateClients int
	// Config is more HCL for some agents, by name. @DIR@ in it is an empty folder on the host.
	Config                     map[string]string
	Heartbeats                 Heartbeats
	ServerBinary, ClientBinary release.Binary
	// HelpHeals has a healed client reconnect at once, rather than sit out its back-off.
	HelpHeals bool
	ACL       bool
	// License is for the servers of Nomad Enterprise.
	License string
	// Env is more variables for the agents.
	Env []string
	// OwnDisks gives each data folder a disk of its own.
	OwnDisks bool
	// Runtimes are for the clients, whose engines get their images from Pull.
	Runtimes runtimes.Set
	Pull     runtimes.Puller
}

// Hosts names the cluster's hosts: s1.., then c1...
func (s Spec) Hosts() []history.Host {
	var hosts []history.Host
	for i := range s.Servers {
		hosts = append(hosts, history.Host{Name: fmt.Sprint("s", i+1), Server: true})
	}
	for i := range s.Datacenters {
		hosts = append(hosts, history.Host{Name: fmt.Sprint("c", i+1)})
	}
	return hosts
}

// New makes the hosts of a local cluster, which Boot starts. The caller must call Close, even after an error.
func New(box *sandbox.Sandbox, spec Spec, journal *history.Journal, abort func(error)) (*Cluster, error) {
	c := &Cluster{Journal: journal, abort: abort, heartbeats: spec.Heartbeats, helpHeals: spec.HelpHeals, late: spec.LateClients, License: spec.License, env: spec.Env}
	c.scope.Namespace = api.DefaultNamespace
	if spec.ServerBinary.Version.Has(release.AllNamespaces) {
		c.scope.Namespace = api.AllNamespacesNamespace
	}
	c.scope.CSI = spec.Runtimes.CSI
	if spec.ACL {
		c.Token = newToken()
	}
	var err error
	if c.Dir, err = os.MkdirTemp(box.Dir, ""); err != nil {
		return c, err
	}
	if c.network, err = box.NewSwitch(); err != nil {
		return c, err
	}
	if c.Runtimes, c.puller = spec.Runtimes, spec.Pull; spec.Runtimes.CSI {
		c.storage = csi.NewStorage(c.Dir, journal)
	}
	var hosts []*host.Local
	for _, member := range spec.Hosts() {
		h, err := host.NewLocal(box, c.network, member.Name, filepath.Join(c.Dir, member.Name))
		if err != nil {
			return c, err
		}
		hosts = append(hosts, h)
		m := Member{Name: member.Name, Server: member.Server, Host: h, ConfigDir: host.Dir + "/config", DataDir: host.Dir + "/data"}
		binary := spec.ServerBinary
		if m.Datacenter = "dc1"; !m.Server {
			m.Datacenter, binary = spec.Datacenters[len(c.Clients)], spec.ClientBinary
		}
		a := c.add(m, binary)
		a.release = h.Close
		if spec.OwnDisks {
			if err := h.AddDisk(a.DataDir); err != nil {
				return c, err
			}
		}
		if err := a.installRuntimes(h); err != nil {
			return c, err
		}
		if a.API, err = dialRecorded(api.Config{Address: fmt.Sprintf("http://%s:%d", h.IP(), host.HTTPPort), SecretID: c.Token}, new(net.Dialer).DialContext, journal); err != nil {
			return c, err
		}
	}
	for i, a := range c.Agents() {
		if err := c.configure(a, hosts[i], spec.Config[a.Name]); err != nil {
			return c, err
		}
	}
	return c, nil
}
