package invariant

import (
	"cmp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

var noPanic = Invariant{
	Check: "no-panic",
	Rule:  "No agent panics, even where it recovers.",
	Docs:  "docs/architecture",
	Kinds: []string{"crash", "recovered"},
	always: func(j *judge) {
		// A scheduler panics again at each retry, so each function counts once for each agent and job.
		// With no stack, the value has to tell two panics apart.
		type panicKey struct {
			kind, agent, place, job string
		}
		reported := map[panicKey]bool{}
		for _, event := range j.Agents {
			if event.Value.Kind != history.AgentPanicked {
				continue
			}
			p := event.Value.Panic()
			if p.OutOfDisk && slices.ContainsFunc(j.faults.during(event.At, event.At), func(f *history.FaultSpan) bool { return f.DiskFull && f.Host == event.Value.Host }) &&
				j.IsServer(event.Value.Host) {
				j.unchecked("%s panicked on its full disk, as Raft does on purpose when it cannot save its state", event.Value.Host)
				continue
			}
			this := panicKey{wording.Either(p.Fatal, "crash", "recovered"), event.Value.Host, cmp.Or(p.Function, p.Value), p.JobID}
			if reported[this] {
				continue
			}
			reported[this] = true
			subject := history.Subject{Agent: this.agent, Function: p.Function, Namespace: p.Namespace, Job: p.JobID}
			where := wording.Either(p.Function == "", "", ", in "+p.Function)
			j.violate(this.kind, event.At, subject, "%s logged: %s%s", this.agent, event.Value.Detail, where)
		}
		if !j.Witnessed {
			j.unchecked("the agents' logs are out of reach")
		}
	},
}
