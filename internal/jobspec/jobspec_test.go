package jobspec

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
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

func TestDropped(t *testing.T) {
	sent := &api.Job{NodePool: new("gpu"), TaskGroups: []*api.TaskGroup{{
		Name: new("g"), Meta: map[string]string{},
		Disconnect: &api.DisconnectStrategy{LostAfter: new(time.Minute), Replace: new(false)},
		Volumes:    map[string]*api.VolumeRequest{"v": {Sticky: true}},
		Tasks:      []*api.Task{{Name: "t", Leader: true}},
	}}}
	for want, change := range map[string]func(*api.Job, *api.TaskGroup){
		"":                     func(_ *api.Job, g *api.TaskGroup) { g.Count, g.Meta = new(1), nil },
		"NodePool":             func(job *api.Job, _ *api.TaskGroup) { job.NodePool = nil },
		"g":                    func(job *api.Job, _ *api.TaskGroup) { job.TaskGroups = nil },
		"g.Disconnect":         func(_ *api.Job, g *api.TaskGroup) { g.Disconnect = nil },
		"g.Disconnect.Replace": func(_ *api.Job, g *api.TaskGroup) { g.Disconnect.Replace = nil },
		"g.Volumes[v].Sticky":  func(_ *api.Job, g *api.TaskGroup) { g.Volumes["v"].Sticky = false },
		"g.Tasks[0].Leader":    func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].Leader = false },
	} {
		kept, err := Clone(sent)
		must.NoError(t, err)
		change(kept, kept.TaskGroups[0])
		must.Eq(t, want, strings.Join(Dropped(sent, kept), " "))
	}
}
