package invariant

import (
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var runtimesCleanedUp = Invariant{
	Check: "runtimes-cleaned-up",
	Rule:  "Once settled, an allocation that has ended has no container, network namespace, address or port mapping on its host.",
	Docs:  "docs/networking#bridge-networking",
	Kinds: []string{"container-runs", "container-left", "namespace-left", "address-left", "rules-left"},
	due:   deadlines.dueHoldings,
}

// dueHoldings gives a client some time, since it reports an allocation as ended before it takes its network down.
func (ix deadlines) dueHoldings(t history.Time) (due []Pending) {
	for _, remains := range ix.remains.during(t, t) {
		held, s := remains.At(t).Holdings, ix.Allocs.Get(remains.First().AllocID)
		a := s.Known(t)
		// processes-match reports a task that runs on.
		if held == (history.Holdings{}) || a == nil || s.At(t) != nil && !a.Ended() || ix.stillRuns(s, t) || history.Inherited(ix.Log, s) || !ix.connected(a.NodeID, t, t) {
			continue
		}
		by := max(s.Changed(t), ix.lastExit(a.ID), ix.connectedSince(a.NodeID, t)) + grace
		if a.Lost() {
			by += Resync // its client has yet to say what has become of it
		}
		// The CNI plugins cannot clean up after a namespace that a user has taken away.
		if ix.mayHave(history.AlterHost, s.Born(), t) {
			held.Address, held.Rules = false, false
		}
		// A client that was away may never hear that an allocation was deleted.
		owed := s.At(t) != nil || ix.undisturbed(s, t) && !ix.busyDestroying(a.NodeID, t)
		for _, left := range []struct {
			is         bool
			kind, what string
		}{
			{held.ContainerRuns, "container-runs", "a container that still runs"}, {held.Container && !held.ContainerRuns, "container-left", "a stopped container"},
			{held.Namespace, "namespace-left", "the network namespace"}, {held.Address, "address-left", "the address on the bridge"}, {held.Rules, "rules-left", "the iptables rules"},
		} {
			if left.is {
				due = append(due, Pending{What: "the removal of " + left.what + " of " + a.Label() + ", which has ended", By: by, owed: owed, kind: left.kind, subject: ofAllocs(a), silent: true})
			}
		}
	}
	return due
}

// lastExit returns when the last of an allocation's processes that have ended did so.
func (ix *queries) lastExit(allocID string) (last history.Time) {
	for _, p := range ix.ProcessesOf(allocID) {
		if p.GoneBy != history.Forever {
			last = max(last, p.GoneBy)
		}
	}
	return last
}

var networksMatch = Invariant{
	Check: "networks-match",
	Rule:  "Once settled, the tasks of a bridged allocation share a network of their own, as its job version has it, with an address that no other has and with its ports mapped.",
	Docs:  "docs/job-specification/network#bridge-mode",
	Kinds: []string{"in-host-network", "no-address", "address-shared", "tasks-apart", "port-unmapped", "stale-network"},
	settled: func(j *judge, t history.Time) {
		var bridged []inspectedTask
		for _, task := range j.inspectedTasks(t) {
			if !j.connectedOrSkip(task.alloc, t) {
				continue
			}
			if began, known := j.versionOf(j.Allocs.Get(task.AllocID).First()); known && began != task.version && !reflect.DeepEqual(networkSettings(began.group), networkSettings(task.group)) {
				task.violate(j, "stale-network", "runs on in the network of an earlier job version, which version %d changes", task.Version.Version)
			}
			// Docker's own network_mode takes a container out of its group's network.
			if task.Network != nil && task.spec.Config["network_mode"] == nil {
				task.judgeNetwork(j, bridged)
				bridged = append(bridged, task)
			}
		}
	},
}

// networkSettings returns what a client sets up once for an allocation, apart from its ports.
func networkSettings(group *api.TaskGroup) (settings []api.NetworkResource) {
	for _, n := range group.Networks {
		if n.Mode != "" && n.Mode != "host" {
			settings = append(settings, api.NetworkResource{Mode: n.Mode, Hostname: n.Hostname, DNS: n.DNS, CNI: n.CNI})
		}
	}
	return settings
}

func (task inspectedTask) judgeNetwork(j *judge, others []inspectedTask) {
	switch network := task.Network; {
	case !network.Own:
		task.violate(j, "in-host-network", "runs in its host's network, though its group has a bridge")
		return
	case len(network.Addresses) == 0:
		task.violate(j, "no-address", "has a network with no address")
		return
	case len(network.Unmapped) > 0 && !j.mayHave(history.AlterHost, j.Allocs.Get(task.AllocID).Born(), task.t):
		task.violate(j, "port-unmapped", "cannot be reached on the host's ports %v", network.Unmapped)
	}
	for _, other := range others {
		shares := slices.ContainsFunc(task.Network.Addresses, func(address string) bool { return slices.Contains(other.Network.Addresses, address) })
		switch {
		case other.alloc.NodeID != task.alloc.NodeID || !other.Network.Own:
		case other.AllocID == task.AllocID && !shares:
			task.violate(j, "tasks-apart", "is in another network than the task %s", other.Task)
		case other.AllocID != task.AllocID && shares:
			j.violate("address-shared", task.t, ofAllocs(task.alloc, other.alloc), "%s has the same address as %s", task.alloc.Label(), other.alloc.Label())
		}
	}
}
