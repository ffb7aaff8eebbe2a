package rehearse

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/runner"
)

const family = "Rehearse/"

type fault struct {
	name, story string
	needs       runner.Needs
	steps       func(*stage)
}

var faults = []fault{
	{"partition", "a client is cut off from the servers, and comes back", runner.Needs{Partitions: true}, (*stage).partition},
	{"drain", "a client is drained", runner.Needs{}, (*stage).drain},
	{"reboot", "a client's host goes down with its tasks, and comes back", runner.Needs{Restarts: true}, (*stage).reboot},
	// On short heartbeats, the wait for an election or a restart would cost nodes that it does not cost in earnest.
	{"leader", "the leader is killed, and comes back", runner.Needs{Servers: 3, Restarts: true, PatientServers: true}, (*stage).loseLeader},
	{"upgrade", "the servers are upgraded one at a time, and then the clients",
		runner.Needs{Servers: 3, OldServers: true, OldClients: true, Restarts: true, PatientServers: true}, (*stage).upgrade},
}

// Names lists the cases that a rehearsal can have.
func Names() (names []string) {
	for _, f := range faults {
		names = append(names, family+f.name)
	}
	return names
}

func (r *rehearsal) cases() (cases []runner.Case) {
	refused := slices.ContainsFunc(r.jobs, func(j *job) bool { return j.refusal != nil })
	for _, f := range faults {
		// Only through an upgrade can a job get onto a release that refuses it.
		if f.needs.OldServers && !r.upgrades() || !f.needs.OldServers && refused {
			continue
		}
		cases = append(cases, runner.Case{
			Name: family + f.name, Rule: "Nomad keeps its invariants for these jobs when " + f.story + ".",
			Needs: r.layout.fit(f.needs), Command: r.Command,
			Run: func(t *runner.Trial) {
				s := &stage{t, r}
				s.deploy()
				s.phase(f.name, func() { f.steps(s) })
			},
		})
	}
	return cases
}

// stage is one fault's cluster. A step that fails ends the case with no verdict.
type stage struct {
	*runner.Trial
	*rehearsal
}

func (s *stage) must(err error) {
	if err != nil {
		s.Fatal(err)
	}
}

// do takes a step, and lets the cluster settle.
func (s *stage) do(action func() error, format string, args ...any) {
	s.Step(format, args...)
	s.must(action())
	s.must(s.Audit())
	s.must(s.Settle())
}

// phase marks the start of something that Measure is to report on.
func (s *stage) phase(name string, steps func()) {
	s.Step("%s%s", phaseMark, name)
	// A task that the first step kills has to have been seen alive in the phase.
	s.Cluster.Recorder.Look()
	steps()
}

func (s *stage) submitAll() error {
	for _, j := range s.jobs {
		if _, err := register(s.Cluster.API(), j.local); err != nil {
			return fmt.Errorf("submitting %s: %s", j.file, strings.Join(s.complaints(err.Error()), "; "))
		}
	}
	return nil
}

func (s *stage) deploy() {
	s.do(s.submitAll, "submit the jobs")
	var complaint string
	met, err := s.Await("the jobs to run", runner.Timeouts.SetUp, func() bool {
		complaint = history.Ask(s.Journal, func(l *history.Log) string { return shortfall(l, s.Journal.Now()) })
		return complaint == ""
	})
	if s.must(err); !met {
		s.Fatal(errors.New(complaint))
	}
	s.must(s.Settle())
}

// shortfall describes the first group that does not have all its instances.
func shortfall(l *history.Log, now history.Time) string {
	for _, g := range groupsOf(l) {
		want := max(g.count, 0)
		if g.everywhere {
			want = min(want, 1)
		}
		if alive := g.aliveAt(now); alive < want {
			why := ""
			for _, eval := range l.WorkOf(g.job).Evals {
				if metrics := eval.Last().FailedTGAllocs[g.name]; metrics != nil {
					reasons := slices.Concat(slices.Sorted(maps.Keys(metrics.ConstraintFiltered)), slices.Sorted(maps.Keys(metrics.DimensionExhausted)))
					why = "; placement fails on: " + strings.Join(reasons, ", ")
				}
			}
			return fmt.Sprintf("before any fault, %s/%s has only %d of its %d instances%s", g.job.ID, g.name, alive, want, why)
		}
	}
	return ""
}

