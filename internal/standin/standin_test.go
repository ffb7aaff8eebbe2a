package standin

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/runtimes"
)

// load reads what `nomad job run -output` makes of a jobspec in integration/testdata/rehearse.
func load(t *testing.T, name string) *api.Job {
	text, err := os.ReadFile("testdata/" + name + ".json")
	must.NoError(t, err)
	job := new(api.Job)
	must.NoError(t, json.Unmarshal(text, job))
	return job
}

func asRoot(t *testing.T, root bool) {
	before := isRoot
	isRoot = func() bool { return root }
	t.Cleanup(func() { isRoot = before })
}

func jobOf(tasks ...*api.Task) *api.Job {
	return &api.Job{ID: new("j"), TaskGroups: []*api.TaskGroup{{Name: new("g"), Tasks: tasks}}}
}

func TestWords(t *testing.T) {
	job := load(t, "web")
	must.Eq(t, []string{
		"task web/server needs the docker driver",
		"task web/server needs Consul for the template local/upstreams.conf",
		"group web needs Consul for the service web",
	}, Missing(job, runtimes.Set{}))
	must.Eq(t, load(t, "web"), job)
	must.Eq(t, []string{
		"group web: Consul service web and its checks",
		"task web/server: docker image nginx:1.27, env, template local/upstreams.conf, kill_signal",
	}, Replace(job, runtimes.Set{}))
}

func TestNothingIsMissingAfterwards(t *testing.T) {
	for _, name := range []string{"web", "mesh", "database"} {
		job, again := load(t, name), load(t, name)
		must.SliceNotEmpty(t, Replace(job, runtimes.Set{}))
		must.SliceEmpty(t, Missing(job, runtimes.Set{}))
		Replace(again, runtimes.Set{})
		must.SliceEmpty(t, ReplaceAll(again, runtimes.Set{}))
		must.Eq(t, job, again)
	}
}

func TestSchedulingIsKept(t *testing.T) {
	job, want := load(t, "database"), load(t, "database")
	Replace(job, runtimes.Set{})
	group, wantGroup := job.TaskGroups[0], want.TaskGroups[0]
	delete(wantGroup.Volumes, "backup")
	wantGroup.Meta = group.Meta
	wantGroup.Tasks[1].Resources.Devices = nil
	for i, task := range wantGroup.Tasks {
		got := group.Tasks[i]
		wantGroup.Tasks[i] = &api.Task{
			Name: task.Name, Lifecycle: task.Lifecycle, Resources: task.Resources, Leader: task.Leader, KillTimeout: task.KillTimeout,
			Driver: "raw_exec", Config: got.Config, Env: got.Env, Constraints: got.Constraints, Services: got.Services,
		}
	}
	must.Eq(t, want, job)
	must.Eq(t, []*api.Service{{Name: "postgres", Provider: "nomad", PortLabel: "db"}}, group.Tasks[1].Services)
}

func TestConnect(t *testing.T) {
	job := load(t, "mesh")
	Replace(job, runtimes.Set{})
	mesh, ingress := job.TaskGroups[0], job.TaskGroups[1]
	proxy := mesh.Tasks[1]
	must.Eq(t, "connect-proxy-count-api", proxy.Name)
	must.Eq(t, &api.Resources{CPU: new(250), MemoryMB: new(64)}, proxy.Resources)
	must.Eq(t, 5*time.Second, proxy.ShutdownDelay)
	must.Eq(t, &api.NetworkResource{Mode: "host", DynamicPorts: []api.Port{{Label: "metrics", To: 9102}, {Label: proxy.Name}}}, mesh.Networks[0])
	must.Eq(t, []*api.Service{{Name: "metrics", Provider: "nomad"}}, job.TaskGroups[2].Services)
	must.Len(t, 1, ingress.Tasks)
	must.Nil(t, ingress.Tasks[0].Lifecycle)
	must.Nil(t, job.Region)
}

