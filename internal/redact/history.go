package redact

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// History returns the filter that redacts each record before it is written to the history file.
func (t *Text) History() history.Filter { return (&historyFilter{Text: t}).filter }

type historyFilter struct {
	*Text
	// constraints are those of all jobs so far.
	constraints []api.Constraint
}

func (f *historyFilter) filter(log *history.Log, r history.Record) (stored []history.Record) {
	switch {
	case r.Job != nil && r.Job.Spec != nil:
		stored = f.addConstraints(log, r)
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
		r.Service = edited(r.Service, func(s *history.Service) {
			s.ID, s.ServiceName, s.Tags = digest(s.ID), f.Scrub(s.ServiceName), slices.Clone(s.Tags)
			for i, tag := range s.Tags {
				s.Tags[i] = redactValue(tag)
			}
		})
	case r.Gone != nil && r.Gone.Kind == history.KindService:
		r.Gone = edited(r.Gone, func(g *history.Gone) { g.ID = digest(g.ID) })
	case r.Process != nil:
		r.Process = edited(r.Process, func(p *history.Process) {
			p.Command, p.Env = redactValue(p.Command), redactValues(p.Env, func(string, string) bool { return false })
		})
	case r.Inspection != nil:
		r.Inspection = edited(r.Inspection, func(i *history.Inspection) { i.User = redactValue(i.User) })
	case r.Command != nil:
		r.Command = edited(r.Command, f.command)
	case r.Agent != nil && r.Agent.Kind == history.AgentPanicked:
		r.Agent = edited(r.Agent, func(e *history.AgentEvent) { e.Detail = f.Scrub(e.Detail) })
	case r.Mark != nil:
		r.Mark = edited(r.Mark, func(m *history.Mark) { m.Text = f.Scrub(m.Text) })
	}
	return append(stored, r)
}

// edited returns a changed copy, since the log's readers share the original.
func edited[T any](original *T, edit func(*T)) *T {
	changed := *original
	edit(&changed)
	return &changed
}

func redactValues(table map[string]string, keep func(name, value string) bool) map[string]string {
	table = maps.Clone(table)
	for name, value := range table {
		if !keep(name, value) {
			table[name] = redactValue(value)
		}
	}
	return table
}

func (f *historyFilter) command(c *history.Command) {
	if c.Spec != nil {
		c.Spec = f.Job(c.Spec)
	}
	c.Meta = maps.Clone(c.Meta)
	for key, value := range c.Meta {
		if value != nil {
			c.Meta[key] = new(redactValue(*value))
		}
	}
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

// safeAttributes are the prefixes to keep. Other attributes may hold cloud metadata, such as a start-up script.
var safeAttributes = []string{"cpu.", "driver.", "kernel.", "memory.", "nomad.", "numa.", "os.", "unique.hostname", "unique.network.", "unique.storage."}

func (f *historyFilter) node(original *history.Node) *history.Node {
	return edited(original, func(n *history.Node) {
		n.Meta = redactValues(n.Meta, func(name, value string) bool { return f.isNeeded("${meta."+name+"}", value) })
		n.Attributes = redactValues(n.Attributes, func(name, value string) bool {
			return slices.ContainsFunc(safeAttributes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) || f.isNeeded("${attr."+name+"}", value)
		})
	})
}

// isNeeded reports whether redacting a node's value would change the result of some job's constraint.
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

// addConstraints remembers a job's constraints, and returns new records of the nodes whose values they need.
func (f *historyFilter) addConstraints(log *history.Log, r history.Record) (again []history.Record) {
	before := *f
	constraints := slices.Concat(r.Job.Spec.Constraints, preferences(r.Job.Spec.Affinities, r.Job.Spec.Spreads))
	for _, group := range r.Job.Spec.TaskGroups {
		constraints = slices.Concat(constraints, group.Constraints, preferences(group.Affinities, group.Spreads))
		for _, task := range group.Tasks {
			constraints = slices.Concat(constraints, task.Constraints, preferences(task.Affinities, nil))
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

// preferences returns the comparisons with a node's values that affinities and spread targets make.
func preferences(affinities []*api.Affinity, spreads []*api.Spread) (comparisons []*api.Constraint) {
	for _, a := range affinities {
		comparisons = append(comparisons, api.NewConstraint(a.LTarget, a.Operand, a.RTarget))
	}
	for _, spread := range spreads {
		for _, target := range spread.SpreadTarget {
			comparisons = append(comparisons, api.NewConstraint(spread.Attribute, "=", target.Value))
		}
	}
	return comparisons
}
