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
		"few ports":       {dynamic, func(n *history.Node) { n.NodeResources.MinDynamicPort, n.NodeResources.MaxDynamicPort = 80, 81 }, no},
		"bridge":          {network(api.NetworkResource{Mode: "bridge"}), same, maybe},
		"cores":           {needing(api.Resources{Cores: new(1)}), same, no},
		"dynamic volume":  {volume(api.VolumeRequest{Type: "host", Source: "data"}), hostVolume("data", history.HostVolume{ID: "v"}), maybe},
	} {
		t.Run(name, func(t *testing.T) {
			ix := newQueries(told(func(s *story) { s.node("c1", c.node); s.register(c.job); s.run("a", "c1", port(80)) }))
			v, _ := ix.versionOf(ix.Allocs.Get("a").Last())
			must.Eq(t, c.want, ix.hasRoom(ix.Nodes.Get("c1").Last(), v, ix.neighbours("c1", ix.End), ix.End).answer)
		})
	}
}

func TestPlacementHasCause(t *testing.T) {
	one := func(s *story, edits ...specEdit) { s.register(edits...); s.run("a", "c1") }
	drainedBatch := func(nomad string) func(*story) {
		return func(s *story) {
			s.Nomad = nomad
			one(s, batch)
			s.set("a", migrating)
			s.replace("a", "b", "c2")
		}
	}
	const filled = "was created though the job wants 1 and has a "
	check(t, placementHasCause,
		broken("one too many", filled, func(s *story) { one(s); s.place("b", "c2") }),
		broken("one too many in a plan", "b (web.app[0] on c2) "+filled, func(s *story) { s.register(); s.place("a", "c1"); s.also().place("b", "c2") }),
		broken("many too many", "run/running, and more", func(s *story) { s.register(counting(5)); s.runMany(5); s.place("b", "c1") }),
		broken("stopped job", "its job is stopped", func(s *story) { s.register(); s.register(jobStopped); s.place("a", "c1") }),
		broken("dropped group", "no longer has the group", func(s *story) { s.register(); s.register(renamed); s.place("a", "c1", atVersion(0)) }),
		broken("a stand-in on the node that is back", filled, func(s *story) {
			one(s, tolerant)
			s.disconnect("a")()
			s.node("c1", ready)
			s.place("b", "c1")
		}),
		broken("one canary too many", "wants 1 and has b ", func(s *story) {
			one(s, oneCanary)
			s.run("b", "c2", canary, in("d"))
			s.place("c", "c3", canary, in("d"))
		}),
		broken("batch work that succeeded", filled, func(s *story) { one(s, batch); s.end("a", complete); s.place("b", "c1") }),
		broken("batch work that succeeded and was collected", filled, func(s *story) {
			one(s, batch)
			s.end("a", complete)
			s.gone(history.KindAlloc, "a")
			s.place("b", "c1")
		}),
		broken("batch work that failed starts anew", filled, func(s *story) { one(s, batch); s.end("a", failed); s.place("b", "c1") }),
		broken("drained batch work from 1.11", filled, drainedBatch("1.11.3")),
		broken("a system job twice on a node", filled, func(s *story) { one(s, system); s.place("b", "c1") }),
		broken("sysbatch work that succeeded and was collected", filled, func(s *story) {
			one(s, sysbatch)
			s.end("a", complete)
			s.gone(history.KindAlloc, "a")
			s.place("b", "c1")
		}),

		holds("scaling up", func(s *story) { one(s); s.register(counting(2)); s.place("b", "c2") }),
		holds("scaled down while the scheduler worked", func(s *story) {
			one(s, counting(2))
			s.register(counting(1))
			s.after(time.Second).place("b", "c2")
		}),
		holds("stopped while the scheduler worked", func(s *story) { s.register(); s.register(jobStopped); s.after(time.Second).place("a", "c1") }),
		holds("an update", func(s *story) { one(s); s.register(revision("2")); s.replace("a", "b", "c1") }),
		holds("a failure", func(s *story) { one(s); s.end("a", failed); s.replace("a", "b", "c2") }),
		holds("a loss", func(s *story) { one(s); s.lose("a"); s.place("b", "c2") }),
		holds("a stand-in elsewhere", func(s *story) { one(s, tolerant); s.disconnect("a"); s.replace("a", "b", "c2") }),
		holds("back while the scheduler worked", func(s *story) {
			one(s, tolerant)
			s.disconnect("a")
			s.set("a", running)
			s.after(time.Second).place("b", "c2")
		}),
		holds("a canary", func(s *story) { one(s, oneCanary); s.place("b", "c2", canary, in("d")) }),
		holds("a canary of the next deployment", func(s *story) {
			one(s, oneCanary)
			s.run("b", "c2", canary, in("d"))
			s.place("c", "c3", canary, in("d2"))
		}),
		holds("a canary fills no place", func(s *story) { s.register(oneCanary); s.run("a", "c1", canary); s.place("b", "c2") }),
		holds("registered again after a purge", func(s *story) { one(s); s.purge(); s.register(); s.place("b", "c1") }),
		holds("a new version of a finished batch job", func(s *story) { one(s, batch); s.end("a", complete); s.register(); s.place("b", "c1") }),
		holds("the rest of a batch job", func(s *story) { one(s, batch, counting(2)); s.end("a", complete); s.place("b", "c1", instance(1)) }),
		holds("batch work rescheduled twice", func(s *story) {
			one(s, batch)
			s.end("a", failed)
			s.replace("a", "b", "c1")
			s.set("b", failed)
			s.replace("b", "c", "c1")
		}),
		holds("batch work stopped by a user", func(s *story) { one(s, batch); s.stopByUser("a", reschedulable); s.replace("a", "b", "c2") }),
		holds("drained batch work before 1.11", drainedBatch("1.9.7")),
		holds("drained batch work while a server is older", func(s *story) {
			s.threeServers()
			s.agent("s1", history.AgentStarted, "1.11.3")
			s.agent("s2", history.AgentStarted, "1.9.7")
			drainedBatch("1.11.3")(s)
		}),
		holds("a system job on another node", func(s *story) { one(s, system); s.place("b", "c2") }),
		holds("a system job beside another job", func(s *story) { one(s); s.about("agent").register(system); s.place("b", "c1") }),
		holds("sysbatch work on another node", func(s *story) { one(s, sysbatch); s.end("a", complete); s.place("b", "c2") }),
		holds("a new version of a sysbatch job", func(s *story) { one(s, sysbatch); s.end("a", complete); s.register(); s.place("b", "c1") }),

		undecided("unknown version", "job version of b", func(s *story) { one(s); s.place("b", "c2", versionless) }),
	)
}
