package explore

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// generator makes plans. It knows what can be done to a cluster, and nothing about known bugs.
type generator struct {
	rand     *rand.Rand
	nomad    release.Version
	runtimes []string
	// tried counts each move by the circumstances that it was planned in.
	tried map[[2]string]int
	// seen holds the transitions that clusters have really gone through, and corpus the plans that added some.
	seen   map[string]bool
	corpus []corpusEntry
}

type corpusEntry struct {
	Plan
	weight float64
}

func newGenerator(seed uint64, nomad release.Version, runtimes []string) *generator {
	return &generator{rand: rand.New(rand.NewPCG(seed, 0)), nomad: nomad, runtimes: runtimes, tried: map[[2]string]int{}, seen: map[string]bool{}}
}

func pick[T any](g *generator, things ...T) T { return things[g.rand.IntN(len(things))] }

// weighted returns an index, with a chance in proportion to its weight.
func (g *generator) weighted(weights []float64) int {
	total := 0.0
	for _, weight := range weights {
		total += weight
	}
	at := total * g.rand.Float64()
	return max(0, slices.IndexFunc(weights, func(weight float64) bool {
		at -= weight
		return at < 0
	}))
}

func (g *generator) chance(share float64) bool { return g.rand.Float64() < share }

// learn adds a plan to the corpus if it passed and led to new transitions.
func (g *generator) learn(plan Plan, transitions []string, passed bool) {
	novel := 0
	for _, transition := range transitions {
		if !g.seen[transition] {
			g.seen[transition] = true
			novel++
		}
	}
	// The variations of a plan that broke a rule would mostly break it again.
	if novel > 0 && passed {
		g.corpus = append(g.corpus, corpusEntry{plan, math.Sqrt(float64(novel))})
	}
}

// next returns a new plan, or one that branches off from one in the corpus.
func (g *generator) next() Plan {
	const smallestCorpus = 8
	const maxInherited = 10 // keeps plans from growing without end
	if len(g.corpus) < smallestCorpus || g.chance(.6) {
		return g.extend(g.initialPlan(), 4+g.rand.IntN(4))
	}
	var weights []float64
	for _, p := range g.corpus {
		weights = append(weights, p.weight)
	}
	parent := &g.corpus[g.weighted(weights)]
	parent.weight /= 2
	plan := parent.clone()
	plan.Ops = plan.Ops[:min(maxInherited, len(plan.Ops)/2+g.rand.IntN(len(plan.Ops)/2+1))]
	if i, s := g.rand.IntN(len(plan.Jobs)), pick(g, jobfeature.All...); s.Suits(plan.Jobs[i].Type, g.nomad, g.runtimes) {
		plan.Jobs[i] = plan.Jobs[i].With(s.Name, pick(g, s.Choices...))
	}
	return g.extend(plan, 2+g.rand.IntN(3))
}

// initialPlan returns a plan that starts a cluster's jobs, often with no room to spare.
func (g *generator) initialPlan() Plan {
	plan := Plan{Runtimes: g.runtimes, Cluster: repro.Cluster{Servers: 1, Clients: strings.Fields(pick(g, "dc1 dc1", "dc1 dc1", "dc1 dc1", "dc1 dc1 dc1", "dc1 dc1 dc2", "dc1"))}}
	if g.chance(.1) {
		plan.Cluster.Servers = 3
	}
	// Several jobs share the cost of the cluster and its faults, and compete.
	for _, name := range []string{"one", "two", "three"}[:pick(g, 2, 2, 3)] {
		plan.Jobs = append(plan.Jobs, g.job(name))
	}
	if g.chance(.2) {
		plan.Ops = append(plan.Ops, Op{Move: configureMove, Host: "c1", Choice: pick(g, clientSettings(g.nomad)...)})
	}
	if g.chance(.35) {
		plan.Ops = append(plan.Ops, Op{Move: pick(g, ineligibleMove, ineligibleMove, fillMove), Host: "c2"})
	}
	// These ops are skipped unless a job wants the volume.
	plan.Ops = append(plan.Ops, Op{Move: volumeMove, Host: "c1"}, Op{Move: volumeMove, Host: pick(g, "c1", "c2")})
	for _, job := range plan.Jobs {
		plan.Ops = append(plan.Ops, Op{Move: runMove, Job: job.Name})
	}
	plan.Ops[len(plan.Ops)-1].Then = pick(g, Settled, Settled, Settled, Settled, Settled, Moment)
	return plan
}

