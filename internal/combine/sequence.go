package combine

import (
	"slices"
	"strings"
)

// sequence is the operations that share a cluster. Starting the jobs costs as much as most operations do. One that needs
// the jobs to be on the victim comes before any that moves them.
type sequence struct {
	name, operations string
	// servicesOnly leaves out batch and sysbatch jobs.
	servicesOnly bool
}

var listedSequences = []sequence{
	{name: "brief_faults", operations: "reload pause fill-disk stop reboot restart-agents"},
	{name: "partition_and_scale", operations: "partition scale"},
	{name: "kill_and_failure", operations: "kill failure"},
	{name: "wipe_and_collection", operations: "wipe collection"},
	{name: "update_and_revert", operations: "update revert"},
	{name: "drain", operations: "alloc-commands drain shutdown-drain"},
	{name: "full_node_and_stop", operations: "full-node stop-jobs"},
	{name: "upgrade", operations: "upgrade"},
	{name: "cut_off_update", operations: "update-while-cut-off node-changes", servicesOnly: true},
}

// sequences adds one for each operation that none of those has, such as a new fault.
func sequences() []sequence {
	all := slices.Clone(listedSequences)
	for _, op := range operations() {
		if !slices.ContainsFunc(all, func(s sequence) bool { return slices.Contains(strings.Fields(s.operations), op.name) }) {
			all = append(all, sequence{name: strings.ReplaceAll(op.name, "-", "_"), operations: op.name})
		}
	}
	return all
}

// joined returns the sequence as one operation, from the start of the jobs to their stop.
func (s sequence) joined() operation {
	all, names := operations(), strings.Fields(s.operations)
	joined := operation{name: s.name}
	var ops []operation
	for _, name := range names {
		op := all[slices.IndexFunc(all, func(op operation) bool { return op.name == name })]
		ops, joined.story, joined.about = append(ops, op), strings.TrimPrefix(joined.story+"; "+op.story, "; "), joined.about+" "+op.about
		joined.silences, joined.upgrades = joined.silences || op.silences, joined.upgrades || op.upgrades
		joined.victimSettings = append(joined.victimSettings, op.victimSettings...)
	}
	joined.avoids = func(jobType string, c choice) bool {
		return slices.ContainsFunc(ops, func(op operation) bool {
			// While an old and a new allocation both hold a static port, no other job can be placed on their node (#18509).
			return op.replaces && c == choice{"port", "static"} ||
				// An agent does not end before a task's shutdown delay has.
				op.stopsAgent && longShutdownDelay(jobType, c) ||
				op.avoids != nil && op.avoids(jobType, c)
		})
	}
	joined.steps = func(w *script) {
		if ops[0].before != nil {
			ops[0].before(w)
		}
		w.each(w.start)
		for _, op := range ops {
			op.steps(w)
		}
	}
	return joined
}
