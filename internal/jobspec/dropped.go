package jobspec

import (
	"fmt"
	"reflect"

	"github.com/hashicorp/nomad/api"
)

// Dropped lists the fields of the groups that were set in the job as sent and
// are empty in the job as the server keeps it. A server ignores the fields that
// it does not know, and says nothing.
func Dropped(sent, kept *api.Job) []string {
	var dropped []string
	for _, group := range sent.TaskGroups {
		dropped = missing(dropped, *group.Name, reflect.ValueOf(group), reflect.ValueOf(kept.LookupTaskGroup(*group.Name)))
	}
	return missing(dropped, "NodePool", reflect.ValueOf(sent.NodePool), reflect.ValueOf(kept.NodePool))
}

func missing(dropped []string, path string, sent, kept reflect.Value) []string {
	switch {
	case sent.IsZero():
	case !kept.IsValid() || kept.IsZero() && sent.Kind() != reflect.Struct:
		if sent.Kind() != reflect.Map && sent.Kind() != reflect.Slice || sent.Len() > 0 {
			dropped = append(dropped, path)
		}
	case sent.Kind() == reflect.Pointer:
		return missing(dropped, path, sent.Elem(), kept.Elem())
	case sent.Kind() == reflect.Struct:
		for i := range sent.NumField() {
			if field := sent.Type().Field(i); field.IsExported() {
				dropped = missing(dropped, path+"."+field.Name, sent.Field(i), kept.Field(i))
			}
		}
	case sent.Kind() == reflect.Map:
		for _, key := range sent.MapKeys() {
			dropped = missing(dropped, fmt.Sprintf("%s[%v]", path, key), sent.MapIndex(key), kept.MapIndex(key))
		}
	case sent.Kind() == reflect.Slice && sent.Len() == kept.Len():
		for i := range sent.Len() {
			dropped = missing(dropped, fmt.Sprintf("%s[%d]", path, i), sent.Index(i), kept.Index(i))
		}
	}
	return dropped
}
