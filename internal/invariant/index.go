package invariant

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

type (
	allocSeries      = history.Series[history.Alloc]
	evalSeries       = history.Series[history.Eval]
	deploymentSeries = history.Series[history.Deployment]
	jobSeries        = history.Series[history.Job]
	nodeSeries       = history.Series[history.Node]
)

// staleness is the oldest that a scheduler's view of the cluster is taken to be.
const staleness = 5 * time.Second

// index answers the questions that several invariants ask.
type index struct {
	*history.Log

	// An allocation is open while it is wanted or has not ended; an evaluation
	// while it is pending or blocked; a deployment until the next begins.
	groupAllocs spansBy[groupKey, *allocSeries]
	nodeAllocs  spansBy[string, *allocSeries]
	openEvals   spansBy[history.JobKey, *evalSeries]
	deployments spansBy[history.JobKey, *deploymentSeries]
	allocs      spans[*allocSeries]
	evals       spans[*evalSeries]
	jobs        spans[*jobSeries] // of the types that run until they are stopped
	nodes       spans[*nodeSeries]
	drains      spans[*nodeSeries]
	ready       spansBy[string, history.Time] // since when each node has been
	processes   spans[*history.Life]
	services    spans[*history.Series[history.Service]]
	faults      spans[*history.Outage]
	versions    spans[release.Version] // that servers ran

	// An allocation that is not a service's is the latest with its name, or on its node, until the next.
	latestNamed spansBy[groupKey, *allocSeries]
	latestOn    spansBy[groupOnNode, *allocSeries]

	migrated  map[*allocSeries]history.Time // when each was first marked
	attached  map[string][]*allocSeries     // to each deployment
	userStops map[userStop]bool
	inPlace   map[[2]*api.TaskGroup]bool
}

type groupKey struct {
	job   history.JobKey
	group string
}

func groupOf(a *history.Alloc) groupKey { return groupKey{a.Job(), a.TaskGroup} }

type groupOnNode struct {
	groupKey
	node string
}

type userStop struct {
	job history.JobKey
	at  history.Time
}

func newIndex(log *history.Log) *index {
	ix := &index{
		Log:         log,
		groupAllocs: spansBy[groupKey, *allocSeries]{},
		nodeAllocs:  spansBy[string, *allocSeries]{},
		openEvals:   spansBy[history.JobKey, *evalSeries]{},
		deployments: spansBy[history.JobKey, *deploymentSeries]{},
		ready:       spansBy[string, history.Time]{},
		latestNamed: spansBy[groupKey, *allocSeries]{},
		latestOn:    spansBy[groupOnNode, *allocSeries]{},
		migrated:    map[*allocSeries]history.Time{},
		attached:    map[string][]*allocSeries{},
		userStops:   map[userStop]bool{},
		inPlace:     map[[2]*api.TaskGroup]bool{},
	}
	for _, s := range log.Allocs.All {
		ix.addAlloc(s)
	}
	ix.addSuccessions()
	for _, s := range log.Nodes.All {
		ix.nodes.add(s.Born(), until(s, func(*history.Node) bool { return true }), s)
		for from, to := range stretches(s, isDraining) {
			ix.drains.add(from, to, s)
		}
		for from, to := range stretches(s, (*history.Node).Ready) {
			ix.ready.add(s.First().ID, from, to, from)
		}
	}
	for _, s := range log.Evals.All {
		end := until(s, func(e *history.Eval) bool { return isPending(e) || isBlocked(e) })
		ix.openEvals.add(s.First().Job(), s.Born(), end, s)
		ix.evals.add(s.Born(), end, s)
		if s.First().TriggeredBy == "alloc-stop" {
			ix.userStops[userStop{s.First().Job(), s.Born()}] = true
		}
	}
	for _, s := range log.Jobs.All {
		ix.jobs.add(s.Born(), until(s, func(job *history.Job) bool {
			return !job.Stop && (job.Type() == api.JobTypeService || job.Type() == api.JobTypeSystem)
		}), s)
		end := history.Forever
		for _, d := range slices.Backward(log.WorkOf(s.First().JobKey).Deployments) {
			ix.deployments.add(s.First().JobKey, d.Born(), end, d)
			end = d.Born() - 1
		}
	}
	for _, p := range log.Processes {
		ix.processes.add(p.Since, p.LastSeen, p)
	}
	for _, s := range log.Services.All {
		ix.services.add(s.Born(), until(s, func(*history.Service) bool { return true }), s)
	}
	for _, fault := range log.Faults {
		ix.faults.add(fault.From, fault.To, fault)
	}
	restarted := map[string]history.Time{}
	for _, event := range slices.Backward(log.Agents) {
		if agent := event.Value; agent.Kind == history.AgentStarted && log.IsServer(agent.Host) {
			end, ok := restarted[agent.Host]
			if !ok {
				end = history.Forever
			}
			ix.versions.add(event.At, end, release.Version(agent.Detail))
			restarted[agent.Host] = event.At
		}
	}
	return ix
}

