package recorder

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// none is the type of a part of a diff that has not changed.
const none = "None"

// showsChange goes by what a user would read. A group can be marked as edited with nothing beneath it.
func showsChange(group *api.TaskGroupDiff) bool {
	return group.Type == "Added" || group.Type == "Deleted" ||
		slices.ContainsFunc(group.Fields, func(d *api.FieldDiff) bool { return d.Type != none }) ||
		slices.ContainsFunc(group.Objects, func(d *api.ObjectDiff) bool { return d.Type != none }) ||
		slices.ContainsFunc(group.Tasks, func(d *api.TaskDiff) bool { return d.Type != none })
}

// mapKey matches the key in a field's name, such as Env[COLOUR].
var mapKey = regexp.MustCompile(`\[.*\]`)

// changedFields names the fields that a diff shows as changed. It leaves out their values and keys, which are the user's.
func changedFields(diff api.JobDiff) (names []string) {
	var add func(path string, fields []*api.FieldDiff, objects []*api.ObjectDiff)
	add = func(path string, fields []*api.FieldDiff, objects []*api.ObjectDiff) {
		for _, field := range fields {
			if field.Type != none {
				names = append(names, strings.Join(append([]string{path + mapKey.ReplaceAllString(field.Name, "")}, field.Annotations...), ", "))
			}
		}
		for _, object := range objects {
			add(path+object.Name+".", object.Fields, object.Objects)
		}
	}
	if diff.Type == "Added" {
		return nil // it would list the whole job
	}
	add("", diff.Fields, diff.Objects)
	for _, group := range diff.TaskGroups {
		add("Group.", group.Fields, group.Objects)
		for _, task := range group.Tasks {
			add("Task.", task.Fields, task.Objects)
			for _, annotation := range task.Annotations {
				names = append(names, "Task, "+annotation)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
