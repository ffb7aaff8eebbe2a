package explore

import (
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/repro"
)

// faultMoves has a move on clients for each fault of the table, and some that go with any fault.
func faultMoves() (moves []move) {
	// These last until they are undone, and need nothing else first.
	var lasting []string
	for _, verb := range fault.All() {
		moves = append(moves, move{
			name: verb.Name, weight: verb.Weight, silences: verb.Undo != nil,
			offers: func(w *world) []Op {
				return onClients(func(c *clientState) bool { return w.allows(verb, c) }, verb.Variants...)(w)
			},
			apply: func(w *world, op Op) {
				if w.inject(verb, op.Host, strings.Fields(op.Choice)...); verb.Undo != nil && !verb.UndoAtOnce {
					w.client(op.Host).faults = append(w.client(op.Host).faults, verb.Name)
				}
			},
		})
		if verb.Undo != nil && !verb.UndoAtOnce {
			lasting = append(lasting, verb.Name)
		}
	}
	return append(moves,
		move{name: "undo a fault", weight: 5, undoes: true, offers: func(w *world) (ops []Op) {
			for _, c := range w.clients {
				for _, name := range c.faults {
					ops = append(ops, Op{Host: c.name, Choice: name})
				}
			}
			return ops
		}, apply: func(w *world, op Op) {
			c := w.client(op.Host)
			c.faults = slices.DeleteFunc(c.faults, func(name string) bool { return name == op.Choice })
			w.inject(fault.Named(op.Choice).Undo, op.Host)
		}},
		move{name: "inject and undo at once", weight: 2.5, offers: func(w *world) []Op {
			ops := onClients(func(*clientState) bool { return true }, lasting...)(w)
			return slices.DeleteFunc(ops, func(op Op) bool { return !w.allows(fault.Named(op.Choice), w.client(op.Host)) })
		}, apply: func(w *world, op Op) {
			w.inject(fault.Named(op.Choice), op.Host)
			w.inject(fault.Named(op.Choice).Undo, op.Host)
		}},
		move{name: "lose the leader", weight: 8, offers: when(func(w *world) bool { return w.plan.Cluster.Servers > 1 && w.leaderLost == "" && anyJob(w) }, lasting...), apply: func(w *world, op Op) {
			w.leaderLost = op.Choice
			w.do(repro.Pick{Name: "leader", Kind: repro.Leader})
			w.inject(fault.Named(op.Choice), "$leader")
		}},
		move{name: "bring the old leader back", weight: 3, undoes: true, offers: when(func(w *world) bool { return w.leaderLost != "" }), apply: func(w *world, _ Op) {
			w.inject(fault.Named(w.leaderLost).Undo, "$leader")
			w.leaderLost = ""
		}},
	)
}

func (w *world) inject(verb *fault.Verb, host string, args ...string) {
	w.do(repro.Do{Verb: verb, Host: repro.Word(host), Args: repro.Words(args...)})
}

// allows reports whether a client can get a fault now.
func (w *world) allows(verb *fault.Verb, c *clientState) bool {
	if verb.After != nil {
		return slices.ContainsFunc(c.faults, func(name string) bool { return fault.Named(name).Effects == verb.After.Effects })
	}
	// A graceful stop could take minutes: an agent first waits out its tasks' shutdown delays.
	slow := verb == fault.Stop && w.longShutdownDelay
	return !slow && !slices.ContainsFunc(c.faults, func(name string) bool { return name == verb.Name || fault.Named(name).Effects.StopsAgent() })
}

func (c *clientState) faultFree() bool { return len(c.faults) == 0 }
