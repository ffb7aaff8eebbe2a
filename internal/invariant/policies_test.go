package invariant

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestDeploymentFollowsPolicy(t *testing.T) {
	type change struct {
		status string
		history.Rollout
	}
	deploy := func(health allocEdit, first history.Rollout, changes ...change) func(*story) {
		return func(s *story) {
			s.deployment("d", "running", first)
			s.place("a", "c1", in("d"))
			s.set("a", running, health)
			for _, c := range changes {
				s.deployment("d", c.status, c.Rollout)
			}
		}
	}
	of := func(steps func(*story), edits ...specEdit) func(*story) {
		return func(s *story) { s.register(edits...); steps(s) }
	}
	one, trial := history.Rollout{DesiredTotal: 1}, history.Rollout{DesiredTotal: 1, DesiredCanaries: 1}
	promotion := change{"running", history.Rollout{DesiredTotal: 1, DesiredCanaries: 1, Promoted: true}}
	check(t, deploymentFollowsPolicy,
		holds("success", of(deploy(healthy, one, change{"successful", one}))),
		broken("success with no health", "succeeded with 0 of the 1", of(deploy(running, one, change{"successful", one}))),
		holds("failure", of(deploy(unhealthy, one, change{"failed", one}))),
		broken("failure for nothing", "before its progress deadline", of(deploy(running, one, change{"failed", one}))),
		broken("failure in a pause", "was paused", of(deploy(healthy, one, change{"paused", one}, change{"failed", one}))),
		holds("auto_promote", of(deploy(healthy, trial, promotion), autoPromote)),
		broken("promotion with no health", "0 of the 1 canaries", of(deploy(running, trial, promotion), autoPromote)),
		broken("promotion by nobody", "promoted by nobody", of(deploy(healthy, trial, promotion))),
		broken("no revert", "not reverted to version 0", of(func(s *story) {
			s.deployment("stable", "successful", one)
			s.register(revision("1"), updating(func(u *api.UpdateStrategy) { u.AutoRevert = new(true) }))
			deploy(unhealthy, one, change{"failed", one})(s)
		})),
		broken("no cancel", "the job has moved on", of(func(s *story) { deploy(running, one)(s); s.register(jobStopped) })),
	)
}

func TestPeriodicPaced(t *testing.T) {
	// The job is registered at 13 s, and launches on the minute.
	launches := func(enabled, prohibit bool, seconds ...int) func(*story) {
		return func(s *story) {
			s.register(batch, func(j *api.Job, _ *api.TaskGroup) {
				j.Periodic = &api.PeriodicConfig{Enabled: &enabled, Spec: new("* * * * *"), SpecType: new(api.PeriodicSpecCron), ProhibitOverlap: &prohibit}
				j.SubmitTime = new(epoch.Add(s.next()).UnixNano())
			})
			for _, second := range seconds {
				at := time.Duration(second) * time.Second
				id := fmt.Sprint("web/periodic-", epoch.Add(at).Unix())
				s.about(id).after(at-s.now).register(batch, func(j *api.Job, _ *api.TaskGroup) { j.ParentID = new("web") })
				s.after(time.Second).run(id, "c1")
			}
		}
	}
	check(t, periodicPaced,
		holds("each minute", launches(true, false, 60, 120)),
		broken("one left out", "not launched at 00:02:00", launches(true, false, 60, 180)),
		broken("between two", "not in its parent's schedule", launches(true, false, 60, 90)),
		broken("disabled", "stopped or disabled", launches(false, false, 60)),
		broken("beside the last", "prohibit_overlap", launches(true, true, 60, 120)),
	)
}

