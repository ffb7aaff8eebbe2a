package jobfeature

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// notInHCL has the fields that have no name in a jobspec, with where they come from.
var notInHCL = map[string]string{
	"Job": "Stop ParentID Dispatched DispatchIdempotencyToken Payload ConsulNamespace VaultNamespace NomadTokenID Status StatusDescription " +
		"Stable Version SubmitTime CreateIndex ModifyIndex JobModifyIndex VersionTag", // the servers, or another command
	"ScalingPolicy":  "ID Namespace Target CreateIndex ModifyIndex", // the servers
	"PeriodicConfig": "SpecType",                                    // cron and crons
	"Task":           "Identity",                                    // an identity block with no name, which is the feature identity
	"VolumeRequest":  "ExtraKeysHCL",                                // the parser
}

// fieldPaths lists every field below a type by its path in HCL.
func fieldPaths(t *testing.T, path string, kind reflect.Type) (paths []string) {
	for kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice || kind.Kind() == reflect.Map {
		kind = kind.Elem()
	}
	if kind.Kind() != reflect.Struct || reasonFor(path) != "" {
		return []string{path}
	}
	for field := range kind.Fields() {
		name, role, _ := strings.Cut(field.Tag.Get("hcl"), ",")
		switch {
		case role == "label":
			name = "LABEL"
		case name == "" || name == "-":
			test.SliceContains(t, strings.Fields(notInHCL[kind.Name()]), field.Name, test.Sprintf("say where %s.%s comes from", kind.Name(), field.Name))
			continue
		}
		paths = append(paths, fieldPaths(t, strings.TrimPrefix(path+"."+name, "."), field.Type)...)
	}
	return paths
}

func reasonFor(path string) string {
	for key := range Unchanged {
		if path == key || key[0] == '.' && strings.HasSuffix(path, key) {
			return key
		}
	}
	return ""
}

func TestEveryFieldOfAJobIsChangedOrHasAReason(t *testing.T) {
	changes, paths := FieldChanges(), fieldPaths(t, "", reflect.TypeFor[api.Job]())
	// A map is a block in HCL, and its change is to one of its keys.
	changed := func(path string) func(FieldChange) bool {
		return func(c FieldChange) bool { return c.Path == path || strings.HasPrefix(c.Path, path+".") }
	}
	used := map[string]bool{}
	for _, path := range paths {
		used[reasonFor(path)] = true
		test.True(t, slices.ContainsFunc(changes, changed(path)) != (reasonFor(path) != ""), test.Sprintf("%s must have either a change in blocks or a reason in Unchanged", path))
	}
	for key := range Unchanged {
		test.True(t, used[key], test.Sprintf("no field is %s", key))
	}
	for _, c := range changes {
		test.True(t, slices.ContainsFunc(paths, func(path string) bool { return changed(path)(c) }), test.Sprintf("no field is %s", c.Path))
	}
}

func TestAFieldChangeChangesOneLine(t *testing.T) {
	setting := Setting{Nomad: release.Default, PreferC1: true, Packed: true}
	lines := func(job Job) (trimmed []string) {
		job.Name = "one"
		text := job.HCL(setting)
		_, problems := hclsyntax.ParseConfig(text, "one.hcl", hcl.InitialPos)
		must.SliceEmpty(t, problems, must.Sprint(string(text)))
		for line := range strings.Lines(string(text)) {
			trimmed = append(trimmed, strings.Join(strings.Fields(line), " "))
		}
		return trimmed
	}
	for _, c := range FieldChanges() {
		added := lines(c.After)
		for _, line := range lines(c.Before) {
			if i := slices.Index(added, line); i >= 0 {
				added = slices.Delete(added, i, i+1)
			}
		}
		test.Len(t, 1, added, test.Sprint(c.Path))
	}
}