func (ix *index) addAlloc(s *allocSeries) {
	first := s.First()
	end := until(s, func(a *history.Alloc) bool { return a.Wanted() || !a.Ended() })
	active := until(s, func(a *history.Alloc) bool { return !a.Ended() })
	ix.groupAllocs.add(groupOf(first), s.Born(), end, s)
	ix.nodeAllocs.add(first.NodeID, s.Born(), active, s)
	ix.allocs.add(s.Born(), active, s)
	if t, marked := s.When(isMigrating); marked {
		ix.migrated[s] = t
	}
	deployment := ""
	for _, state := range s.States {
		if a := state.Value; a != nil && a.DeploymentID != "" && a.DeploymentID != deployment {
			deployment = a.DeploymentID
			ix.attached[deployment] = append(ix.attached[deployment], s)
		}
	}
}

func (ix *index) addSuccessions() {
	type groupAndName struct {
		groupKey
		name string
	}
	nextNamed, nextOn := map[groupAndName]history.Time{}, map[groupOnNode]history.Time{}
	for _, s := range slices.Backward(ix.Allocs.All) {
		a := s.First()
		if v, ok := ix.versionOf(a); ok && v.kind() == api.JobTypeService {
			continue
		}
		named, on := groupAndName{groupOf(a), a.Name}, groupOnNode{groupOf(a), a.NodeID}
		ix.latestNamed.add(groupOf(a), s.Born(), cmp.Or(nextNamed[named], history.Forever)-1, s)
		ix.latestOn.add(on, s.Born(), cmp.Or(nextOn[on], history.Forever)-1, s)
		nextNamed[named], nextOn[on] = s.Born(), s.Born()
	}
}

func isPending(e *history.Eval) bool { return e.Status == api.EvalStatusPending }
func isBlocked(e *history.Eval) bool { return e.Status == api.EvalStatusBlocked }

// version is a group as one version of its job has it.
type version struct {
	job   *api.Job
	group *api.TaskGroup
}

func (v version) kind() string { return history.Value(v.job.Type) }
func (v version) count() int   { return history.Value(v.group.Count) }

// perNode says whether the job is a system or a sysbatch job.
func (v version) perNode() bool {
	return v.kind() == api.JobTypeSystem || v.kind() == api.JobTypeSysbatch
}

func (ix *index) versionOf(a *history.Alloc) (version, bool) {
	v := version{ix.SpecOf(a), ix.GroupOf(a)}
	return v, v.group != nil
}

func sameVersion(a, b *history.Alloc) bool {
	return a.Version != nil && b.Version != nil && *a.Version == *b.Version
}

// decidedFrom returns the earliest moment whose state a plan that was applied
// at t can have been made from. What changed since then may have been missed
// through no fault of the scheduler's.
func (ix *index) decidedFrom(job history.JobKey, t history.Time) history.Time {
	from := t - staleness
	for _, eval := range ix.openEvals[job].during(t-1, t-1) {
		if due := eval.Born() + eval.First().Delay(); due < t+time.Second {
			return max(from, eval.Born())
		}
	}
	return from
}

// jobVersions returns the group in each state that its job was in from from to
// to. Where the job was stopped or gone, or lacked the group, the group is nil.
func (ix *index) jobVersions(key groupKey, from, to history.Time) []version {
	var versions []version
	for _, state := range ix.Jobs.Get(key.job).Between(from, to) {
		var v version
		if job := state.Value; job != nil && !job.Stop {
			v = version{job.Spec, job.Spec.LookupTaskGroup(key.group)}
		}
		versions = append(versions, v)
	}
	return versions
}

