package remote

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
)

func written() *api.Job {
	task := api.NewTask("main", "raw_exec").SetConfig("command", "/bin/busybox").SetConfig("args", []string{"sh", "-c", "/bin/busybox sleep 9"})
	task.Env = map[string]string{"LISTEN": "1"}
	group := api.NewTaskGroup("app", 1).AddTask(task.Require(&api.Resources{CPU: new(20), MemoryMB: new(64)}))
	group.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: 8080}}}}
	group.Services = []*api.Service{{Name: "web"}}
	group.Volumes = map[string]*api.VolumeRequest{"certificates": {Source: "aaa"}, "data": {Source: "data"}}
	return (&api.Job{ID: new("proxy"), Datacenters: []string{"dc1"}}).AddTaskGroup(group).Constrain(api.NewConstraint("${node.class}", "=", "e2e"))
}

func fitted(t *testing.T, f *Fit, edits ...func(*api.Job)) *api.Job {
	job := written()
	for _, edit := range edits {
		edit(job)
	}
	got, err := f.Job(job)
	must.NoError(t, err)
	return got
}

func someFit(nodes ...*member) *Fit {
	f := surveyed().newFit(nodes)
	f.datacenters = map[string][]string{"dc1": {"west", "east", "east"}, "dc2": {"dc1"}}
	return f
}

func TestJobKeepsOutOfOthersWay(t *testing.T) {
	f := someFit(node("a", "east"), node("b", "west"))
	job := fitted(t, f)
	group := job.TaskGroups[0]
	must.Eq(t, "team", *job.Namespace)
	must.Eq(t, []*api.Constraint{api.NewConstraint("${node.unique.id}", "set_contains_any", "a,b")}, job.Constraints)
	must.Less(t, 11, *job.Priority, must.Sprint("it could evict a job of priority 1"))
	must.Eq(t, f.prefix+"web", group.Services[0].Name)
	must.Eq(t, map[string]*api.VolumeRequest{"data": {Source: f.prefix + "data"}}, group.Volumes)

	port := group.Networks[0].ReservedPorts[0].Value
	must.Between(t, firstPort, port, firstPort+portCount)
	must.Eq(t, port, f.Port(8080))
	must.Eq(t, 25000, f.Port(25000))
	must.Eq(t, job, fitted(t, f), must.Sprint("an unchanged job would be a new version"))
	must.NotEq(t, f.prefix, someFit().prefix)
}

func TestWhatNodesHaveIsKept(t *testing.T) {
	job := fitted(t, someFit(node("a", "east", withVolumes, func(m *member) { m.node.NodeClass, m.node.NodePool = "e2e", "lab" })))
	must.Len(t, 2, job.Constraints)
	must.Eq(t, "aaa", job.TaskGroups[0].Volumes["certificates"].Source)
	must.Eq(t, "all", *job.NodePool)
}

func TestDatacenters(t *testing.T) {
	f := someFit()
	for pattern, want := range map[string][]string{
		"dc1": {"east", "west"}, "dc2": {"dc1"}, "dc3": {f.prefix + "dc3"}, "dc*": {"dc1*", "east*", "west*"}, "*": {"*"},
	} {
		must.Eq(t, want, f.realDatacenters([]string{pattern}))
	}
}

func TestLargeTasksKeepTheirShare(t *testing.T) {
	f := someFit()
	f.memory = 16000
	r := fitted(t, f, func(job *api.Job) { job.TaskGroups[0].Tasks[0].Resources.MemoryMB = new(1500) }).TaskGroups[0].Tasks[0].Resources
	must.Eq(t, 12000, *r.MemoryMB)
	must.Eq(t, 20, *r.CPU)
}

func TestRuntimes(t *testing.T) {
	under := func(r Runtime, edits ...func(*api.Job)) *api.Task {
		f := someFit()
		f.plain = r
		return fitted(t, f, edits...).TaskGroups[0].Tasks[0]
	}
	task := under(Runtime{docker, true})
	must.Eq(t, "docker", task.Driver)
	must.Eq[any](t, image, task.Config["image"])
	must.Eq[any](t, []string{"http"}, task.Config["ports"])

	task = under(Runtime{exec, false})
	must.Eq[any](t, "/bin/sh", task.Config["command"])
	must.Eq[any](t, []any{"-c", "sleep 9"}, task.Config["args"])
	must.MapEmpty(t, task.Env, must.Sprint("httpd would be somebody's Apache"))
	must.Eq(t, 64+execOverhead, *task.Resources.MemoryMB)

	task = under(Runtime{docker, true}, func(job *api.Job) { job.TaskGroups[0].Tasks[0].Config["command"] = "/usr/bin/mine" })
	must.Eq(t, "raw_exec", task.Driver)
}
