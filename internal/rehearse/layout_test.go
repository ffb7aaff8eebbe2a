package rehearse

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/jobspec"
)

// spec returns a job of one group, with constraints written as "left operator right".
func spec(id string, count int, constraints ...string) *api.Job {
	group := &api.TaskGroup{Name: new("g"), Count: &count, Tasks: []*api.Task{{Name: "t"}}}
	for _, text := range constraints {
		words := append(strings.SplitN(text, " ", 3), "")
		group.Constrain(api.NewConstraint(words[0], words[1], words[2]))
	}
	return &api.Job{ID: &id, TaskGroups: []*api.TaskGroup{group}}
}

func with(job *api.Job, change func(*api.Job, *api.TaskGroup)) *api.Job {
	change(job, job.TaskGroups[0])
	return job
}

func onPort80(_ *api.Job, g *api.TaskGroup) {
	g.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: 80}}}}
}

func fit(specs ...*api.Job) (l layout, notes []string, err error) {
	var demands []*demand
	for _, spec := range specs {
		j := &job{local: spec}
		j.adapt()
		demands, notes = append(demands, j.demands...), append(notes, j.adapted...)
	}
	l, err = layOut(demands)
	return l, notes, err
}

func TestLayOut(t *testing.T) {
	in := func(datacenters ...string) func(*api.Job, *api.TaskGroup) {
		return func(job *api.Job, _ *api.TaskGroup) { job.Datacenters = datacenters }
	}
	for want, specs := range map[string][]*api.Job{
		"dc1; dc1":                             {spec("a", 1), spec("b", 1, "${attr.kernel.name} = linux"), spec("idle", 0, "${meta.a} = b")},
		"dc1; dc1; dc1; dc1":                   {spec("a", 20)},
		"dc1; dc1; dc1; dc1; dc1":              {with(spec("a", 1), onPort80), with(spec("b", 2), onPort80)},
		"dc1; dc1; dc1; dc1; dc1; dc1":         {spec("a", 5, " distinct_hosts true")},
		"eu-west; us-1; eu-west":               {with(spec("a", 1), in("eu-*", "us-*")), with(spec("b", 1), in("eu-west"))},
		"b; b":                                 {with(spec("a", 1, "${node.datacenter} != a"), in("a", "b"))},
		"dc1, class x; dc1, class x; dc1; dc1": {spec("a", 1, "${node.class} != x"), spec("b", 1, "${node.class} = x")},
		"dc1, pool p; dc1, pool p; dc1; dc1": {
			with(spec("a", 1), func(job *api.Job, _ *api.TaskGroup) { job.NodePool = new("p") }), spec("b", 1),
		},
		"dc1, meta.a=1, meta.b=x; dc1, meta.a=1, meta.b=x": {spec("a", 1, "${meta.a} >= 1"), spec("b", 1, "${meta.b} set_contains_any x,y")},
		"dc1, meta.rack=rack-1; dc1, meta.rack=rack-2":     {spec("a", 1, "${meta.rack} distinct_property")},
		"dc1, meta.node_unique_name=db":                    {spec("a", 1, "${node.unique.name} = db"), spec("b", 2, "${node.unique.name} = db")},
		"dc1, volume d[0]; dc1": {with(spec("a", 1), func(_ *api.Job, g *api.TaskGroup) {
			g.Volumes = map[string]*api.VolumeRequest{"v": {Source: "d", PerAlloc: true}}
		})},
	} {
		l, _, err := fit(specs...)
		must.NoError(t, err)
		var clients []string
		for _, line := range (Report{Clients: l.clients()}).setupSections()[0].list {
			_, rest, _ := strings.Cut(line, " in ")
			clients = append(clients, rest)
		}
		must.Eq(t, want, strings.Join(clients, "; "))
	}
}