func TestChangesStayChanges(t *testing.T) {
	type update struct{ changed, destructive bool }
	none, inPlace, destructive := update{}, update{changed: true}, update{true, true}
	for name, c := range map[string]struct {
		job    string
		change func(*api.TaskGroup)
		want   update
	}{
		"nothing":     {"web", func(*api.TaskGroup) {}, none},
		"a default":   {"web", func(g *api.TaskGroup) { g.Tasks[0].Templates[0].Perms = new("0644") }, none},
		"image":       {"web", func(g *api.TaskGroup) { g.Tasks[0].Config["image"] = "nginx:1.28" }, destructive},
		"env":         {"web", func(g *api.TaskGroup) { g.Tasks[0].Env["FAIL"] = "back" }, destructive},
		"template":    {"web", func(g *api.TaskGroup) { g.Tasks[0].Templates[0].EmbeddedTmpl = new("x") }, destructive},
		"tag":         {"web", func(g *api.TaskGroup) { g.Services[0].Tags = nil }, inPlace},
		"kill_signal": {"web", func(g *api.TaskGroup) { g.Tasks[0].KillSignal = "SIGINT" }, inPlace},
		"mode":        {"mesh", func(g *api.TaskGroup) { g.Networks[0].Mode = "cni/flat" }, destructive},
		"upstream":    {"mesh", func(g *api.TaskGroup) { g.Services[0].Connect.SidecarService.Proxy = new(api.ConsulProxy) }, inPlace},
		"CSI source":  {"database", func(g *api.TaskGroup) { g.Volumes["backup"].Source = "other" }, destructive},
		"mount":       {"database", func(g *api.TaskGroup) { g.Tasks[1].VolumeMounts[0].ReadOnly = new(true) }, destructive},
		"check":       {"database", func(g *api.TaskGroup) { g.Tasks[1].Services[0].Checks[0].Interval++ }, inPlace},
	} {
		before, after := load(t, c.job), load(t, c.job)
		c.change(after.TaskGroups[0])
		Replace(before, runtimes.Set{})
		Replace(after, runtimes.Set{})
		got := update{changed: !reflect.DeepEqual(before, after)}
		for _, group := range []*api.TaskGroup{before.TaskGroups[0], after.TaskGroups[0]} {
			group.Constraints = nil
			for _, task := range group.Tasks {
				task.Constraints = nil
			}
		}
		got.destructive = !reflect.DeepEqual(before, after)
		must.True(t, c.want == got, must.Sprintf("%s: %+v", name, got))
	}
}

func TestWhichTasksEnd(t *testing.T) {
	ending := func(job *api.Job) (names []string) {
		Replace(job, runtimes.Set{})
		for _, task := range job.TaskGroups[0].Tasks {
			must.MapNotContainsKey(t, task.Env, "FAIL")
			if task.Env["ONCE"] != "" {
				names = append(names, task.Name)
			}
		}
		return names
	}
	must.SliceEmpty(t, ending(load(t, "web")))
	must.Eq(t, []string{"restore", "farewell"}, ending(load(t, "database")))

	batch := load(t, "database")
	batch.Type = new(api.JobTypeBatch)
	must.Eq(t, []string{"restore", "postgres", "farewell"}, ending(batch))
	led := jobOf(&api.Task{Name: "work", Driver: "docker", Leader: true}, &api.Task{Name: "logs", Driver: "docker"})
	led.Type = new(api.JobTypeSysbatch)
	must.Eq(t, []string{"work"}, ending(led))
}

func TestTasksThatCanRunAreKept(t *testing.T) {
	own := func() *api.Job {
		return jobOf(&api.Task{Name: "t", Driver: "exec", Config: map[string]any{"command": "/bin/busybox"},
			Templates: []*api.Template{{EmbeddedTmpl: new(`service {{ env "node.unique.name" }}`)}}})
	}
	asRoot(t, true)
	job := own()
	must.SliceEmpty(t, Missing(job, runtimes.Set{}))
	must.SliceEmpty(t, Replace(job, runtimes.Set{}))
	must.Eq(t, own(), job)

	group := job.TaskGroups[0]
	group.Tasks[0].Services = []*api.Service{{Name: "s"}}
	group.Networks = []*api.NetworkResource{{Mode: "bridge", DynamicPorts: []api.Port{{Label: "http", To: 80}}}}
	must.Eq(t, []string{"group g: network mode bridge, mapping of the port http", "task g/t: Consul service s"}, Replace(job, runtimes.Set{}))
	must.Eq(t, "exec", group.Tasks[0].Driver)
	must.Len(t, 1, ReplaceAll(job, runtimes.Set{}))
	must.Eq(t, "raw_exec", group.Tasks[0].Driver)

	job = own()
	job.TaskGroups[0].Tasks[0].Config["command"] = "/bin/sh"
	must.Eq(t, []string{"task g/t needs /bin/sh, where the exec driver has only /bin/busybox"}, Missing(job, runtimes.Set{}))
	asRoot(t, false)
	must.Eq(t, []string{"task g/t needs root, for the exec driver"}, Missing(own(), runtimes.Set{}))
}

func TestSourceOf(t *testing.T) {
	for text, want := range map[string]string{
		`{{key "a"}}`:                           "Consul",
		`{{ "a" | keyOrDefault "b" }}`:          "Consul",
		`{{- with $s := (secret "kv/a") -}}`:    "Vault",
		`key = {{ env "secret" }} service`:      "",
		`{{ range $key, $v := nomadVar "a" }}`:  "",
		`{{ .secret }}{{/* service */}}`:        "",
		`{{ range nomadService "db" }}{{ end}}`: "",
	} {
		must.Eq(t, want, ServiceReadBy(&api.Template{EmbeddedTmpl: &text}), must.Sprint(text))
	}
	must.Eq(t, "Vault", ServiceReadBy(&api.Template{EmbeddedTmpl: new(`{{ key }} [[ secret "a" ]]`), LeftDelim: new("[["), RightDelim: new("]]")}))
}
