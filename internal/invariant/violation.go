package invariant

import (
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Violation is one case of a broken rule. Programs must use its fields, and never parse its message.
type Violation struct {
	// Check is the stable name of the check that broke, and Kind that of the way in which it broke.
	// Kind is empty only for a scenario's own check in results that were stored without one.
	Check   string `json:"check"`
	Kind    string `json:"kind,omitempty"`
	Message string `json:"message"`
	// Rule is set by invariants; a scenario's own checks stand for the scenario's rule.
	Rule string `json:"rule,omitempty"`
	// At is when it happened, on the history's clock.
	At history.Time `json:"at,omitempty"`
	history.Subject
	// Signs say what had happened to the job by then.
	Signs []string `json:"signs,omitempty"`
}

// ofAllocs is the subject of a violation that is about the first allocation, and involves the others.
func ofAllocs(allocs ...*history.Alloc) history.Subject {
	s := ofGroup(groupOf(allocs[0]), allocs)
	s.Agent = allocs[0].NodeName
	return s
}

// ofGroup is the subject of a violation that is about a group as a whole, and so about no one agent.
func ofGroup(key groupKey, allocs []*history.Alloc) history.Subject {
	s := history.Subject{Namespace: key.job.Namespace, Job: key.job.ID, Group: key.group}
	for _, a := range allocs {
		s.Allocs = append(s.Allocs, a.ID)
	}
	return s
}

func ofEval(e *history.Eval) history.Subject {
	return history.Subject{Namespace: e.Namespace, Job: e.JobID, Eval: e.ID}
}

func ofDeployment(d *history.Deployment, group string, allocs []*history.Alloc) history.Subject {
	s := ofGroup(groupKey{d.Job(), group}, allocs)
	s.Deployment = d.ID
	return s
}

func ofAgent(name string) history.Subject { return history.Subject{Agent: name} }

// offBy adds how far a number is from what it should be.
func offBy(n int, s history.Subject) history.Subject {
	s.OffBy = max(n, -n)
	return s
}

// Named returns the invariant of a check, if the check is not a scenario's own.
func Named(check string) (Invariant, bool) {
	all := All()
	if i := slices.IndexFunc(all, func(i Invariant) bool { return i.Check == check }); i >= 0 {
		return all[i], true
	}
	return Invariant{}, false
}

// list names a few allocations with their status.
func list(allocs []*history.Alloc) string {
	const most = 4
	if len(allocs) == 0 {
		return "none"
	}
	var names []string
	for _, a := range allocs[:min(most, len(allocs))] {
		names = append(names, a.Label()+" "+a.Status())
	}
	if len(allocs) > most {
		names = append(names, "and more")
	}
	return strings.Join(names, ", ")
}
