package repro

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const (
	defaultPatience = 30 * time.Second
	// launchInterval is the finest step of a cron line. The history does not show an upcoming periodic launch.
	launchInterval = time.Minute
)

// await waits until probe is met. On a time-out, the error says what probe saw last.
func (p *interpreter) await(probe func() (met bool, seen string)) error {
	patience := cmp.Or(p.Patience, defaultPatience)
	if history.Ask(p.Journal, hasPeriodicJob) {
		patience += launchInterval
	}
	seen := ""
	met, err := p.Await("the step", patience, func() (met bool) {
		met, seen = probe()
		return met
	})
	if err == nil && !met {
		return fmt.Errorf("timed out, the cluster having been silent for %s: %s", patience, seen)
	}
	return err
}

func hasPeriodicJob(l *history.Log) bool {
	return slices.ContainsFunc(l.Jobs.All, func(s *history.Series[history.Job]) bool {
		job := s.At(history.Forever)
		return job != nil && !job.Stop && job.Spec.IsPeriodic()
	})
}

// workOf returns the state of a job and its child jobs, and whether the job ever existed. As with the CLI, a name means
// the job in the default namespace; if there never was one, it means those in any.
func workOf(journal *history.Journal, name string) (work jobState, known bool) {
	journal.View(func(l *history.Log) {
		inDefault := l.Jobs.Get(history.JobKey{Namespace: api.DefaultNamespace, ID: name}) != nil
		for _, series := range l.Jobs.All {
			job := series.Last()
			if job.ID != name && history.Value(job.Spec.ParentID) != name || inDefault && job.Namespace != api.DefaultNamespace {
				continue
			}
			all := l.WorkOf(job.JobKey)
			work.allocs = append(work.allocs, present(all.Allocs)...)
			work.evals = append(work.evals, present(all.Evals)...)
			work.deployments = append(work.deployments, present(all.Deployments)...)
			known = true
		}
	})
	return work, known
}

// jobState is what the servers have of a job now.
type jobState struct {
	allocs      []*history.Alloc
	evals       []*history.Eval
	deployments []*history.Deployment
}

func present[T any](all []*history.Series[T]) (values []*T) {
	for _, series := range all {
		if value := series.At(history.Forever); value != nil {
			values = append(values, value)
		}
	}
	return values
}

func (s jobState) byStatus() map[string]int {
	counts := map[string]int{}
	for _, a := range s.allocs {
		counts[a.ClientStatus]++
	}
	return counts
}

func (s jobState) String() string {
	var parts []string
	counts := s.byStatus()
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[status], " ", status))
	}
	return fmt.Sprintf("the job's allocations: %s; deployments: %d", cmp.Or(strings.Join(parts, ", "), "none"), len(s.deployments))
}

func (p *interpreter) awaitJob(job Word, met func(jobState) bool) error {
	name, err := p.expand(job)
	if err != nil {
		return err
	}
	return p.await(func() (bool, string) {
		state, known := workOf(p.Journal, name)
		if !known {
			return false, fmt.Sprintf("no job named %q was ever registered", name)
		}
		return met(state), state.String()
	})
}

func (a AwaitNode) run(p *interpreter) error {
	agent, err := p.agent(a.Host)
	if err != nil {
		return err
	}
	return p.await(func() (bool, string) {
		status := history.Value(agent.Node()).Status
		return status == a.Status, agent.Name + " is " + cmp.Or(status, "not registered")
	})
}

func (a AwaitAllocs) run(p *interpreter) error {
	return p.awaitJob(a.Job, func(s jobState) bool { return s.byStatus()[a.Status] == a.Count })
}

func (a Pick) run(p *interpreter) (err error) {
	value := ""
	switch a.Kind {
	case Leader, Follower:
		server, err := p.Cluster.AwaitLeader(p.Context())
		if err == nil && a.Kind == Follower {
			server, err = p.Cluster.Follower(server)
		}
		if err != nil {
			return err
		}
		value = server.Name
	case Volume:
		value, err = p.volume(a.Of)
	case Alloc, Node, Deployment:
		err = p.awaitJob(a.Of, func(s jobState) bool {
			value = s.pick(a.Kind)
			return value != ""
		})
	}
	if err == nil {
		p.values[a.Name] = value
		p.Note("$%s is %s", a.Name, value)
	}
	return err
}

// Picked returns what a pick of an allocation, a node or a deployment would give now, or nothing if it would wait.
func Picked(journal *history.Journal, kind Kind, job string) string {
	state, _ := workOf(journal, job)
	return state.pick(kind)
}

// pick returns nothing while there is nothing to pick.
func (s jobState) pick(kind Kind) string {
	if kind == Deployment {
		// An evaluation that is about to run may make a later one.
		imminent := func(e *history.Eval) bool { return e.Status == api.EvalStatusPending && e.Delay() == 0 }
		if len(s.deployments) == 0 || slices.ContainsFunc(s.evals, imminent) {
			return ""
		}
		return s.deployments[len(s.deployments)-1].ID
	}
	live := slices.DeleteFunc(slices.Clone(s.allocs), func(a *history.Alloc) bool { return !a.Live() })
	if len(live) == 0 {
		return ""
	}
	// The allocations of one plan have the same CreateTime, so break ties by name to make runs repeatable.
	oldest := slices.MinFunc(live, func(a, b *history.Alloc) int {
		return cmp.Or(cmp.Compare(a.CreateTime, b.CreateTime), cmp.Compare(a.Name, b.Name), cmp.Compare(a.NodeName, b.NodeName))
	})
	if kind == Node {
		return oldest.NodeID
	}
	return oldest.ID
}

// volume returns the ID of the oldest dynamic host volume with a name.
func (p *interpreter) volume(word Word) (string, error) {
	name, err := p.expand(word)
	if err != nil {
		return "", err
	}
	server, err := p.server()
	if err != nil {
		return "", err
	}
	everywhere := &api.QueryOptions{Namespace: api.AllNamespacesNamespace}
	volumes, _, err := server.API.HostVolumes().List(&api.HostVolumeListRequest{}, everywhere.WithContext(p.Context()))
	if err != nil {
		return "", fmt.Errorf("listing dynamic host volumes: %w", err)
	}
	if volumes = slices.DeleteFunc(volumes, func(v *api.HostVolumeStub) bool { return v.Name != name }); len(volumes) == 0 {
		return "", fmt.Errorf("there is no dynamic host volume named %q", name)
	}
	return slices.MinFunc(volumes, func(a, b *api.HostVolumeStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) }).ID, nil
}