func TestSettingsKept(t *testing.T) {
	var reserved history.Reserved
	reserved.Memory.MemoryMB = 200
	reserving := func(edits ...nodeEdit) func(*story) {
		return func(s *story) { s.configure(history.Settings{Host: "c1", Reserved: reserved}); s.node("c1", edits...) }
	}
	shutDown := func(meanwhile func(*story)) func(*story) {
		return withOne(func(s *story) {
			s.configure(history.Settings{Host: "c1", DrainOnShutdown: &history.Drain{Deadline: time.Hour}})
			s.add(history.Record{Fault: &history.Fault{ID: 1, Kind: "stop", Host: "c1", Effects: history.Effects{AgentDown: true, ShutsDown: true}}})
			meanwhile(s)
			s.agent("c1", history.AgentExited, "exit status 0")
		})
	}
	check(t, settingsKept,
		holds("reserved", reserving(func(n *history.Node) { n.ReservedResources = reserved })),
		broken("not reserved", "is told to reserve 0, 200", reserving()),
		broken("another class", "NodeClass:big", func(s *story) {
			s.configure(history.Settings{Host: "c1", Node: history.NodeSettings{NodeClass: "big"}})
		}),
		holds("drained", shutDown(func(s *story) { s.node("c1", draining(time.Hour)); s.end("a", complete) })),
		broken("not drained", "without a drain", shutDown(nothing)),
		broken("half drained", "before the servers had heard", shutDown(func(s *story) { s.node("c1", draining(time.Hour)) })),
	)
}

func TestCollectionSafe(t *testing.T) {
	collect := func(s *story, effects ...func()) {
		s.command(history.Command{Kind: history.CollectGarbage}, effects...)
	}
	deletion := func(s *story) func() { return func() { s.gone(history.KindAlloc, "a") } }
	check(t, collectionSafe,
		broken("a running allocation", "had not ended", withOne(func(s *story) { collect(s, deletion(s)) })),
		holds("an ended one, when asked", withOne(func(s *story) { s.end("a", complete); collect(s, deletion(s)) }, batch)),
		broken("an ended one, unasked", "the threshold is at least 1h", withOne(func(s *story) { s.end("a", complete); deletion(s)() }, batch)),
		holds("an old one", withOne(func(s *story) { s.end("a", complete); s.after(2 * time.Hour); deletion(s)() }, batch)),
		broken("a stopped job stays", "a forced collection left it", func(s *story) { s.register(jobStopped); collect(s.after(time.Minute)) }),
	)
}

func TestHostsCleanedUp(t *testing.T) {
	leaves := func(remains history.Remains, before ...func(*story)) func(*story) {
		return withOne(func(s *story) {
			s.configure(history.Settings{Host: "c1", GCMaxAllocs: 50, GCDiskThreshold: fullDisk})
			s.end("a", complete)
			for _, step := range before {
				step(s)
			}
			remains.AllocID = "a"
			s.add(history.Record{Remains: &remains})
		}, batch)
	}
	deleted := func(s *story) { s.gone(history.KindAlloc, "a") }
	check(t, hostsCleanedUp,
		holds("its folder", leaves(history.Remains{Folder: true})),
		broken("its executor", "its executor still runs", leaves(history.Remains{Folder: true, Executor: true})),
		broken("nothing", "is gone with its logs", leaves(history.Remains{})),
		holds("nothing, after stop_on_client_after", withOne(func(s *story) {
			s.configure(history.Settings{Host: "c1", GCMaxAllocs: 50, GCDiskThreshold: fullDisk})
			s.end("a", complete)
			s.add(history.Record{Remains: &history.Remains{AllocID: "a"}})
		}, batch, onDisconnect(api.DisconnectStrategy{StopOnClientAfter: new(time.Second)}))),
		holds("nothing, of one that never started", withOne(func(s *story) {
			s.configure(history.Settings{Host: "c1", GCMaxAllocs: 50, GCDiskThreshold: fullDisk})
			s.place("b", "c1", instance(1))
			s.set("b", func(a *history.Alloc) {
				a.ClientStatus, a.TaskStates = api.AllocClientStatusComplete, map[string]history.TaskState{"t": {State: history.TaskDead}}
			})
			s.add(history.Record{Remains: &history.Remains{AllocID: "b"}})
		}, batch)),
		holds("its executor, while it is pending again", leaves(history.Remains{Folder: true, Executor: true}, func(s *story) {
			s.set("a", func(a *history.Alloc) { a.ClientStatus = api.AllocClientStatusPending })
		})),
		holds("nothing, when asked", leaves(history.Remains{}, func(s *story) { s.command(history.Command{Kind: history.CollectOnClient}) })),
		holds("nothing, over the limit", leaves(history.Remains{}, func(s *story) { s.configure(history.Settings{Host: "c1", GCMaxAllocs: 1, GCDiskThreshold: fullDisk}) })),
		holds("nothing, once deleted", leaves(history.Remains{}, deleted)),
		broken("its folder, once deleted", "keeps its folder", leaves(history.Remains{Folder: true}, deleted)),
	)
}
