package invariant

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var serviceConverges = Invariant{
	Check: "service-converges",
	Rule: "Once settled, a service group has live what its job and deployment want, at the latest version that may be rolled out, " +
		"unless its own policy withholds a replacement, or there is no room and an evaluation is waiting.",
	Docs:  "docs/concepts/scheduling/schedulers#service",
	Kinds: []string{"job-stopped", "too-many", "too-few", "room-unused", "stale-version", "canaries-missing"},
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		for _, a := range allocsAt(&j.allocs, t, (*history.Alloc).Live) {
			if versions := j.jobVersions(groupOf(a), t, t); len(versions) == 1 && versions[0].group == nil && !j.hasPendingEval(a.Job(), t) {
				j.violate("job-stopped", t, ofAllocs(a), "%s is still wanted, though its job is stopped or no longer has the group", a.Label())
			}
		}
		for _, job := range j.scheduledJobs(api.JobTypeService, t) {
			for _, group := range job.Spec.TaskGroups {
				j.groupAt(job, group, t).judge()
			}
		}
	},
}

// scheduledJobs returns the running jobs of a type that have no evaluation pending at t.
func (j *judge) scheduledJobs(kind string, t history.Time) (jobs []*history.Job) {
	for _, s := range j.jobs.during(t, t) {
		switch job := s.At(t); {
		case job == nil || job.Stop || job.Type() != kind || job.Spec.IsPeriodic() || job.Spec.IsParameterized():
		case j.hasPendingEval(job.JobKey, t):
			j.skip("the job " + job.ID + " had an evaluation pending")
		default:
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// serviceGroup is one group of a service job at a settled moment.
type serviceGroup struct {
	j   *judge
	t   history.Time
	job *history.Job
	version
	deployment *history.Deployment // of the current version, or nil
	// open holds the allocations that are wanted; live leaves out the canaries.
	open, live []*history.Alloc
}

func (j *judge) groupAt(job *history.Job, group *api.TaskGroup, t history.Time) serviceGroup {
	g := serviceGroup{j: j, t: t, job: job, version: version{job.Spec, group}, deployment: j.deploymentOf(job, t)}
	g.open = allocsAt(j.groupAllocs[groupKey{job.JobKey, *group.Name}], t, (*history.Alloc).Wanted)
	g.live = slices.DeleteFunc(slices.Clone(g.open), func(a *history.Alloc) bool { return !a.Live() || a.DeploymentStatus.Canary })
	return g
}

func (g serviceGroup) name() string { return "the group " + *g.group.Name + " of " + g.job.ID }

func (g serviceGroup) subject(allocs []*history.Alloc) history.Subject {
	return ofGroup(groupKey{g.job.JobKey, *g.group.Name}, allocs)
}

func (g serviceGroup) status() string { return history.Value(g.deployment).Status }

func (g serviceGroup) rollout() *history.Rollout {
	return history.Value(g.deployment).TaskGroups[*g.group.Name]
}

// present counts the live allocations on nodes that are ready.
func (g serviceGroup) present() int {
	return count(g.live, func(a *history.Alloc) bool { return g.j.Nodes.Get(a.NodeID).Ever(g.t, g.t, (*history.Node).Ready) })
}

func (g serviceGroup) judge() {
	if present := g.present(); present > g.count() {
		g.j.violate("too-many", g.t, offBy(present-g.count(), g.subject(g.live)), "%s wants %d, and has %d live: %s", g.name(), g.count(), present, list(g.live))
	}
	if g.deployment != nil && g.deployment.Active() && g.status() != api.DeploymentStatusRunning {
		return // paused
	}
	if missing, v := g.missing(); missing > 0 {
		g.judgeShortfall(missing, v)
	} else if !g.j.hasEval(g.job.JobKey, g.t, isBlocked) {
		g.judgeVersions()
	}
	g.judgeCanaries()
}

// judgeCanaries asks only for canaries that were never placed. The deployment decides what becomes of one that has failed.
func (g serviceGroup) judgeCanaries() {
	if g.status() != api.DeploymentStatusRunning || !g.rollout().AwaitsPromotion() || inherited(g.j, g.j.Deployments.Get(g.deployment.ID)) {
		return
	}
	want := history.Value(history.Value(g.group.Update).Canary)
	placed := count(g.j.attached[g.deployment.ID], func(s *allocSeries) bool {
		return s.Born() <= g.t && s.First().TaskGroup == *g.group.Name && s.First().DeploymentStatus.Canary
	})
	// With nothing left of the old version, there is nothing for a canary to try out.
	if placed >= want || !slices.ContainsFunc(g.live, func(a *history.Alloc) bool {
		return a.Version != nil && *a.Version != g.job.JobVersion && a.DeploymentID != g.deployment.ID
	}) {
		return
	}
	const shortfall = "%s wants %d canaries and has had %d, "
	if !g.j.hasEval(g.job.JobKey, g.t, isBlocked) {
		g.j.violate("canaries-missing", g.t, offBy(want-placed, g.subject(g.open)), shortfall+"and no evaluation is waiting", g.name(), want, placed)
	} else if node := g.nodeWithRoom(g.version); node != nil {
		g.j.violate("canaries-missing", g.t, offBy(want-placed, g.subject(g.open)), shortfall+"though %s has room", g.name(), want, placed, node.Name)
	}
}

// missing returns how many allocations Nomad owes the group, and of which version.
func (g serviceGroup) missing() (int, version) {
	missing := g.count() - len(g.live) - count(g.open, g.holdsPlace)
	if missing > 0 {
		missing -= g.excusedVacancies()
	}
	if missing <= 0 || g.status() != api.DeploymentStatusFailed && !g.rollout().AwaitsPromotion() {
		return missing, g.version
	}

	// While the deployment has failed or awaits promotion, Nomad owes only replacements for old allocations.
	began := g.j.Deployments.Get(g.deployment.ID).Born()
	vacant := map[string]*history.Alloc{}
	for _, s := range g.j.groupAllocs[groupKey{g.job.JobKey, *g.group.Name}].during(began, g.t) {
		a := s.Known(g.t)
		gone := a.Lost() || a.Wanted() && (a.Unknown() || a.Failed()) && !g.holdsPlace(a)
		if gone && a.NextAllocation == "" && !a.DeploymentStatus.Canary && !g.j.purged(a, g.t) {
			vacant[a.Name] = a
		}
	}
	for _, a := range g.live {
		delete(vacant, a.Name)
	}
	v := g.version
	for _, a := range vacant {
		if own, ok := g.j.versionOf(a); ok && *own.job.Version < *v.job.Version {
			v = own
		}
	}
	return min(missing, len(vacant)), v
}

// holdsPlace reports whether an allocation that is not live still counts, so that Nomad owes no replacement.
func (g serviceGroup) holdsPlace(a *history.Alloc) bool {
	if a.Live() || a.DeploymentStatus.Canary || a.NextAllocation != "" && !a.Unknown() {
		return false
	}
	own, known := g.j.versionOf(a)
	if !known || a.Succeeded() {
		return true
	}
	// Before 1.10.2 NextAllocation can be lost, so check the replacements' PreviousAllocation too.
	if a.Unknown() && (a.NextAllocation != "" || slices.ContainsFunc(g.live, func(b *history.Alloc) bool { return b.PreviousAllocation == a.ID })) {
		return false
	}
	if a.Unknown() && !history.DisconnectOf(own.group).Replace {
		return true
	}
	// A deployment decides for itself when its failures are replaced, and a failed one never does.
	if g.deployment != nil && a.DeploymentID == g.deployment.ID &&
		(g.status() == api.DeploymentStatusFailed || g.deployment.Active() && !a.DesiredTransition.Reschedule) {
		return true
	}
	policy := policyOf(own.group)
	if policy.unlimited {
		return false
	}
	// A back-off that outgrows the interval ends the attempts too.
	attempts := g.j.attemptsBefore(a, policy.attempts)
	return attempts >= policy.attempts || attempts > 0 && policy.function != "constant"
}

// excusedVacancies counts the instances that Nomad need not place, though no wanted allocation holds their place.
func (g serviceGroup) excusedVacancies() (n int) {
	work := g.j.WorkOf(g.job.JobKey)
	latest := map[string]*allocSeries{}
	for _, s := range work.Allocs {
		if a := s.Known(g.t); a != nil && a.TaskGroup == *g.group.Name && !g.j.purged(a, g.t) {
			latest[a.Name] = s
		}
	}
	for _, s := range latest {
		a, gone := s.Known(g.t), s.Changed(g.t)
		if own, known := g.j.versionOf(a); known && s.Ever(0, g.t, (*history.Alloc).Lost) {
			// Nomad's docs say that these two together leave nothing to be scheduled.
			if policy := history.DisconnectOf(own.group); policy.StopAfter > 0 && !policy.Replace {
				n++
			}
		} else if s.At(g.t) == nil && a.Wanted() {
			// It was garbage collected. Nomad notices the vacancy only when the job is next evaluated.
			evaluated := slices.ContainsFunc(work.Evals, func(e *evalSeries) bool { return gone < e.Born() && e.Born() <= g.t })
			if !evaluated && g.j.groupAt(g.job, g.group, gone-1).holdsPlace(a) {
				n++
			}
		}
	}
	return n
}

// attemptsBefore counts, up to limit, the replacements leading to an allocation that
// Nomad may have charged to the reschedule block. An update or a drain starts the count again.
func (ix *queries) attemptsBefore(a *history.Alloc, limit int) (n int) {
	for ; n < limit && a.PreviousAllocation != ""; n++ {
		previous := ix.Allocs.Get(a.PreviousAllocation)
		if previous == nil {
			return limit
		}
		if _, charged := previous.When(func(p *history.Alloc) bool { return p.Failed() || p.Unknown() || p.Lost() }); !charged {
			break
		}
		a = previous.First()
	}
	return n
}

func (g serviceGroup) judgeShortfall(missing int, v version) {
	const shortfall = "%s wants %d and has %d live (%s), "
	if !g.j.hasEval(g.job.JobKey, g.t, isBlocked) {
		g.j.violate("too-few", g.t, offBy(missing, g.subject(g.open)), shortfall+"and no evaluation is waiting", g.name(), g.count(), len(g.live), list(g.open))
	} else if node := g.nodeWithRoom(v); node != nil {
		g.j.violate("room-unused", g.t, offBy(missing, g.subject(g.open)), shortfall+"though %s has room", g.name(), g.count(), len(g.live), list(g.open), node.Name)
	}
}

// nodeWithRoom returns a node that certainly has room for a version of the group, or nil.
func (g serviceGroup) nodeWithRoom(v version) *history.Node {
	for _, s := range g.j.nodes.during(g.t, g.t) {
		node := s.At(g.t)
		if node == nil || !node.Eligible() {
			continue
		}
		neighbours := g.j.neighbours(node.ID, g.t)
		room := g.j.hasRoom(node, v, neighbours, g.t)
		// The scheduler tries the current version before it falls back on the old one.
		if room.answer == yes && g.j.hasRoom(node, g.version, neighbours, g.t).answer == yes {
			return node
		}
		if room.answer == maybe {
			g.j.unchecked("whether there is room for %s: %s", g.name(), room.reason)
		}
	}
	return nil
}

func (g serviceGroup) judgeVersions() {
	// An active deployment may be waiting for a promotion, or for an allocation's health.
	unready := func(a *history.Alloc) bool { return !a.Live() || a.DeploymentID == g.deployment.ID && !a.Healthy() }
	waits := g.deployment != nil && g.deployment.Active() && (g.rollout().AwaitsPromotion() || slices.ContainsFunc(g.open, unready))
	if waits || g.status() == api.DeploymentStatusFailed {
		return
	}
	stale := slices.DeleteFunc(slices.Clone(g.live), func(a *history.Alloc) bool {
		return a.Version == nil || *a.Version == g.job.JobVersion || !g.j.connectedOrSkip(a, g.t)
	})
	if len(stale) > 0 {
		g.j.violate("stale-version", g.t, g.subject(stale), "%s is at version %d, and nothing is updating %s", g.name(), g.job.Version, list(stale))
	}
}
