package redact

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const password = "Zq81mm-Wq7rtz"

// fill gives every text of a value a content, and every block and list an entry.
func fill(v reflect.Value, text func(field string) string, field string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text(field))
	case reflect.Interface:
		v.Set(reflect.ValueOf([]any{text(field), map[string]any{"nested": text(field)}, 48151623.0}))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text, field)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), text, field)
	case reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem()
		fill(value, text, field)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key"), value)
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				fill(value, text, v.Type().Name()+"."+f.Name)
			}
		}
	}
}

func TestEveryTextOfAJobIsASettingOrGoes(t *testing.T) {
	var job api.Job
	fill(reflect.ValueOf(&job).Elem(), func(field string) string { return password + " in " + field }, "")
	stored, err := json.Marshal(new(Text).Job(&job))
	must.NoError(t, err)
	for _, field := range []string{
		"Job.Meta", "Job.VaultNamespace", "Job.NomadTokenID", "Task.Env", "Task.Config", "Task.User", "Template.EmbeddedTmpl", "TaskArtifact.GetterSource",
		"TaskArtifact.GetterHeaders", "Service.Tags", "ServiceCheck.Header", "ServiceCheck.Path", "ServiceCheck.Body", "Action.Args", "ChangeScript.Args",
		"SidecarTask.Env", "ConsulProxy.Config", "CSIMountOptions.MountFlags", "JobUIConfig.Description", "ScalingPolicy.Policy",
	} {
		must.StrContains(t, mustJSON(t, job), " in "+field+`"`)
		must.StrNotContains(t, string(stored), " in "+field+`"`)
	}
	must.StrNotContains(t, string(stored), "48151623")

	// Each setting names a field, so that none outlives a renaming.
	for _, setting := range settings {
		must.RegexMatch(t, regexp.MustCompile(` in (\w+\.)?`+regexp.QuoteMeta(setting)+`"`), string(stored))
	}
}

func mustJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	must.NoError(t, err)
	return string(text)
}

func TestValuesCanStillBeCompared(t *testing.T) {
	must.Eq(t, redactValue(password), redactValue(password))
	must.NotEq(t, redactValue(password), redactValue(password+"2"))
	must.StrContains(t, redactValue(password+"${NOMAD_PORT_http}"), "${")
	must.StrNotContains(t, redactValue(password), "${")
	must.Eq(t, "/bin/busybox", redactValue("/bin/busybox"))
}

// stored returns the file that some records make, and what is read back from it.
func stored(t *testing.T, records ...history.Record) (string, *history.Log) {
	var file bytes.Buffer
	journal := history.NewJournal(&file, history.Header{}, new(Text).History())
	for _, r := range records {
		journal.Add(r)
	}
	must.NoError(t, journal.Finish())
	log, err := history.Read(strings.NewReader(file.String()))
	must.NoError(t, err)
	must.NoError(t, log.Lacking())
	return file.String(), log
}

func TestAHistoryHoldsNoFreeText(t *testing.T) {
	task := &api.Task{Name: "main", Env: map[string]string{"A": password}}
	job := &history.Job{Spec: &api.Job{TaskGroups: []*api.TaskGroup{{Tasks: []*api.Task{task}}}}}
	file, log := stored(t,
		history.Record{Node: &history.Node{ID: "n", Meta: map[string]string{"a": "Hh77-meta"}, Attributes: map[string]string{"platform.gce.attr.script": "Hh77-cloud"}}},
		history.Record{Job: job},
		history.Record{Alloc: &history.Alloc{ID: "a", TaskStates: map[string]history.TaskState{"main": {Events: []history.TaskEvent{{DisplayMessage: "cannot run " + password}}}}}},
		history.Record{Eval: &history.Eval{ID: "e", StatusDescription: password}},
		history.Record{Service: &history.Service{ID: "s-" + password, ServiceName: password}},
		history.Record{Gone: &history.Gone{Kind: history.KindService, ID: "s-" + password}},
		history.Record{Process: &history.Process{Command: "sh -c " + password[:4], Env: map[string]string{"A": password}}},
		history.Record{Agent: &history.AgentEvent{Kind: history.AgentPanicked, Detail: "panic: " + password}},
		history.Record{Mark: &history.Mark{Kind: history.Step, Text: "nomad var put a b=" + password}},
	)
	must.StrNotContains(t, file, password[:4])
	must.StrNotContains(t, file, "Hh77")
	must.Eq(t, log.Jobs.All[0].First().Spec.TaskGroups[0].Tasks[0].Env, log.Processes[0].Env)
	must.Nil(t, log.Services.All[0].At(history.Forever))
	must.Eq(t, password, task.Env["A"], must.Sprint("the scenario's own view must stay whole"))
}

func TestANodesMetaIsStoredOnlyWhereAConstraintNeedsIt(t *testing.T) {
	meta := map[string]string{"equal": "Kk11-equal", "other": "Kk22-other", "set": "Kk33-set", "matched": "Kk44-matched", "unused": "Kk55-unused"}
	_, log := stored(t, history.Record{Node: &history.Node{ID: "n", Meta: meta}}, history.Record{Job: &history.Job{Spec: &api.Job{Constraints: []*api.Constraint{
		api.NewConstraint("${meta.equal}", "=", "Kk11-equal"), api.NewConstraint("${meta.other}", "!=", "else"),
		api.NewConstraint("${meta.set}", "is_set", ""), api.NewConstraint("${meta.matched}", "regexp", "^K"),
	}}}})
	var plain []string
	for name, value := range log.Nodes.Get("n").At(log.Jobs.All[0].Born()).Meta {
		if value == meta[name] {
			plain = append(plain, name)
		}
	}
	must.SliceContainsAll(t, []string{"equal", "matched"}, plain)
}
