package explore

import (
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/repro"
)

const partition = "partition"

var faultMoves = []move{
	{name: "cut off", weight: 9, silences: true, ways: onClients(present, partition), make: takeAway},
	{name: "halt an agent", weight: 3, silences: true, ways: prompt(onClients(present, string(repro.Kill), string(repro.Stop), string(repro.Pause))), make: takeAway},
	{name: "bring back", weight: 5, mends: true, ways: onClients(func(c *clientState) bool { return !present(c) }), make: func(w *world, op Op) {
		client := w.client(op.Host)
		w.do(remedy(client.away, repro.Word(op.Host)))
		client.away = ""
	}},
	{name: "restart an agent", weight: 1.5, ways: prompt(onClients(agentRuns, string(repro.Kill), string(repro.Stop))), make: func(w *world, op Op) {
		w.do(fault(op.Choice, repro.Word(op.Host)))
		w.do(remedy(op.Choice, repro.Word(op.Host)))
	}},
	{name: "reboot", weight: 1.5, ways: onClients(agentRuns), make: func(w *world, op Op) { w.do(repro.Do{Verb: repro.Reboot, Host: repro.Word(op.Host)}) }},
	{name: "lose the leader", weight: 8, ways: when(func(w *world) bool { return w.plan.Cluster.Servers > 1 && w.leaderLost == "" && anyJob(w) },
		string(repro.Kill), partition), make: func(w *world, op Op) {
		w.leaderLost = op.Choice
		w.do(repro.Pick{Name: "leader", Kind: repro.Leader})
		w.do(fault(op.Choice, "$leader"))
	}},
	{name: "bring the old leader back", weight: 3, mends: true, ways: when(func(w *world) bool { return w.leaderLost != "" }), make: func(w *world, _ Op) {
		w.do(remedy(w.leaderLost, "$leader"))
		w.leaderLost = ""
	}},
}

func present(c *clientState) bool   { return c.away == "" }
func agentRuns(c *clientState) bool { return present(c) || c.away == partition }

// prompt leaves out a graceful stop where it could take minutes: an agent first sits out its tasks' shutdown delays.
func prompt(ways func(*world) []Op) func(*world) []Op {
	return func(w *world) []Op {
		return slices.DeleteFunc(ways(w), func(op Op) bool { return w.lingering && op.Choice == string(repro.Stop) })
	}
}

func takeAway(w *world, op Op) {
	w.client(op.Host).away = op.Choice
	w.do(fault(op.Choice, repro.Word(op.Host)))
}

func fault(kind string, host repro.Word) repro.Action {
	if kind == partition {
		return repro.Partition{Host: host}
	}
	return repro.Do{Verb: repro.Verb(kind), Host: host}
}

func remedy(kind string, host repro.Word) repro.Action {
	switch kind {
	case partition:
		return repro.Do{Verb: repro.Heal, Host: host}
	case string(repro.Pause):
		return repro.Do{Verb: repro.Resume, Host: host}
	}
	return repro.Start{Host: host}
}
