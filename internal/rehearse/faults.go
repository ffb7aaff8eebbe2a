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
	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

const family = "Rehearse/"

// These cases have no cluster of their own. They judge what Nomad makes of the files, and what the upgrade changes.
const filesCase, changesCase = family + "files", family + "changes"

// exercise is one case of a rehearsal.
type exercise struct {
	name, story string
	needs       runner.Needs
	steps       func(*exerciser)
}

// exercises has one for each fault of the table, on clients, and three more.
func exercises() (all []exercise) {
	for _, verb := range fault.All() {
		e := exercise{name: verb.Name, story: verb.Story, steps: func(s *exerciser) {
			s.forEachVictim(func(client *cluster.Agent) { s.inject(verb, client) })
		}}
		for v := verb; v != nil; v = v.After {
			*v.Need.In(&e.needs) = true
		}
		all = append(all, e)
	}
	// Use long heartbeats. With short ones, an election or a restart would mark nodes down, unlike in production.
	servers := runner.Needs{Servers: 3, Restarts: true, PatientServers: true}
	old := servers
	old.OldServers, old.OldClients = true, true
	return append(all,
		exercise{"drain", "a client is drained", runner.Needs{}, (*exerciser).drain},
		exercise{"leader", "the leader is killed, and comes back", servers, (*exerciser).loseLeader},
		exercise{"upgrade", "the servers are upgraded one at a time, and then the clients", old, (*exerciser).upgrade},
	)
}

// Names lists the cases that a rehearsal can have.
func Names() (names []string) {
	for _, f := range exercises() {
		names = append(names, family+f.name)
	}
	return append(names, filesCase, changesCase)
}

func (r *rehearsal) cases() (cases []runner.Case) {
	refused := r.refused()
	for _, f := range exercises() {
		// A job that the release refuses can get onto it only through an upgrade.
		if f.needs.OldServers && !r.upgrades() || !f.needs.OldServers && refused {
			continue
		}
		cases = append(cases, runner.Case{
			Name: family + f.name, Rule: "Nomad keeps its invariants for these jobs when " + f.story + ".",
			Needs: r.layout.fit(f.needs), Command: r.Command,
			Run: func(t *step.Runner) {
				s := &exerciser{t, r}
				s.deploy()
				s.phase(f.name, func() { f.steps(s) })
			},
		})
	}
	return cases
}

// exerciser takes the steps of one case. A step that fails ends the case with no verdict.
type exerciser struct {
	*step.Runner
	*rehearsal
}

// do takes a step, and lets the cluster settle.
func (s *exerciser) do(next step.Step) {
	s.Must(s.Do(next))
	s.Must(s.Settle())
}

// inject puts an agent through a fault and its undoing. The cluster settles between the two, also where a scenario's step
// does both.
func (s *exerciser) inject(verb *fault.Verb, agent *cluster.Agent) {
	undo := verb.Undo
	if verb.After != nil {
		s.Must(s.Do(s.Fault(verb.After, agent, fault.Options{})))
		undo = verb.After.Undo
	}
	lasting := *verb
	lasting.UndoAtOnce = false
	if s.do(s.Fault(&lasting, agent, fault.Options{})); undo != nil {
		s.do(s.Fault(undo, agent, fault.Options{}))
	}
}

// phase marks the start of something that Measure is to report on.
func (s *exerciser) phase(name string, steps func()) {
	s.Note("%s%s", phaseMark, name)
	// A task that the first step kills has to have been seen alive in the phase.
	s.Cluster.Recorder.Look()
	steps()
}

func (s *exerciser) submitAll() error {
	for _, j := range s.jobs {
		if _, err := register(s.Cluster.API(), j.local); err != nil {
			return fmt.Errorf("submitting %s: %s", j.file, strings.Join(s.complaints(err.Error()), "; "))
		}
	}
	return nil
}

func (s *exerciser) deploy() {
	for _, volume := range s.csiVolumes() {
		s.Must(s.Do(step.Step{Text: "create the CSI volume " + volume.ID, Act: func() error {
			_, _, err := s.Cluster.API().CSIVolumes().Create(volume, nil)
			return err
		}}))
	}
	s.do(step.Step{Text: "submit the jobs", Act: s.submitAll})
	var problem string
	met, err := s.Await("the jobs to run", step.Timeouts.SetUp, func() bool {
		problem = history.Ask(s.Journal, func(l *history.Log) string { return shortfall(l, s.Journal.Now()) })
		return problem == ""
	})
	if s.Must(err); !met {
		s.Must(errors.New(problem))
	}
	s.Must(s.Settle())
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

// forEachVictim puts clients through a fault one after another, the busiest first, until every group has had it.
func (s *exerciser) forEachVictim(inject func(*cluster.Agent)) {
	covered := map[groupKey]bool{}
	for {
		host, groups := "", []groupKey(nil)
		s.Journal.View(func(l *history.Log) { host, groups = nextVictim(l, s.Journal.Now(), covered) })
		if host == "" {
			return
		}
		for _, group := range groups {
			covered[group] = true
		}
		inject(s.Cluster.Agent(host))
	}
}

// nextVictim returns the host that runs the most groups not yet covered. Ties go to the one with most instances.
func nextVictim(l *history.Log, now history.Time, covered map[groupKey]bool) (victim string, groups []groupKey) {
	most := 0
	all := groupsOf(l)
	for _, host := range l.Hosts {
		var here []groupKey
		instances := 0
		for _, g := range all {
			if n := g.copiesOn(host.Name, now); n > 0 && !covered[g.groupKey] {
				here, instances = append(here, g.groupKey), instances+n
			}
		}
		if len(here) > len(groups) || len(here) == len(groups) && instances > most {
			victim, groups, most = host.Name, here, instances
		}
	}
	return victim, groups
}

func (s *exerciser) drain() {
	s.forEachVictim(func(client *cluster.Agent) {
		update := func(text string, spec *api.DrainSpec) {
			s.do(step.Step{Text: fmt.Sprintf(text, client.Name), Act: func() error {
				_, err := s.Cluster.API().Nodes().UpdateDrain(client.Node().ID, spec, spec == nil, nil)
				return err
			}})
		}
		update("drain %s", &api.DrainSpec{Deadline: time.Hour})
		// Batch work, a long timer or an instance with nowhere to go holds a drain up until its deadline.
		if client.Node().DrainStrategy != nil {
			update("force the drain of %s, which is held up", &api.DrainSpec{Deadline: -time.Second})
		}
		update("mark %s eligible", nil)
	})
}

func (s *exerciser) loseLeader() {
	leader, err := s.Cluster.AwaitLeader(s.Context())
	s.Must(err)
	s.inject(fault.Kill, leader)
}

func (s *exerciser) upgrade() {
	for _, agent := range s.Cluster.Agents() {
		s.do(s.Fault(fault.Upgrade, agent, fault.Options{Binary: s.Nomad}))
	}
	for _, j := range s.jobs {
		if j.refusal != nil {
			s.Must(fmt.Errorf("%s cannot be submitted after the upgrade: %w", j.file, j.refusal))
		}
	}
	s.phase("resubmit", func() { s.do(step.Step{Text: "submit the same files again", Act: s.submitAll}) })
}
