package explore

import (
	"maps"
	"slices"
	"sync"
)

// maxSteps is the length up to which a file keeps its waits. Without them it would be a race.
const maxSteps = 12

// cut removes one thing from a plan. It blanks an op rather than deleting it, so that other cuts' indexes stay valid.
type cut func(*Plan)

func (p Plan) without(cuts ...cut) Plan {
	p = p.clone()
	for _, c := range cuts {
		c(&p)
	}
	kept := p.Ops[:0]
	for _, op := range p.Ops {
		if op.Move != "" {
			kept = append(kept, op)
		} else if n := len(kept); n > 0 {
			// Keep a dropped op's wait, since the ops before it may need it too.
			kept[n-1].Then = max(kept[n-1].Then, op.Then)
		}
	}
	p.Ops = kept
	return p
}

func dropOp(i int) cut { return func(p *Plan) { p.Ops[i].Move = "" } }

func dropJob(name string) cut {
	return func(p *Plan) {
		for i, op := range p.Ops {
			if op.Job == name {
				dropOp(i)(p)
			}
		}
	}
}

// lateCuts drop what came after the violation.
func (s failure) lateCuts() (cuts []cut) {
	for i := s.lastOp + 1; i < len(s.Ops); i++ {
		cuts = append(cuts, dropOp(i))
	}
	return cuts
}

// opCuts are tried first, since they shorten the file, and every later run of it.
func (s failure) opCuts() (cuts []cut) {
	for _, job := range s.Jobs {
		if job.Name != s.violation.Job {
			cuts = append(cuts, dropJob(job.Name))
		}
	}
	for i, op := range s.Ops {
		// The first run of a job is dropped only with the whole job.
		if op.Job == "" || slices.ContainsFunc(s.Ops[:i], func(earlier Op) bool { return earlier.Job == op.Job }) {
			cuts = append(cuts, dropOp(i))
		}
	}
	return cuts
}

func (s failure) featureCuts() (cuts []cut) {
	if s.Cluster.Servers > 1 {
		cuts = append(cuts, func(p *Plan) { p.Cluster.Servers = 1 })
	}
	if n := len(s.Cluster.Clients); n > 2 {
		cuts = append(cuts, func(p *Plan) { p.Cluster.Clients = p.Cluster.Clients[:n-1] })
	}
	for i, job := range s.Jobs {
		for _, name := range slices.Sorted(maps.Keys(job.Features)) {
			cuts = append(cuts, func(p *Plan) { p.Jobs[i] = p.Jobs[i].With(name, "") })
		}
	}
	return cuts
}

func (s failure) waitCuts() (cuts []cut) {
	for i, op := range s.Ops[:len(s.Ops)-1] {
		if op.Then > NoWait && s.length() > maxSteps {
			cuts = append(cuts, func(p *Plan) { p.Ops[i].Then = NoWait })
		}
	}
	return cuts
}

// shrinker looks for a smaller plan that breaks the same rule. Each run takes a cluster and many seconds, so it guesses
// from the history, and makes its runs in parallel.
type shrinker struct {
	// try runs a plan, and reports whether it had a failure that explains best.
	try func(plan Plan, best failure) (failure, bool)
	// improved is called with each failure that is better than the last.
	improved func(failure)
	best     failure
}

func (s *shrinker) shrink() {
	// Give up on a violation that seldom shows: every cut would seem to make it go away.
	if !s.guess() {
		return
	}
	s.apply(s.best.opCuts())
	// A known defect needs no bug report, so do not spend runs on simplifying its jobs.
	if s.best.violation.Known == nil {
		s.apply(s.best.featureCuts())
	}
	// In the smaller plan, the violation may come at an earlier op.
	if late := s.best.lateCuts(); late != nil {
		s.combine(s.best, nil, late)
	}
	// An op may have been needed only for something that is now gone.
	if s.best.length() > maxSteps {
		s.apply(s.best.opCuts())
		s.apply(s.best.waitCuts())
	}
}

func (s *shrinker) adopt(better failure) {
	s.best = better
	s.improved(better)
}

// guess drops the ops after the violation and, if it can, the other jobs. It reports whether the violation showed again.
func (s *shrinker) guess() bool {
	late := s.best.lateCuts()
	var otherJobs []cut
	for _, job := range s.best.Jobs {
		if s.best.violation.Job != "" && job.Name != s.best.violation.Job {
			otherJobs = append(otherJobs, dropJob(job.Name))
		}
	}
	for _, cuts := range [][]cut{slices.Concat(late, otherJobs), late, nil} {
		if found, ok := s.try(s.best.without(cuts...), s.best); ok {
			s.adopt(found)
			return true
		}
	}
	return false
}

// apply tries each cut alone, and then those that did no harm together.
func (s *shrinker) apply(cuts []cut) {
	start := s.best
	found := make([]*failure, len(cuts))
	var trying sync.WaitGroup
	for i, c := range cuts {
		trying.Go(func() {
			if failure, ok := s.try(start.without(c), start); ok {
				found[i] = &failure
			}
		})
	}
	trying.Wait()

	var harmless []cut
	for i, failure := range found {
		if failure == nil {
			continue
		}
		if harmless = append(harmless, cuts[i]); len(harmless) == 1 {
			s.adopt(*failure)
		}
	}
	if len(harmless) > 1 {
		s.combine(start, harmless[:1], harmless[1:])
	}
}

// combine adds as many as it can of more cuts to those that are made, and returns them all.
func (s *shrinker) combine(start failure, made, more []cut) []cut {
	all := slices.Concat(made, more)
	if found, ok := s.try(start.without(all...), s.best); ok {
		s.adopt(found)
		return all
	}
	if len(more) == 1 {
		return made
	}
	return s.combine(start, s.combine(start, made, more[:len(more)/2]), more[len(more)/2:])
}
