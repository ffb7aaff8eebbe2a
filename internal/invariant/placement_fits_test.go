package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestPlacementFits(t *testing.T) {
	placed := func(job specEdit, node ...nodeEdit) func(*story) {
		return func(s *story) { s.node("c1", node...); s.register(job); s.place("a", "c1") }
	}
	plain, data := counting(1), volume(api.VolumeRequest{Type: "host", Source: "data"})
	perAlloc := volume(api.VolumeRequest{Type: "host", Source: "data", PerAlloc: true})
	otherGroup := func(a *history.Alloc) { a.TaskGroup = "other" }
	check(t, placementFits,
		broken("datacenter", "its datacenter dc2 is not among [dc1]", placed(plain, inDC2)),
		broken("pool", "it is in the pool default, not gpu", placed(pool("gpu"))),
		broken("constraint", `does not meet the constraint "${node.unique.name} = c2"`, placed(only("c2"))),
		broken("volume", "it lacks the volume data", placed(data)),
		broken("per_alloc volume", "it lacks the volume data[0]", placed(perAlloc, hostVolume("data", history.HostVolume{}))),
		broken("read-only volume", "its volume data is read-only", placed(data, hostVolume("data", history.HostVolume{ReadOnly: true}))),
		broken("driver", "no healthy raw_exec driver", placed(plain, func(n *history.Node) { n.Drivers = nil })),
		broken("ineligible", "it is ready and ineligible", placed(plain, ineligible)),
		broken("down", "it is down", placed(plain, down)),
		broken("unknown node", "the servers do not know it", func(s *story) { s.register(); s.place("a", "c9") }),
		broken("a misfit beside what cannot be evaluated", "its datacenter", placed(unfathomable, inDC2)),
		broken("an old version where only the new one fits", "of job version 0", func(s *story) {
			s.node("c2", inDC2)
			s.register()
			s.register(datacenters("dc2"))
			s.place("a", "c2", atVersion(0))
		}),
		broken("ineligible before the evaluation was made", "ineligible", func(s *story) {
			s.register()
			s.node("c1", ineligible)
			s.after(time.Second).eval("e", "pending")
			s.after(time.Second).place("a", "c1")
		}),
		broken("distinct_hosts", "b (web.app[0] on c1) was placed beside a", func(s *story) {
			s.register(distinctHosts)
			s.run("a", "c1")
			s.place("b", "c1")
		}),
		broken("distinct_hosts of a job, across groups", "in spite of distinct_hosts", func(s *story) {
			s.register(distinctHosts, func(j *api.Job, _ *api.TaskGroup) { j.AddTaskGroup(api.NewTaskGroup("other", 1)) })
			s.run("a", "c1", otherGroup)
			s.place("b", "c1")
		}),

		holds("wildcard datacenter", placed(datacenters("dc*"), inDC2)),
		holds("the pool all", placed(pool("all"), func(n *history.Node) { n.NodePool = "gpu" })),
		holds("per_alloc volume", placed(perAlloc, hostVolume("data[0]", history.HostVolume{}))),
		holds("read-only volume asked for as such", placed(
			volume(api.VolumeRequest{Type: "host", Source: "data", ReadOnly: true}), hostVolume("data", history.HostVolume{ReadOnly: true}))),
		holds("ineligible while the scheduler worked", func(s *story) {
			s.register()
			s.eval("e", "pending")
			s.after(time.Second).node("c1", ineligible)
			s.after(time.Second).place("a", "c1")
		}),
		holds("ineligible afterwards", func(s *story) { placed(plain)(s); s.node("c1", ineligible) }),
		holds("distinct_hosts beside the one it replaces", func(s *story) { s.register(distinctHosts); s.run("a", "c1"); s.replace("a", "b", "c1") }),
		holds("distinct_hosts beside another job", func(s *story) {
			s.register()
			s.run("a", "c1")
			s.about("db").register(distinctHosts)
			s.place("b", "c1")
		}),
		holds("distinct_hosts in a system job", func(s *story) {
			s.register(system, distinctHosts, func(j *api.Job, _ *api.TaskGroup) { j.AddTaskGroup(api.NewTaskGroup("other", 1)) })
			s.place("a", "c1", otherGroup)
			s.also().place("b", "c1")
		}),

		undecided("unknown operator", "cannot be evaluated", placed(unfathomable)),
		undecided("CSI volume", "cannot be followed", placed(volume(api.VolumeRequest{Type: "csi", Source: "data"}))),
		undecided("unknown version", "job version of a", func(s *story) { s.register(); s.place("a", "c1", versionless) }),
	)
}

func TestHasRoom(t *testing.T) {
	network := func(n api.NetworkResource) specEdit {
		return func(_ *api.Job, g *api.TaskGroup) { g.Networks = []*api.NetworkResource{&n} }
	}
	plain, same := counting(1), eligible
	dynamic := network(api.NetworkResource{DynamicPorts: []api.Port{{Label: "http"}}})
	for name, c := range map[string]struct {
		job  specEdit
		node nodeEdit
		want answer
	}{
		"exactly enough":  {plain, sized(200), yes},
		"CPU":             {needing(api.Resources{CPU: new(901)}), same, no},
		"memory":          {needing(api.Resources{MemoryMB: new(900), SecretsMB: new(1)}), same, no},
		"disk":            {func(_ *api.Job, g *api.TaskGroup) { g.EphemeralDisk = &api.EphemeralDisk{SizeMB: new(1001)} }, same, no},
		"distinct_hosts":  {distinctHosts, same, no},
		"node_max_allocs": {plain, func(n *history.Node) { n.NodeMaxAllocs = 1 }, no},
		"port taken":      {network(api.NetworkResource{ReservedPorts: []api.Port{{Value: 80}}}), same, no},
		"port free":       {network(api.NetworkResource{ReservedPorts: []api.Port{{Value: 81}}}), same, yes},
		"dynamic port":    {dynamic, same, yes},
		"few ports":       {dynamic, func(n *history.Node) { n.NodeResources.MinDynamicPort, n.NodeResources.MaxDynamicPort = 80, 81 }, maybe},
		"bridge":          {network(api.NetworkResource{Mode: "bridge"}), same, maybe},
		"cores":           {needing(api.Resources{Cores: new(1)}), same, maybe},
		"dynamic volume":  {volume(api.VolumeRequest{Type: "host", Source: "data"}), hostVolume("data", history.HostVolume{ID: "v"}), maybe},
	} {
		t.Run(name, func(t *testing.T) {
			ix := newFacts(told(func(s *story) { s.node("c1", c.node); s.register(c.job); s.run("a", "c1", port(80)) }))
			v, _ := ix.versionOf(ix.Allocs.Get("a").Last())
			must.Eq(t, c.want, ix.hasRoom(ix.Nodes.Get("c1").Last(), v, ix.neighbours("c1", ix.End)).answer)
		})
	}
}
