package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// snapshot returns the step that restores the nodes, jobs and allocations as they are now.
func (s *story) snapshot() (restore func()) {
	var records []history.Record
	for _, node := range s.Nodes.All {
		records = append(records, history.Record{Node: node.Last()})
	}
	for _, job := range s.Jobs.All {
		records = append(records, history.Record{Job: job.Last()})
	}
	for _, alloc := range s.Allocs.All {
		records = append(records, history.Record{Alloc: alloc.Last()})
	}
	return func() {
		s.add(history.Record{Replaced: &history.Replaced{}})
		for _, r := range records {
			s.also().add(r)
		}
	}
}

func (s *story) wipe(host string) {
	s.Hosts = append(s.Hosts, history.Host{Name: host})
	s.agent(host, history.AgentStarted, "1.11.3")
	s.add(history.Record{Fault: &history.Fault{ID: 100, Host: host, Effects: history.Effects{DataGone: true}}})
	s.agent(host, history.AgentStarted, "1.11.3")
	s.add(history.Record{Fault: &history.Fault{ID: 100, Over: true}})
}

func afterRestore(between, after func(*story)) func(*story) {
	return func(s *story) {
		s.register()
		s.run("a", "c1")
		restore := s.snapshot()
		between(s)
		s.settle()
		restore()
		after(s)
		s.settle()
	}
}

func TestAfterARestore(t *testing.T) {
	nothing := func(*story) {}
	ends := func(s *story) {
		s.register(func(job *api.Job, _ *api.TaskGroup) { job.Stop = new(true) })
		s.set("a", stopped, func(a *history.Alloc) { a.ClientStatus, a.ModifyIndex = api.AllocClientStatusComplete, 9 })
		s.also().exit("a")
	}
	check(t, processesMatch,
		holds("nothing had changed", afterRestore(nothing, nothing)),
		broken("an allocation that was not taken back is still judged", "process is gone", afterRestore(nothing, func(s *story) { s.exit("a") })),
		broken("also if the servers were wiped in between", "process is gone", func(s *story) {
			s.register()
			s.run("a", "c1")
			restore := s.snapshot()
			s.settle()
			s.add(history.Record{Replaced: &history.Replaced{}})
			s.after(time.Millisecond).add(history.Record{Mark: &history.Mark{Kind: history.Step}})
			restore()
			s.exit("a")
			s.settle()
		}).skipping("never settled before"),
		undecided("one that was is not", "taken back", afterRestore(ends, nothing)),
		undecided("nor is a task that the servers have forgotten", "lost with their state", afterRestore(func(s *story) {
			s.about("later").register()
			s.run("b", "c2")
		}, nothing)),
	)
	check(t, placementHasCause,
		undecided("what the snapshot holds was not placed then", "no known past", afterRestore(ends, nothing)),
		row{"a later placement is judged against it", "was created though", "no known past", afterRestore(nothing, func(s *story) { s.run("b", "c2") })},
	)
}

func TestAViolationBeforeARestoreStands(t *testing.T) {
	findings := Judge(told(afterRestore(func(s *story) { s.run("b", "c2") }, func(*story) {})))
	must.Eq(t, "placement-has-cause", findings.Violations[0].Check)
	must.SliceNotContains(t, findings.Violations[0].Signs, "state-replaced")
}

func TestAfterAClientIsWiped(t *testing.T) {
	wiped := func(then func(*story)) func(*story) {
		return func(s *story) {
			s.wipe("c1")
			s.node("c1", down)
			then(s)
			s.after(2 * time.Minute).settle()
		}
	}
	check(t, settles,
		holds("it is back as another node", wiped(func(s *story) { s.node("new", func(n *history.Node) { n.Name = "c1" }) })),
		holds("a restore does not bring the old node back", wiped(func(s *story) {
			s.node("new", func(n *history.Node) { n.Name = "c1" })
			s.settle()
			s.snapshot()()
		})),
		broken("it never registers", "c1 to register", wiped(func(*story) {})),
	)
}

func (r row) skipping(reason string) row {
	r.unchecked = reason
	return r
}
