package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Needs says what a scenario needs, not where it runs.
type Needs struct {
	// Servers is the least number of servers, and Clients the number of clients. Each defaults to one.
	Servers, Clients int
	// Datacenters, instead of Clients, gives a datacenter for each client.
	Datacenters []string
	// LateClients is how many of the last clients start only when the scenario has them join.
	LateClients int
	// Partitions says that the scenario cuts hosts off, and Restarts that it
	// stops, kills or pauses agents. With either, the servers miss a client within seconds.
	Partitions, Restarts bool
	// Wipes says that an agent loses its data, and Snapshots that the scenario restores one. Either takes a new cluster.
	Wipes, Snapshots bool
	// FullDisks says that it fills an agent's disk. Each data folder is then a disk of its own, in memory.
	FullDisks bool
	// PatientServers has the servers never miss a client all the same.
	PatientServers bool
	// Disturbs says that it drains a node, changes a node's eligibility, creates volumes, keeps the
	// scheduler busy or forces a garbage collection. Partitions and Restarts allow those too.
	Disturbs bool
	// Scheduler says that it changes the scheduler's settings, which hold for everybody.
	Scheduler bool
	// Fills says that its jobs take a quarter or more of a client's CPU or memory.
	Fills bool
	// Processes says that the rule cannot be judged without the hosts' process tables.
	Processes bool
	// HTTP says that its tasks must really serve HTTP, for a check or a probe.
	HTTP bool
	// Clocks says that Nomad's answer depends on the hosts' clocks agreeing.
	Clocks bool
	// Exec is a driver that gives a task a root of its own, which takes root.
	Exec bool
	// Volumes says that its jobs are about host volumes, and gets it aaa and bbb.
	Volumes bool
	// Docker is an engine on each client, with the image busybox:1. Bridge is the CNI plugins for bridge networks, and CSI
	// a plugin with the ID e2e. Each takes root.
	Docker, Bridge, CSI bool
	// Cores is how many cores each client must offer for reserving, which takes root too.
	Cores int
	// Tasks is about how many tasks it runs at once, if that is more than a few. Fewer clusters then run beside it.
	Tasks int
	// ACL is a cluster with ACLs, whose management token the scenario has.
	ACL bool
	// Features are what the release must have or promise.
	Features []release.Feature
	// OldServers and OldClients start on the release that upgrades start from.
	OldServers, OldClients bool
	// Fresh is a new cluster that is all the scenario's own. Upgrades get one anyway.
	Fresh bool
	// Config is more HCL for some agents, by name: s1.., c1...
	Config map[string]string
}

// Need is one of the flags in Needs.
type Need struct {
	Name string
	// In returns the flag.
	In func(*Needs) *bool
}

// The flags that faults need.
var (
	Partitions = Need{"Partitions", func(n *Needs) *bool { return &n.Partitions }}
	Restarts   = Need{"Restarts", func(n *Needs) *bool { return &n.Restarts }}
	Wipes      = Need{"Wipes", func(n *Needs) *bool { return &n.Wipes }}
	FullDisks  = Need{"FullDisks", func(n *Needs) *bool { return &n.FullDisks }}
)

// Runtimes returns those that it needs.
func (n Needs) Runtimes() runtimes.Set {
	return runtimes.Set{Docker: n.Docker, Bridge: n.Bridge, CSI: n.CSI}
}

// ServerCount is Servers, with its default.
func (n Needs) ServerCount() int { return max(1, n.Servers) }

// ClientDatacenters has an entry for each client.
func (n Needs) ClientDatacenters() []string {
	if len(n.Datacenters) > 0 {
		return n.Datacenters
	}
	return slices.Repeat([]string{"dc1"}, cmp.Or(n.Clients, 1))
}

// Agents is the least number of agents.
func (n Needs) Agents() int { return n.ServerCount() + len(n.ClientDatacenters()) }

// Upgrades reports whether some agents start on an older release.
func (n Needs) Upgrades() bool { return n.OldServers || n.OldClients }

// Faults reports whether the scenario partitions or restarts agents.
func (n Needs) Faults() bool { return n.Partitions || n.Restarts }

// ControlsHosts reports whether the scenario changes how agents run.
func (n Needs) ControlsHosts() bool {
	return n.Faults() || n.FullDisks || n.LateClients > 0 || n.PatientServers || len(n.Config) > 0
}

// Disruptive reports whether the scenario could affect other work anywhere on the cluster.
func (n Needs) Disruptive() bool { return n.Disturbs || n.Scheduler || n.ControlsHosts() }

// List describes the needs, for people.
func (n Needs) List() []string {
	list := []string{wording.Count(n.ServerCount(), "server"), wording.Count(len(n.ClientDatacenters()), "client")}
	if len(n.Datacenters) > 0 {
		list[1] += " in " + strings.Join(n.Datacenters, " and ")
	}
	for _, need := range []struct {
		is   bool
		text string
	}{
		{n.Partitions, "partitions"}, {n.Restarts || n.LateClients > 0, "agent restarts"}, {n.Disturbs, "disruption"},
		{n.Scheduler, "scheduler settings"},
		{n.Fills, "most of a node"}, {n.Processes, "the hosts' processes"}, {n.HTTP, "tasks that serve HTTP"}, {n.Clocks, "clocks that agree"},
		{n.Exec, "the exec driver"}, {n.Volumes, "host volumes"}, {n.Cores > 0, wording.Count(n.Cores, "reservable core")},
		{n.Docker, "Docker"}, {n.Bridge, "bridge networks"}, {n.CSI, "a CSI plugin"},
		{n.FullDisks, "full disks"}, {n.Wipes, "wiped agents"}, {n.Snapshots, "a restored snapshot"}, {n.ACL, "ACLs"}, {n.Upgrades(), "an older release"}, {n.Fresh, "a new cluster"}, {len(n.Config) > 0 || n.PatientServers, "agent settings"},
	} {
		if need.is {
			list = append(list, need.text)
		}
	}
	for _, feature := range n.Features {
		list = append(list, feature.String())
	}
	return list
}

// With adds the needs that a user names in a list, as in a repro file's with=acl.
func (n *Needs) With(names []string) error {
	for _, name := range names {
		switch name {
		case "acl":
			n.ACL = true
		case "docker":
			n.Docker = true
		case "bridge":
			n.Bridge = true
		case "csi":
			n.CSI = true
		case "long-heartbeats":
			n.PatientServers = true
		case "older-release":
			n.OldServers, n.OldClients = true, true
		default:
			return fmt.Errorf("a cluster can be with docker, bridge, csi, acl, long-heartbeats or older-release, and not with %.40q", name)
		}
	}
	return nil
}
