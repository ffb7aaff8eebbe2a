package recorder

import (
	"encoding/json"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// files is a host's files, by their paths.
type files map[string]string

func (f files) Peek(paths ...string) (map[string]host.File, error) {
	found := map[string]host.File{}
	for _, name := range paths {
		if content, exists := f[name]; exists {
			found[name] = host.File{Content: []byte(content)}
		}
	}
	return found, nil
}

func (f files) Entries(dir string) (map[string]string, error) {
	entries := map[string]string{}
	for name := range f {
		if rest, inside := strings.CutPrefix(name, dir+"/"); inside {
			first, _, _ := strings.Cut(rest, "/")
			entries[first] = ""
		}
	}
	return entries, nil
}

func TestRender(t *testing.T) {
	task := inspectedTask{
		seenProcess: &seenProcess{Process: host.Process{Env: map[string]string{"NOMAD_ALLOC_INDEX": "2", "HOME": "/root"}}},
		alloc:       &history.Alloc{},
		itemsOf: func(key history.VariableKey) map[string]string {
			return map[string]map[string]string{"colours": {"sky": "blue"}}[key.Path]
		},
	}
	const cannot = "only Nomad can"
	for text, want := range map[string]string{
		`plain`:                         "plain",
		`{{ env "NOMAD_ALLOC_INDEX" }}`: "2",
		`{{ with nomadVar "colours" }}{{ .sky }} {{ .sky.Value | toUpper }}{{ end }}`: "blue BLUE",
		`{{ env "HOME" }}`:                                  cannot,
		`{{ nomadVar "missing" }}`:                          cannot,
		`{{ with nomadVar "colours" }}{{ .Keys }}{{ end }}`: cannot,
		`{{ timestamp }}`:                                   cannot,
	} {
		got, ok := task.render(&api.Template{EmbeddedTmpl: &text})
		must.Eq(t, want != cannot, ok, must.Sprint(text))
		must.True(t, !ok || string(got) == want, must.Sprint(text, string(got)))
	}
}

func TestLocateStaysInTheTask(t *testing.T) {
	task := inspectedTask{
		seenProcess: &seenProcess{Process: host.Process{PID: 7, Env: map[string]string{"NOMAD_TASK_DIR": "/local", "NOMAD_ALLOC_DIR": "/alloc"}}},
		spec:        &api.Task{Driver: "exec"},
	}
	for destination, want := range map[string]string{
		"local/a": "/proc/7/root/local/a", "${NOMAD_ALLOC_DIR}/a": "/proc/7/root/alloc/a", "../../a": "/proc/7/root/a", "${meta.dir}/a": "", "/etc/a": "",
	} {
		must.Eq(t, want, task.locate(destination))
	}
}

func TestSecretsFolderGoesByItsOwnMount(t *testing.T) {
	data := host.Mount{Path: "/data", Root: "/", Type: "tmpfs"}
	own := host.Mount{Path: "/data/secrets", Root: "/", Type: "tmpfs", Options: []string{"rw", "size=2048k"}}
	must.Eq(t, history.SecretsFolder{}, *secretsFolder([]host.Mount{data}, own.Path))
	must.Eq(t, history.SecretsFolder{InMemory: true, SizeMB: 2}, *secretsFolder([]host.Mount{data, own}, own.Path))
}

func TestRemainsAreRecordedWhenTheyChange(t *testing.T) {
	const id = "0123abcd-0000-0000-0000-000000000000"
	log := path.Join("/data/alloc", id, "t/executor.out")
	onHost := files{log: "", "/proc/9/cmdline": "nomad\x00executor\x00{\"LogFile\":\"" + log + "\"}\x00"}
	w, recorded := watch(&fakeHost{Files: onHost})
	w.journal.Add(
		history.Record{Settings: &history.Settings{Host: "c1", AllocDir: "/data/alloc"}},
		history.Record{Node: &history.Node{ID: "n", Name: "c1"}},
		history.Record{Alloc: &history.Alloc{ID: id, NodeID: "n", ClientStatus: "complete"}},
		history.Record{Alloc: &history.Alloc{ID: "running", NodeID: "n", ClientStatus: "running"}},
	)
	must.NoError(t, w.inspectRemains(t.Context()))
	must.NoError(t, w.inspectRemains(t.Context()))
	delete(onHost, "/proc/9/cmdline")
	must.NoError(t, w.inspectRemains(t.Context()))

	must.Len(t, 1, recorded.Remains.All)
	states := recorded.Remains.Get(id).States
	must.Len(t, 2, states)
	must.Eq(t, history.Remains{AllocID: id, Folder: true, Executor: true}, *states[0].Value)
	must.Eq(t, history.Remains{AllocID: id, Folder: true}, *states[1].Value)
}

func TestSettings(t *testing.T) {
	var self AgentSelf
	must.NoError(t, json.Unmarshal([]byte(`{"config": {"DataDir": "/data", "Datacenter": "dc2", "LeaveOnInt": true,
		"Client": {"MaxKillTimeout": "30s", "NodeClass": "big", "Drain": {}, "GCDiskUsageThreshold": 80, "GCInodeUsageThreshold": 70},
		"Server": {"EvalGCThreshold": "1h", "BatchEvalGCThreshold": "5s"}}}`), &self))
	must.Eq(t, history.Settings{
		Host: "c1", AllocDir: "/data/alloc", MaxKillTimeout: 30 * time.Second, DrainOnShutdown: &history.Drain{Deadline: time.Hour}, GCDiskThreshold: 70,
		Node: history.NodeSettings{Datacenter: "dc2", NodeClass: "big"}, GCThresholds: map[history.Kind]time.Duration{history.KindEval: 5 * time.Second},
	}, *self.Settings("c1"))
}