// purged says whether an allocation's job had been purged by t. The servers
// may then have dropped the allocation with no event.
func (ix *index) purged(a *history.Alloc, t history.Time) bool {
	job := ix.Jobs.Get(a.Job()).At(t)
	return job == nil || a.Version != nil && a.Version.CreateIndex != job.CreateIndex
}

// deploymentOf returns the deployment of a job's current version at t, or nil.
func (ix *index) deploymentOf(job *history.Job, t history.Time) *history.Deployment {
	for _, s := range ix.deployments[job.JobKey].during(t, t) {
		if d := s.At(t); d != nil && d.Version() == job.JobVersion {
			return d
		}
	}
	return nil
}

// hasEval says whether a job has an open evaluation at t that matches.
func (ix *index) hasEval(job history.JobKey, t history.Time, match func(*history.Eval) bool) bool {
	return slices.ContainsFunc(ix.openEvals[job].during(t, t), func(s *evalSeries) bool { return s.Ever(t, t, match) })
}

// willLookAgain says whether an evaluation is pending that may place something.
// The one that ends a disconnect window is there all along, and excuses nothing.
func (ix *index) willLookAgain(job history.JobKey, t history.Time) bool {
	return ix.hasEval(job, t, func(e *history.Eval) bool { return isPending(e) && e.TriggeredBy != "max-disconnect-timeout" })
}

// byUser says whether a mark for migration, made at t, came from "alloc stop" and not from a drain.
func (ix *index) byUser(a *history.Alloc, t history.Time) bool {
	return ix.userStops[userStop{a.Job(), t}]
}

// drained says whether a drain had marked the allocation for migration by t.
func (ix *index) drained(s *allocSeries, t history.Time) bool {
	marked, ok := ix.migrated[s]
	return ok && marked <= t && !ix.byUser(s.First(), marked)
}

func isMigrating(a *history.Alloc) bool { return a.DesiredTransition.Migrate }

// connected says whether a node was ready, with no fault in its way, from from to to.
// The loss of a minority of the servers is in nobody's way for long.
func (ix *index) connected(nodeID string, from, to history.Time) bool {
	node := ix.Nodes.Get(nodeID)
	if !node.Always(from, to, (*history.Node).Ready) || !ix.hasQuorum(from, to) {
		return false
	}
	name := node.First().Name
	return !slices.ContainsFunc(ix.faults.during(from, to), func(o *history.Outage) bool {
		// A client can stay attached to a server that is cut off or paused.
		return o.Host == name || ix.Affects(o, name) && o.Kind != history.Kill && o.Kind != history.Stop
	})
}

// hasQuorum says whether most servers were free of faults from from to to.
func (ix *index) hasQuorum(from, to history.Time) bool {
	faulty := map[string]bool{}
	for _, fault := range ix.faults.during(from, to) {
		if ix.IsServer(fault.Host) {
			faulty[fault.Host] = true
		}
	}
	return len(faulty) == 0 || 2*len(faulty) < count(ix.Hosts, func(h history.Host) bool { return h.Server })
}

// scheduling says whether evaluations can be processed at t.
func (ix *index) scheduling(t history.Time) bool {
	return ix.hasQuorum(t, t) && !history.Value(ix.Scheduler.At(t)).PauseEvalBroker
}

// promises says whether every server at t ran a release that has a feature.
func (ix *index) promises(feature release.Feature, t history.Time) bool {
	running := ix.versions.during(t, t)
	if len(running) == 0 {
		running = []release.Version{release.Version(ix.Nomad)}
	}
	return !slices.ContainsFunc(running, func(v release.Version) bool { return !v.Has(feature) })
}

// statesAt returns the allocations that exist at t and match.
func statesAt(allocs []*allocSeries, t history.Time, match func(*history.Alloc) bool) []*history.Alloc {
	var states []*history.Alloc
	for _, s := range allocs {
		if a := s.At(t); a != nil && match(a) {
			states = append(states, a)
		}
	}
	return states
}

// throughout says whether an allocation matched for as much of from..to as it existed.
func throughout(s *allocSeries, from, to history.Time, match func(*history.Alloc) bool) bool {
	return s.Born() <= to && s.Always(max(from, s.Born()), to, match)
}

func count[T any](items []T, match func(T) bool) int {
	n := 0
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
