package explore

import "slices"

// move is a kind of thing that is done to a cluster.
type move struct {
	name string
	// weight is how often it is chosen, other things being equal.
	weight float64
	// offers lists how it can be made now, without the name.
	offers func(*world) []Op
	apply  func(*world, Op)
	// undoes is set if it ends a fault or a disruption, so that a plan may end with it.
	undoes bool
	// silences is set if it can keep a client's heartbeats from the servers.
	silences bool
}

var moves = slices.Concat(jobMoves, nodeMoves, faultMoves())

func moveNamed(name string) move {
	return moves[slices.IndexFunc(moves, func(m move) bool { return m.name == name })]
}

func (m move) options(w *world) []Op {
	ops := m.offers(w)
	for i := range ops {
		ops[i].Move = m.name
	}
	return ops
}

// onJobs offers each choice, or just the move, for the jobs that match.
func onJobs(match func(*jobState) bool, choices ...string) func(*world) []Op {
	return func(w *world) (ops []Op) {
		for _, job := range w.jobs {
			if match(job) {
				ops = append(ops, withChoices(Op{Job: job.Name}, choices)...)
			}
		}
		return ops
	}
}

// onClients is onJobs for clients.
func onClients(match func(*clientState) bool, choices ...string) func(*world) []Op {
	return func(w *world) (ops []Op) {
		for _, client := range w.clients {
			if match(client) {
				ops = append(ops, withChoices(Op{Host: client.name}, choices)...)
			}
		}
		return ops
	}
}

// when offers the move while a condition holds.
func when(possible func(*world) bool, choices ...string) func(*world) []Op {
	return func(w *world) []Op {
		if !possible(w) {
			return nil
		}
		return withChoices(Op{}, choices)
	}
}

func withChoices(op Op, choices []string) (ops []Op) {
	for _, op.Choice = range choices {
		ops = append(ops, op)
	}
	if ops == nil {
		return []Op{op}
	}
	return ops
}