func TestWhatCannotBeMetIsSaid(t *testing.T) {
	job := spec("a", 3, "${attr.cpu.arch} = arm64", "${attr.kernel.version} version >= 6")
	job.TaskGroups[0].Tasks[0].Resources = &api.Resources{Cores: new(4), MemoryMB: new(8000)}
	l, notes, err := fit(job)
	must.NoError(t, err)
	must.Eq(t, []string{
		"group g: each reserved core is 2500 MHz instead",
		"attr.cpu.arch is played by the clients' meta.attr_cpu_arch",
		"group g: the constraint ${attr.kernel.version} version >= 6 is left out, as no local host can be made to meet it",
	}, notes)
	must.Eq(t, []*api.Constraint{api.NewConstraint("${meta.attr_cpu_arch}", "=", "arm64")}, job.TaskGroups[0].Constraints)
	must.Eq(t, [2]int{60000, 48000}, [2]int{l.cpu, l.memoryMB})
}

func TestTooMuch(t *testing.T) {
	for want, specs := range map[string][]*api.Job{
		"a/g has a count of 500":  {spec("a", 500)},
		"these jobs run 60 tasks": {spec("a", 30), spec("b", 30)},
		"more than 12 clients":    {with(spec("a", 12), onPort80)},
		"nothing to rehearse":     {spec("a", 0)},
	} {
		_, _, err := fit(specs...)
		must.ErrorContains(t, err, want)
	}
}

func TestMask(t *testing.T) {
	secret := func() map[string]string { return map[string]string{"k": "hunter2"} }
	job := with(spec("a", 1), func(job *api.Job, g *api.TaskGroup) {
		job.Meta, g.Meta = secret(), secret()
		g.Services = []*api.Service{{Tags: []string{"hunter2"}, Meta: secret(), Checks: []api.ServiceCheck{{Header: map[string][]string{"k": {"hunter2"}}}}}}
		g.Tasks[0] = &api.Task{
			Env: secret(), Meta: secret(), Config: map[string]any{"auth": []any{secret()}},
			Templates: []*api.Template{{EmbeddedTmpl: new("hunter2")}}, Artifacts: []*api.TaskArtifact{{GetterSource: new("hunter2"), GetterHeaders: secret()}},
		}
	})
	mask(job)
	text, err := json.Marshal(job)
	must.NoError(t, err)
	must.StrNotContains(t, string(text), "hunter2")
}

func TestTheLostWindowIsExplained(t *testing.T) {
	r := &rehearsal{}
	lost := []jobspec.Field{{Block: "group[g]", Name: "max_client_disconnect", Value: 90 * time.Minute}, {Name: "other"}}
	r.tell(&job{local: spec("a", 1)}, "1.11.3", &submission{lost: lost, warnings: r.complaints("1 warning:\n\n* Group \"g\" has warnings: 1 error occurred:\n\t* Other is ignored\n")}, nil)
	notices := r.report.Notices
	must.StrContains(t, notices[0].Text, "silently drops group[g].max_client_disconnect. The job has lost its disconnect window of 1h30m")
	must.StrHasSuffix(t, `disconnect { lost_after = "1h30m" }`, notices[0].Text)
	must.Eq(t, "Nomad 1.11.3 drops, with a warning, other.", notices[1].Text)
	must.Eq(t, `Nomad 1.11.3 warns: Group "g" has warnings: Other is ignored`, notices[2].Text)

	r = &rehearsal{}
	both := with(spec("a", 1), func(_ *api.Job, g *api.TaskGroup) { g.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour)} })
	r.tell(&job{local: both}, "1.11.3", &submission{kept: both, lost: lost}, nil)
	must.StrNotContains(t, r.report.Notices[0].Text, "has lost")
}

func TestUsersTextStaysText(t *testing.T) {
	r := Report{Phases: []Phase{{Fault: "drain", Groups: []Impact{{Job: "a|<b>\x1b", Group: "g"}}}}}
	must.StrContains(t, r.markdown(), `| drain | a\|\<b\>`)
	must.StrNotContains(t, r.Closing(), "\x1b")
}