// strike puts clients through a fault one after another, the busiest first, until every group has had it.
func (s *stage) strike(fault func(*cluster.Agent)) {
	struck := map[groupKey]bool{}
	for {
		host, groups := "", []groupKey(nil)
		s.Journal.View(func(l *history.Log) { host, groups = nextVictim(l, s.Journal.Now(), struck) })
		if host == "" {
			return
		}
		for _, group := range groups {
			struck[group] = true
		}
		fault(s.Cluster.Agent(host))
	}
}

// nextVictim returns the host that runs the most groups yet to be struck, and then the most instances of them.
func nextVictim(l *history.Log, now history.Time, struck map[groupKey]bool) (victim string, groups []groupKey) {
	most := 0
	all := groupsOf(l)
	for _, host := range l.Hosts {
		var here []groupKey
		instances := 0
		for _, g := range all {
			if n := g.copiesOn(host.Name, now); n > 0 && !struck[g.groupKey] {
				here, instances = append(here, g.groupKey), instances+n
			}
		}
		if len(here) > len(groups) || len(here) == len(groups) && instances > most {
			victim, groups, most = host.Name, here, instances
		}
	}
	return victim, groups
}

func (s *stage) partition() {
	s.strike(func(client *cluster.Agent) {
		var cut *cluster.Cut
		s.do(func() (err error) {
			cut, err = client.Partition(s.Context(), cluster.CutSpec{})
			return err
		}, "cut %s off", client.Name)
		s.do(func() error { return cut.Heal(s.Context()) }, "heal %s", client.Name)
	})
}

func (s *stage) drain() {
	nodes := s.Cluster.API().Nodes()
	s.strike(func(client *cluster.Agent) {
		update := func(spec *api.DrainSpec) func() error {
			return func() error {
				_, err := nodes.UpdateDrain(client.NodeID, spec, spec == nil, nil)
				return err
			}
		}
		s.do(update(&api.DrainSpec{Deadline: time.Hour}), "drain %s", client.Name)
		// Batch work, a long timer or an instance with nowhere to go holds a drain up until its deadline.
		if history.Ask(s.Journal, func(l *history.Log) bool { return l.Nodes.Get(client.NodeID).Last().DrainStrategy != nil }) {
			s.do(update(&api.DrainSpec{Deadline: -time.Second}), "force the drain of %s, which is held up", client.Name)
		}
		s.do(update(nil), "mark %s eligible", client.Name)
	})
}

func (s *stage) reboot() {
	s.strike(func(client *cluster.Agent) {
		s.do(func() error { return client.PowerOff(s.Context()) }, "power %s off", client.Name)
		s.do(func() error { return client.Start(s.Context(), client.Binary()) }, "start %s", client.Name)
	})
}

func (s *stage) loseLeader() {
	leader, err := s.Cluster.AwaitLeader(s.Context())
	s.must(err)
	s.do(func() error { return leader.Kill(s.Context()) }, "kill the leader, %s", leader.Name)
	s.do(func() error { return leader.Start(s.Context(), leader.Binary()) }, "start %s", leader.Name)
}

func (s *stage) upgrade() {
	for _, agent := range s.Cluster.Agents() {
		s.do(func() error { return agent.Upgrade(s.Context(), s.Nomad) }, "upgrade %s", agent.Name)
	}
	for _, j := range s.jobs {
		if j.refusal != nil {
			s.Fatal(fmt.Errorf("%s cannot be submitted after the upgrade: %w", j.file, j.refusal))
		}
	}
	s.phase("resubmit", func() { s.do(s.submitAll, "submit the same files again") })
}