func (g *generator) job(name string) Job {
	job := Job{Name: name, Type: pick(g, service, service, service, service, service, service, batch, batch, system, system, sysbatch)}
	if job.Type == sysbatch && !g.nomad.Has(release.Sysbatch) {
		job.Type = system
	}
	for _, s := range jobfeature.All {
		if s.Suits(job.Type, g.nomad, g.runtimes) && g.chance(s.Share) {
			job = job.With(s.Name, pick(g, s.Choices...))
		}
	}
	return job
}

// extend adds n ops, and then undoes all faults and drains, so that recovery is tested too.
func (g *generator) extend(plan Plan, n int) Plan {
	w := newWorld(plan, g.nomad)
	plan.Ops = slices.DeleteFunc(slices.Clone(plan.Ops), func(op Op) bool { return !w.take(op) })
	add := func(allowed func(move) bool) bool {
		op, ok := g.op(w, plan.Ops, allowed)
		if ok {
			w.take(op)
			plan.Ops = append(plan.Ops, op)
		}
		return ok
	}
	for range n {
		add(func(move) bool { return true })
	}
	for add(func(m move) bool { return m.undoes }) {
	}
	return plan
}

// op picks the next op. It favours moves that have seldom been made in the current circumstances.
func (g *generator) op(w *world, before []Op, allowed func(move) bool) (Op, bool) {
	var options []Op
	var weights []float64
	for _, m := range moves {
		offers := m.options(w)
		// The races between users' operations are mostly over one job.
		if w.atOnce && before[len(before)-1].Job != "" {
			offers = slices.DeleteFunc(offers, func(op Op) bool { return op.Job != before[len(before)-1].Job && !m.undoes })
		}
		if !allowed(m) || len(offers) == 0 {
			continue
		}
		op := pick(g, offers...)
		// Jobs have an affinity for c1, so give it a second chance of being picked.
		if op.Host != "c1" && op.Host != "" {
			op = pick(g, offers...)
		}
		novelty, facts := 0.0, circumstances(w, before, op)
		for _, fact := range facts {
			novelty += 1 / float64(1+g.tried[[2]string{fact, m.name}])
		}
		options, weights = append(options, op), append(weights, m.weight*(.25+novelty/float64(len(facts))))
	}
	if len(options) == 0 {
		return Op{}, false
	}
	op := options[g.weighted(weights)]
	for _, fact := range circumstances(w, before, op) {
		g.tried[[2]string{fact, op.Move}]++
	}
	if op.Then = pick(g, Settled, Settled, Settled, Settled, NoWait, Moment); moveNamed(op.Move).silences && op.Then == Moment {
		op.Then = Missed
	} else if op.Job != "" && g.chance(.2) {
		op.Then = AtOnce
	}
	return op, true
}

// circumstances are the facts that an op would meet: what is in flight, and how its job and the clients stand.
func circumstances(w *world, before []Op, op Op) []string {
	facts := []string{"any"}
	if n := len(before); n > 0 {
		facts = append(facts, wording.Either(before[n-1].Then == Settled, "after ", "during ")+before[n-1].Move)
	}
	for _, job := range w.jobs {
		if job.running() && (op.Job == "" || op.Job == job.Name) {
			facts = append(facts, job.Type+wording.Either(len(job.versions) > 1, " updated", ""))
			for _, s := range jobfeature.All {
				if choice := job.Features[s.Name]; choice != "" {
					facts = append(facts, s.Name+"="+choice)
				}
			}
		}
	}
	for _, c := range w.clients {
		where := wording.Either(c.name == op.Host, "here ", "elsewhere ")
		for _, state := range []struct {
			is   bool
			fact string
		}{{!c.faultFree(), strings.Join(c.faults, " and ")}, {c.draining, "draining"}, {c.ineligible || c.full, "no room"}} {
			if state.is {
				facts = append(facts, where+state.fact)
			}
		}
	}
	return facts
}
