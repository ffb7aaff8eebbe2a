package remote

import (
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// needsNewCluster returns why a scenario cannot run on any cluster that outlasts it, if it cannot.
func needsNewCluster(needs cluster.Needs) string {
	switch {
	case needs.Fresh || needs.Upgrades():
		return "it needs a new cluster"
	case needs.Wipes:
		return "it would destroy an agent's data, which nothing could put back"
	case needs.Snapshots:
		return "it would take the servers' state back, and leave the clients at odds with it"
	case needs.CSI:
		return "our CSI plugin keeps its volumes on the machine that runs the harness, so it needs a local cluster"
	}
	return ""
}

// lacks returns what the cluster's servers and nodes lack for a scenario, if anything.
func (c *Cluster) lacks(needs cluster.Needs) string {
	switch {
	case needs.ACL && !c.hasACLs:
		return "it needs a cluster with ACLs"
	case needs.ServerCount() > c.serverCount:
		return "it needs " + wording.Count(needs.ServerCount(), "server")
	case needs.HTTP && !c.plain.Busybox:
		return "tasks need /bin/busybox to serve HTTP"
	case match(needs, c.clients) != nil:
		return ""
	}

	wanted := needs.ClientDatacenters()
	want := "it needs " + wording.Count(len(wanted), "client")
	if n := len(slices.Compact(slices.Sorted(slices.Values(wanted)))); n > 1 {
		want += fmt.Sprintf(" in %d datacenters", n)
	}
	switch {
	case match(cluster.Needs{Datacenters: wanted}, c.clients) == nil:
		return want
	case needs.Docker || needs.Bridge:
		return want + " with Docker and the CNI plugins, which Terraform's variable docker installs"
	case needs.Volumes || needs.Exec:
		return want + " on which our token can mount the host volumes aaa and bbb, with exec or docker"
	case needs.Cores > 0:
		return want + " with " + wording.Count(needs.Cores, "reservable core")
	}
	return want + " with about as much free memory as each other"
}

// match returns a node for each client that a scenario needs, or nil.
func match(needs cluster.Needs, nodes []*member) []*member {
	suitable := slices.DeleteFunc(slices.Clone(nodes), func(m *member) bool {
		return (needs.Exec || needs.Volumes) && !m.mounts || needs.Cores > len(m.node.NodeResources.CPU.ReservableCores) ||
			needs.Docker && !m.offers(Runtime{Driver: docker}) || needs.Bridge && m.node.Attributes["plugins.cni.version.bridge"] == ""
	})
	wanted := needs.ClientDatacenters()
	var extend func(chosen []*member) []*member
	extend = func(chosen []*member) []*member {
		if len(chosen) == len(wanted) {
			return chosen
		}
	candidates:
		for _, m := range suitable {
			for i, other := range chosen {
				// One of the scenario's datacenters may span several real ones, but two cannot share one.
				sharing := other.Datacenter == m.Datacenter && wanted[i] != wanted[len(chosen)]
				if other == m || sharing || needs.Fills && !similarFreeMemory(other.others, m.others) {
					continue candidates
				}
			}
			if all := extend(append(slices.Clip(chosen), m)); all != nil {
				return all
			}
		}
		return nil
	}
	return extend(nil)
}

// similarFreeMemory reports whether the nodes' free memory is within 20%, so that a job that fills one fills the other.
func similarFreeMemory(a, b others) bool {
	return 5*max(a.freeMemory, b.freeMemory) <= 6*min(a.freeMemory, b.freeMemory)
}
