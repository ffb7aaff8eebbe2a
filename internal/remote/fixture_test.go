package remote

import (
	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
)

// node is an empty client with nothing special, whose ID is its name.
func node(name, datacenter string, edits ...func(*member)) *member {
	m := &member{
		Member: cluster.Member{Name: name, Datacenter: datacenter}, NodeID: name,
		node:   &history.Node{ID: name, Name: name, Status: "ready", SchedulingEligibility: "eligible"},
		others: others{freeCPU: 8000, freeMemory: 16000},
	}
	for _, edit := range edits {
		edit(m)
	}
	return m
}

func withVolumes(m *member) { m.mounts = true }

func surveyed(clients ...*member) *Cluster {
	return &Cluster{namespace: "team", serverCount: 1, clients: clients, lowPriority: true, plain: Runtime{rawExec, true}}
}
