package rehearse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
)

func taskBlock(group *api.TaskGroup, task *api.Task) string {
	return fmt.Sprintf("group[%s].task[%s]", *group.Name, task.Name)
}

// addable lists the parts of a job that a server can add by itself: tasks, identities and constraints.
func addable(spec *api.Job) (fields []jobspec.Field) {
	add := func(block, kind, label string) {
		fields = append(fields, jobspec.Field{Block: block, Name: kind + "[" + label + "]"})
	}
	for _, group := range spec.TaskGroups {
		block := "group[" + *group.Name + "]"
		constraints := group.Constraints
		for _, task := range group.Tasks {
			add(block, "task", task.Name)
			for _, identity := range task.Identities {
				add(taskBlock(group, task), "identity", identity.Name)
			}
			constraints = slices.Concat(constraints, task.Constraints)
		}
		for _, c := range constraints {
			add(block, "constraint", strings.TrimSpace(c.LTarget+" "+c.Operand+" "+c.RTarget))
		}
		for _, service := range history.ServicesOf(group) {
			if service.Identity != nil {
				add(block+".service["+service.Name+"]", "identity", "consul")
			}
		}
	}
	return fields
}

// tellAdditions compares what the two releases' servers add to a job.
func (r *rehearsal) tellAdditions(j *job, before, after *api.Job) {
	was, is := addable(before), addable(after)
	for _, field := range was {
		effect := ""
		switch {
		case has(is, field) || has(addable(j.before), field) || strings.HasPrefix(field.Name, "constraint["):
			continue
		case strings.HasPrefix(field.Name, "identity[consul_"):
			// An older server gives one to every task that has a template, whatever that reads.
			if !j.readsConsul[field.Block] {
				continue
			}
			effect = " Its template reads Consul, and will have no token for that once the file is submitted again. Add an empty consul block to the task."
		}
		r.notice(j, Notice{Kind: NotAdded, Field: field.String(), matters: field.Name, Text: fmt.Sprintf("Nomad %s no longer adds %s, as %s does.%s", r.last.Version, field, r.first.Version, effect)})
	}
	for _, field := range is {
		if !has(was, field) {
			r.notice(j, Notice{Kind: Added, Field: field.String(), Text: fmt.Sprintf("Nomad %s adds %s, and %s does not.", r.last.Version, field, r.first.Version)})
		}
	}
}
