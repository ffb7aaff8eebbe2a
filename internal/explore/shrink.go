package explore

import (
	"maps"
	"slices"
	"sync"
)

// mostSteps is the length up to which a file keeps its waits. Without them it would be a race.
const mostSteps = 12

// cut takes one thing out of a plan. It goes by position, and leaves a hole, so that cuts can be made together.
type cut func(*Plan)

func (p Plan) without(cuts ...cut) Plan {
	p = p.clone()
	for _, c := range cuts {
		c(&p)
	}
	for i, op := range p.Ops {
		// The wait may have been for the ops before it too.
		if before := lastBefore(p.Ops, i); op.Move == "" && before != nil {
			before.Then = max(before.Then, op.Then)
		}
	}
	p.Ops = slices.DeleteFunc(p.Ops, func(op Op) bool { return op.Move == "" })
	return p
}

func lastBefore(ops []Op, i int) *Op {
	for i--; i >= 0; i-- {
		if ops[i].Move != "" {
			return &ops[i]
		}
	}
	return nil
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
func (s sighting) lateCuts() (cuts []cut) {
	for i := s.culprit + 1; i < len(s.Ops); i++ {
		cuts = append(cuts, dropOp(i))
	}
	return cuts
}

// opCuts are tried first, since they shorten the file, and every later run of it.
func (s sighting) opCuts() (cuts []cut) {
	for _, job := range s.Jobs {
		if job.Name != s.violation.Job {
			cuts = append(cuts, dropJob(job.Name))
		}
	}
	for i, op := range s.Ops {
		// The first run of a job stands and falls with the job.
		if op.Job == "" || slices.ContainsFunc(s.Ops[:i], func(earlier Op) bool { return earlier.Job == op.Job }) {
			cuts = append(cuts, dropOp(i))
		}
	}
	return cuts
}

func (s sighting) featureCuts() (cuts []cut) {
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

func (s sighting) waitCuts() (cuts []cut) {
	for i, op := range s.Ops[:len(s.Ops)-1] {
		if op.Then != NoWait && s.length() > mostSteps {
			cuts = append(cuts, func(p *Plan) { p.Ops[i].Then = NoWait })
		}
	}
	return cuts
}

// shrinker looks for less that breaks the same rule. Each run takes a cluster
// and many seconds, so it guesses from the history, and makes its runs side by side.
type shrinker struct {
	// try runs a plan, and says whether it broke a rule that explains the best sighting.
	try func(plan Plan, best sighting) (sighting, bool)
	// improved is told of each sighting that is better than the last.
	improved func(sighting)
	best     sighting
}

func (s *shrinker) shrink() {
	// With a violation that seldom shows, every cut would seem to do harm.
	if !s.guess() {
		return
	}
	s.apply(s.best.opCuts())
	// Nobody has to report a known defect, so its jobs need not be plain.
	if s.best.violation.Known == nil {
		s.apply(s.best.featureCuts())
	}
	// With less in its way, the violation may come sooner.
	if late := s.best.lateCuts(); late != nil {
		s.combine(s.best, nil, late)
	}
	// An op may have been needed only for something that is now gone.
	if s.best.length() > mostSteps {
		s.apply(s.best.opCuts())
		s.apply(s.best.waitCuts())
	}
}

func (s *shrinker) adopt(better sighting) {
	s.best = better
	s.improved(better)
}

// guess drops what came after the violation, and if it can, the other jobs. It says whether the violation has shown again.
func (s *shrinker) guess() bool {
	late := s.best.lateCuts()
	var strangers []cut
	for _, job := range s.best.Jobs {
		if s.best.violation.Job != "" && job.Name != s.best.violation.Job {
			strangers = append(strangers, dropJob(job.Name))
		}
	}
	for _, cuts := range [][]cut{slices.Concat(late, strangers), late, nil} {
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
	found := make([]*sighting, len(cuts))
	var trying sync.WaitGroup
	for i, c := range cuts {
		trying.Go(func() {
			if sighting, ok := s.try(start.without(c), start); ok {
				found[i] = &sighting
			}
		})
	}
	trying.Wait()

	var harmless []cut
	for i, sighting := range found {
		if sighting == nil {
			continue
		}
		if harmless = append(harmless, cuts[i]); len(harmless) == 1 {
			s.adopt(*sighting)
		}
	}
	if len(harmless) > 1 {
		s.combine(start, harmless[:1], harmless[1:])
	}
}

// combine adds as many as it can of more cuts to those that are made, and returns them all.
func (s *shrinker) combine(start sighting, made, more []cut) []cut {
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
