package jobspec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// Field is a field of a job, named as in HCL.
type Field struct {
	// Block is the path to it, such as "group[web].task[app].vault". It is empty at the job's top level.
	Block string
	Name  string
	Value any
}

func (f Field) String() string { return strings.TrimPrefix(f.Block+"."+f.Name, ".") }

// Lost lists the fields that are set in sent and empty in kept. A server silently drops fields that it does not know.
func Lost(sent, kept *api.Job) []Field {
	// A server moves these blocks from the job into each group, whose own settings win.
	job := *sent
	job.Update, job.Reschedule, job.Migrate = nil, nil, nil
	lost := missing(nil, Field{}, reflect.ValueOf(job), reflect.ValueOf(*kept))
	for _, group := range sent.TaskGroups {
		if stored := kept.LookupTaskGroup(*group.Name); stored != nil {
			inherit := func(name string, own bool, sent, kept any) {
				if !own {
					lost = missing(lost, Field{Block: "group[" + *group.Name + "]", Name: name}, reflect.ValueOf(sent), reflect.ValueOf(kept))
				}
			}
			inherit("update", group.Update != nil || sent.Update.Empty(), sent.Update, stored.Update)
			inherit("reschedule", group.ReschedulePolicy != nil, sent.Reschedule, stored.ReschedulePolicy)
			inherit("migrate", group.Migrate != nil, sent.Migrate, stored.Migrate)
		}
	}
	return lost
}

func missing(lost []Field, at Field, sent, kept reflect.Value) []Field {
	element := func(label any) Field { return Field{Block: at.Block, Name: fmt.Sprintf("%s[%v]", at.Name, label)} }
	switch {
	case sent.IsZero():
	case sent.Kind() == reflect.Map && kept.IsValid():
		keys := sent.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			lost = missing(lost, element(key), sent.MapIndex(key), kept.MapIndex(key))
		}
	case sent.Kind() == reflect.Slice && kept.IsValid() && (sent.Len() == 0 || kept.Len() > 0):
		// What a server adds, such as a constraint or a proxy's task, comes last.
		for i := range sent.Len() {
			var counterpart reflect.Value
			if i < kept.Len() {
				counterpart = kept.Index(i)
			}
			lost = missing(lost, element(nameOrIndex(sent.Index(i), i)), sent.Index(i), counterpart)
		}
	case !kept.IsValid() || kept.IsZero() && sent.Kind() != reflect.Struct:
		at.Value = reflect.Indirect(sent).Interface()
		lost = append(lost, at)
	case sent.Kind() == reflect.Pointer:
		return missing(lost, at, sent.Elem(), kept.Elem())
	case sent.Kind() == reflect.Struct:
		for i := range sent.NumField() {
			// A field with no HCL name is set by the server.
			if name, _, _ := strings.Cut(sent.Type().Field(i).Tag.Get("hcl"), ","); name != "" {
				lost = missing(lost, Field{Block: at.String(), Name: name}, sent.Field(i), kept.Field(i))
			}
		}
	}
	return lost
}

func nameOrIndex(block reflect.Value, position int) any {
	if block = reflect.Indirect(block); block.Kind() == reflect.Struct {
		if name := reflect.Indirect(block.FieldByName("Name")); name.IsValid() && !name.IsZero() {
			return name
		}
	}
	return position
}
