package redact

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// History returns the filter through which a history gets to its file.
func (t *Text) History() history.Filter { return (&historyFilter{Text: t}).filter }

type historyFilter struct {
	*Text
	// constraints are those of all the jobs so far.
	constraints []api.Constraint
}

func (f *historyFilter) filter(log *history.Log, r history.Record) (stored []history.Record) {
	switch {
	case r.Job != nil && r.Job.Spec != nil:
		stored = f.reveal(log, r)
		r.Job = edited(r.Job, func(job *history.Job) { job.Spec = f.Job(job.Spec) })
	case r.Node != nil:
		f.Allow(r.Node.ID, r.Node.Name, r.Node.Datacenter)
		r.Node = f.node(r.Node)
	case r.Alloc != nil:
		f.Allow(r.Alloc.ID)
		r.Alloc = edited(r.Alloc, f.scrubEvents)
	case r.Eval != nil:
		r.Eval = edited(r.Eval, func(e *history.Eval) { e.StatusDescription = f.Scrub(e.StatusDescription) })
	case r.Service != nil:
		// Its name may have been interpolated, and its ID holds the name.
		r.Service = edited(r.Service, func(s *history.Service) { s.ID, s.ServiceName = digest(s.ID), f.Scrub(s.ServiceName) })
	case r.Gone != nil && r.Gone.Kind == history.KindService:
		r.Gone = edited(r.Gone, func(g *history.Gone) { g.ID = digest(g.ID) })
	case r.Process != nil:
		r.Process = edited(r.Process, func(p *history.Process) {
			p.Command, p.Env = Value(p.Command), values(p.Env, func(string, string) bool { return false })
		})
	case r.Agent != nil && r.Agent.Kind == history.AgentPanicked:
		r.Agent = edited(r.Agent, func(e *history.AgentEvent) { e.Detail = f.Scrub(e.Detail) })
	case r.Mark != nil:
		r.Mark = edited(r.Mark, func(m *history.Mark) { m.Text = f.Scrub(m.Text) })
	}
	return append(stored, r)
}

// edited returns a changed copy, since the log shares its values with whoever reads it.
func edited[T any](original *T, edit func(*T)) *T {
	changed := *original
	edit(&changed)
	return &changed
}

func values(table map[string]string, keep func(name, value string) bool) map[string]string {
	table = maps.Clone(table)
	for name, value := range table {
		if !keep(name, value) {
			table[name] = Value(value)
		}
	}
	return table
}

func (f *historyFilter) scrubEvents(a *history.Alloc) {
	a.TaskStates = maps.Clone(a.TaskStates)
	for name, task := range a.TaskStates {
		task.Events = slices.Clone(task.Events)
		for i := range task.Events {
			task.Events[i].DisplayMessage = f.Scrub(task.Events[i].DisplayMessage)
		}
		a.TaskStates[name] = task
	}
}

// machineFacts begin the attributes that say what a machine is. A cloud's may hold its instance's metadata, such as a start-up script.
var machineFacts = []string{"cpu.", "driver.", "kernel.", "memory.", "nomad.", "numa.", "os.", "unique.hostname", "unique.network.", "unique.storage."}

func (f *historyFilter) node(original *history.Node) *history.Node {
	return edited(original, func(n *history.Node) {
		n.Meta = values(n.Meta, func(name, value string) bool { return f.isNeeded("${meta."+name+"}", value) })
		n.Attributes = values(n.Attributes, func(name, value string) bool {
			return slices.ContainsFunc(machineFacts, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) || f.isNeeded("${attr."+name+"}", value)
		})
	})
}

// isNeeded reports whether some job's constraint would come out differently with a digest in place of a node's value.
func (f *historyFilter) isNeeded(target, value string) bool {
	return slices.ContainsFunc(f.constraints, func(c api.Constraint) bool {
		other := c.RTarget
		if c.RTarget == target {
			other = c.LTarget
		} else if c.LTarget != target {
			return false
		}
		switch c.Operand {
		case api.ConstraintAttributeIsSet, api.ConstraintAttributeIsNotSet, api.ConstraintDistinctProperty:
			return false
		case "=", "==", "is", "!=", "not":
			return other == value || strings.HasPrefix(other, "${")
		}
		return true
	})
}

// reveal takes note of a job's constraints, and returns again the nodes of which those need more than was stored.
func (f *historyFilter) reveal(log *history.Log, r history.Record) (again []history.Record) {
	before := *f
	constraints := slices.Clone(r.Job.Spec.Constraints)
	for _, group := range r.Job.Spec.TaskGroups {
		constraints = append(constraints, group.Constraints...)
		for _, task := range group.Tasks {
			constraints = append(constraints, task.Constraints...)
		}
	}
	for _, c := range constraints {
		if !slices.Contains(f.constraints, *c) {
			f.constraints = append(f.constraints, *c)
		}
	}
	if len(f.constraints) == len(before.constraints) {
		return nil
	}
	for _, series := range log.Nodes.All {
		if node := series.At(history.Forever); node != nil {
			if was, is := before.node(node), f.node(node); !maps.Equal(was.Meta, is.Meta) || !maps.Equal(was.Attributes, is.Attributes) {
				again = append(again, history.Record{At: r.At, Node: is})
			}
		}
	}
	return again
}
