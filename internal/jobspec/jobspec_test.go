package jobspec

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
)

func TestParse(t *testing.T) {
	// The server gives back what it was sent, as the job's name.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request api.JobsParseRequest
		if json.NewDecoder(r.Body).Decode(&request) != nil || request.JobHCL == "" {
			http.Error(w, "no job here", http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(api.Job{Name: &request.JobHCL})
	}))
	defer server.Close()
	client, err := api.NewClient(&api.Config{Address: server.URL})
	must.NoError(t, err)
	files := fstest.MapFS{
		"web.hcl":   {Data: []byte(`data = file("task.sh") # or file("missing"), or templatefile("task.sh")`)},
		"task.sh":   {Data: []byte("echo \"${A}\" %{b} \\ $1\r\n")},
		"empty.hcl": {},
	}

	job, err := Parse(client, "web.hcl", files.ReadFile)
	must.NoError(t, err)
	must.Eq(t, `data = "echo \"$${A}\" %%{b} \\ $1\r\n" # or file("missing"), or templatefile("task.sh")`, *job.Name)
	_, err = Parse(client, "empty.hcl", files.ReadFile)
	must.ErrorContains(t, err, "parsing empty.hcl")
	_, err = Parse(client, "missing.hcl", files.ReadFile)
	must.ErrorIs(t, err, fs.ErrNotExist)
}

func TestLost(t *testing.T) {
	sent := &api.Job{NodePool: new("gpu"), Status: new("running"), Migrate: &api.MigrateStrategy{MaxParallel: new(2)}, TaskGroups: []*api.TaskGroup{{
		Name: new("g"), Meta: map[string]string{},
		Disconnect: &api.DisconnectStrategy{LostAfter: new(time.Minute), Replace: new(false)},
		Volumes:    map[string]*api.VolumeRequest{"v": {Sticky: true}},
		Tasks:      []*api.Task{{Name: "t", Leader: true, Vault: &api.Vault{Policies: []string{"p"}}}},
	}}}
	for want, change := range map[string]func(*api.Job, *api.TaskGroup){
		"":                                func(job *api.Job, g *api.TaskGroup) { job.Status, g.Count, g.Meta = nil, new(1), nil },
		"node_pool":                       func(job *api.Job, _ *api.TaskGroup) { job.NodePool = nil },
		"group":                           func(job *api.Job, _ *api.TaskGroup) { job.TaskGroups = nil },
		"group[g].disconnect":             func(_ *api.Job, g *api.TaskGroup) { g.Disconnect = nil },
		"group[g].disconnect.replace":     func(_ *api.Job, g *api.TaskGroup) { g.Disconnect.Replace = nil },
		"group[g].migrate.max_parallel":   func(_ *api.Job, g *api.TaskGroup) { g.Migrate.MaxParallel = nil },
		"group[g].volume[v].sticky":       func(_ *api.Job, g *api.TaskGroup) { g.Volumes["v"].Sticky = false },
		"group[g].task[t].vault.policies": func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].Vault.Policies = nil },
		"group[g].task[t].leader": func(_ *api.Job, g *api.TaskGroup) {
			g.Tasks[0].Leader, g.Tasks = false, append(g.Tasks, &api.Task{Name: "proxy"})
		},
	} {
		kept, err := Clone(sent)
		must.NoError(t, err)
		kept.Migrate, kept.TaskGroups[0].Migrate = nil, kept.Migrate
		change(kept, kept.TaskGroups[0])
		must.Eq(t, "["+want+"]", fmt.Sprint(Lost(sent, kept)))
	}
}
