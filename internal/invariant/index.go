package invariant

import (
	"cmp"
	"slices"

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

// index finds the objects that matter at a moment without a walk over the whole history.
type index struct {
	*history.Log

	// An allocation is open while it is wanted or has not ended; an evaluation
	// while it is pending or blocked; a deployment until the next begins.
	groupAllocs   spansBy[groupKey, *allocSeries]
	groupAllocsOn spansBy[groupOnNode, *allocSeries]
	nodeAllocs    spansBy[string, *allocSeries]
	openEvals     spansBy[history.JobKey, *evalSeries]
	deployments   spansBy[history.JobKey, *deploymentSeries]
	allocs        spans[*allocSeries]
	evals         spans[*evalSeries]
	jobs          spans[*jobSeries] // of the types that run until they are stopped
	nodes         spans[*nodeSeries]
	drains        spans[*nodeSeries]
	ready         spansBy[string, history.Time] // when each node became ready
	processes     spans[*history.Life]
	services      spans[*history.Series[history.Service]]
	remains       spans[*history.Series[history.Remains]] // until the first settled moment at which nothing was left
	faults        spans[*history.FaultSpan]
	versions      spans[release.Version] // that servers ran

	// The latest allocation with each name, and on each node. Those of service jobs are left out.
	latestNamed spansBy[groupKey, *allocSeries]
	latestOn    spansBy[groupOnNode, *allocSeries]
	// over counts those of latestNamed that are no longer live. One that is not rescheduled or lost still counts at the
	// moment at which the next is placed.
	over tallyBy[*api.TaskGroup]

	migrated       map[*allocSeries]history.Time // when each was first marked
	attached       map[string][]*allocSeries     // to each deployment
	userStops      map[userStop]bool
	updatesInPlace map[string]bool               // by evaluation
	namesake       map[*allocSeries]*allocSeries // the one before each with the same name
	children       map[history.JobKey][]*jobSeries
	settled        []history.Time
	lags           []lag
	// changesToRoom counts placements and changes to nodes, either of which can make the leader reject a part of a plan.
	changesToRoom tally

	// storageCalls is by volume.
	storageCalls map[string][]*callSeries

	commands spansBy[history.CommandKind, command]
	// dispatches has those with an idempotency token, and dispatchOf the one that launched each job.
	dispatches map[dispatchToken][]command
	dispatchOf map[history.JobKey]command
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
		Log:            log,
		lags:           lagsOf(log),
		storageCalls:   map[string][]*callSeries{},
		migrated:       map[*allocSeries]history.Time{},
		attached:       map[string][]*allocSeries{},
		userStops:      map[userStop]bool{},
		updatesInPlace: map[string]bool{},
		children:       map[history.JobKey][]*jobSeries{},
	}
	for _, mark := range log.MarksOf(history.Settled) {
		ix.settled = append(ix.settled, mark.At)
	}
	ix.addCommands()
	for _, s := range log.StorageCalls.All {
		ix.storageCalls[s.First().Volume] = append(ix.storageCalls[s.First().Volume], s)
	}
	for _, s := range log.Allocs.All {
		ix.addAlloc(s)
	}
	ix.addLatestAllocs()
	for _, s := range log.Nodes.All {
		ix.nodes.add(s.Born(), until(s, func(*history.Node) bool { return true }), s)
		for _, state := range s.States[1:] {
			if before := s.At(state.At - 1); before == nil || state.Value == nil || before.Eligible() && !state.Value.Eligible() {
				ix.changesToRoom.add(state.At, state.At, 1)
			}
		}
		for from, to := range intervals(s, isDraining) {
			ix.drains.add(from, to, s)
		}
		for from, to := range intervals(s, (*history.Node).Ready) {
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
		if parent := history.Value(s.First().Spec.ParentID); parent != "" {
			key := history.JobKey{Namespace: s.First().Namespace, ID: parent}
			ix.children[key] = append(ix.children[key], s)
		}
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
	for _, s := range log.Remains.All {
		gone := until(s, (*history.Remains).Any)
		if i, _ := slices.BinarySearch(ix.settled, gone); i < len(ix.settled) {
			ix.remains.add(s.Born(), ix.settled[i], s)
		} else {
			ix.remains.add(s.Born(), history.Forever, s)
		}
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

func (ix *index) addCommands() {
	ix.dispatches, ix.dispatchOf = map[dispatchToken][]command{}, map[history.JobKey]command{}
	for _, state := range ix.Commands {
		c := command{state.Value, state.At}
		ix.commands.add(c.Kind, c.Sent, c.over(), c)
		if c.Kind != history.DispatchJob || !c.Acknowledged {
			continue
		}
		if child := (history.JobKey{Namespace: c.Job.Namespace, ID: c.ID}); ix.dispatchOf[child].Command == nil {
			ix.dispatchOf[child] = c
		}
		if token := (dispatchToken{c.Job, c.Token}); c.Token != "" {
			ix.dispatches[token] = append(ix.dispatches[token], c)
		}
	}
}

func (ix *index) addAlloc(s *allocSeries) {
	first := s.First()
	end := until(s, func(a *history.Alloc) bool { return a.Wanted() || !a.Ended() })
	active := until(s, func(a *history.Alloc) bool { return !a.Ended() })
	ix.groupAllocs.add(groupOf(first), s.Born(), end, s)
	ix.groupAllocsOn.add(groupOnNode{groupOf(first), first.NodeID}, s.Born(), end, s)
	ix.nodeAllocs.add(first.NodeID, s.Born(), active, s)
	ix.allocs.add(s.Born(), active, s)
	ix.changesToRoom.add(s.Born(), s.Born(), 1)
	if t, marked := s.When(isMigrating); marked {
		ix.migrated[s] = t
	}
	deployment := ""
	for _, state := range s.States {
		if a := state.Value; a != nil && a.EvalID != first.EvalID {
			ix.updatesInPlace[a.EvalID] = true
		}
		if a := state.Value; a != nil && a.DeploymentID != "" && a.DeploymentID != deployment {
			deployment = a.DeploymentID
			ix.attached[deployment] = append(ix.attached[deployment], s)
		}
	}
}

func (ix *index) addLatestAllocs() {
	type groupAndName struct {
		groupKey
		name string
	}
	ix.namesake = make(map[*allocSeries]*allocSeries, len(ix.Allocs.All))
	latest := map[groupAndName]*allocSeries{}
	for _, s := range ix.Allocs.All {
		named := groupAndName{groupOf(s.First()), s.First().Name}
		ix.namesake[s], latest[named] = latest[named], s
	}
	nextNamed, nextOn := map[groupAndName]history.Time{}, map[groupOnNode]history.Time{}
	for _, s := range slices.Backward(ix.Allocs.All) {
		a := s.First()
		if ix.GroupOf(a) != nil && history.Value(ix.SpecOf(a).Type) == api.JobTypeService {
			continue
		}
		named, on := groupAndName{groupOf(a), a.Name}, groupOnNode{groupOf(a), a.NodeID}
		ix.latestNamed.add(groupOf(a), s.Born(), cmp.Or(nextNamed[named], history.Forever)-1, s)
		ix.latestOn.add(on, s.Born(), cmp.Or(nextOn[on], history.Forever)-1, s)
		if ended, has := s.When(func(a *history.Alloc) bool { return !a.Live() }); has {
			next := cmp.Or(nextNamed[named], history.Forever)
			if last := s.Known(next); !s.Ever(0, next, (*history.Alloc).Succeeded) && (last.Failed() && last.NextAllocation != "" || last.Lost()) {
				next--
			}
			ix.over.add(ix.GroupOf(s.Last()), min(ended, next), next, 1)
		}
		nextNamed[named], nextOn[on] = s.Born(), s.Born()
	}
}
