// Package explore looks for bugs that nobody has reported: it generates
// sequences of steps, has the invariants judge them, and shrinks what they
// object to into repro files.
package explore

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Options says how to explore.
type Options struct {
	Seed uint64
	// For is the time for the search and the shrinking together. Runs that are under way by then still end.
	For time.Duration
}

// AgentsPerCore is more than the catalogue gets, since sequences spend longer waiting.
const AgentsPerCore = 28

const (
	// shrinkTime is kept free of search at the end, or a third of a shorter time.
	shrinkTime = 3 * time.Minute
	// reruns is how often a finished file is run, to see how often it shows.
	reruns = 3
	// mostShrinking findings are worked on at a time, so that some get finished.
	mostShrinking = 5
	// agentsPerPlan is about the mean.
	agentsPerPlan = 3.5
)

type explorer struct {
	Options
	session *runner.Session
	run     *verdict.Run
	console io.Writer
	began   time.Time
	working sync.WaitGroup

	mu        sync.Mutex
	generator *generator
	findings  []*finding
	// waiting are the sightings that no finding explains yet.
	waiting []*finding
	tally   tally
	errs    error
}

// tally counts runs.
type tally struct {
	runs, searched, errors int
	lastError              string
}

// Run explores the session's one release, records a result for each finding, and writes their files.
func Run(session *runner.Session, options Options, console io.Writer) error {
	run := session.Runs[0]
	e := &explorer{Options: options, session: session, run: run, console: console, began: time.Now(), generator: newGenerator(options.Seed, run.Nomad.Version)}
	fmt.Fprintf(console, "Exploring for %s with the seed %d.\n", e.For, e.Seed)
	search, stop := context.WithTimeout(session.Context(), e.For-min(shrinkTime, e.For/3))
	defer stop()
	searchers := max(1, int(float64(session.Capacity())/agentsPerPlan))
	for i := range searchers {
		// Most searchers give way to shrinking, which is what makes a finding of use.
		e.working.Go(func() { e.search(search, float64(i)/float64(searchers)) })
	}
	quiet := e.reportProgress()
	e.working.Wait()
	quiet()
	return e.conclude()
}

func (e *explorer) overdue() bool {
	return e.session.Context().Err() != nil || time.Since(e.began) > e.For
}

func (e *explorer) shrinking() (n int) {
	for _, f := range e.findings {
		if !f.done() {
			n++
		}
	}
	return n
}

// search runs plans. The higher its rank, from 0 to 1, the sooner it gives way.
func (e *explorer) search(ctx context.Context, rank float64) {
	for ctx.Err() == nil {
		e.mu.Lock()
		busy := rank >= 1/float64(1+e.shrinking())
		var plan Plan
		if !busy {
			plan = e.generator.next()
		}
		e.mu.Unlock()
		if busy {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			continue
		}

		out := e.attempt(plan)
		e.mu.Lock()
		e.tally.searched++
		if out.log != nil && !out.result.Untrusted {
			e.generator.learn(out.Plan, transitions(out.log), out.result.Verdict == verdict.Pass)
		}
		sightings := out.sightings()
		keeper := max(0, slices.IndexFunc(sightings, func(s sighting) bool { return s.violation.Known == nil }))
		for i, s := range sightings {
			f := &finding{sighting: s, like: 1}
			// It may never show again, so this run's evidence is kept until a better one's is there.
			if i == keeper {
				f.result, out.result = out.result, verdict.Result{}
			}
			e.waiting = append(e.waiting, f)
		}
		e.dispatch()
		e.mu.Unlock()
		e.session.Discard(e.run, out.result)
	}
}

// dispatch groups the waiting sightings with findings that explain them, and sets to work on others.
func (e *explorer) dispatch() {
	// Shrink new findings before known ones, and short plans first.
	slices.SortStableFunc(e.waiting, func(a, b *finding) int { return a.effort() - b.effort() })
	e.waiting = slices.DeleteFunc(e.waiting, func(next *finding) bool {
		if i := slices.IndexFunc(e.findings, func(f *finding) bool { return covers(f.violation, next.violation) }); i >= 0 {
			e.merge(next, e.findings[i])
			return true
		}
		// One that is being shrunk may yet turn out to explain it.
		related := slices.ContainsFunc(e.findings, func(f *finding) bool { return !f.done() && explains(next.violation, f.violation) })
		if related || e.shrinking() >= mostShrinking || e.overdue() {
			return false
		}
		e.findings = append(e.findings, next)
		e.working.Go(func() { e.pursue(next) })
		return true
	})
}

func (e *explorer) merge(f, into *finding) {
	into.like += f.like
	e.session.Discard(e.run, f.result)
}

func (f *finding) effort() int {
	effort := f.culprit + len(f.violation.Signs)
	if f.known() {
		effort += 100
	}
	return effort
}

// pursue shrinks a finding, and measures how often it shows.
func (e *explorer) pursue(f *finding) {
	// A finding that another has come to explain needs no more runs.
	needless := func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.twin(f) != nil
	}
	s := shrinker{best: f.sighting, improved: func(better sighting) {
		e.mu.Lock()
		defer e.mu.Unlock()
		f.sighting = better
		e.dispatch()
	}, try: func(plan Plan, best sighting) (sighting, bool) {
		if e.overdue() || needless() {
			return sighting{}, false
		}
		out := e.attempt(plan)
		defer e.session.Discard(e.run, out.result)
		return out.showing(best)
	}}
	s.shrink()
	if !needless() {
		e.rerun(f)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if twin := e.twin(f); twin != nil {
		e.merge(f, twin)
		e.findings = slices.DeleteFunc(e.findings, func(other *finding) bool { return other == f })
	} else {
		e.publish(f)
		fmt.Fprintln(e.console, f.line())
	}
	e.dispatch()
}

// twin returns a finding that makes another needless.
func (e *explorer) twin(f *finding) *finding {
	for i, other := range e.findings {
		// Of two that explain each other, the earlier stays.
		mutual := covers(f.violation, other.violation)
		if other != f && covers(other.violation, f.violation) && (!mutual || other.done() || i < slices.Index(e.findings, f)) {
			return other
		}
	}
	return nil
}

func (e *explorer) rerun(f *finding) {
	best := f.sighting
	var running sync.WaitGroup
	for range reruns {
		running.Go(func() {
			out := e.attempt(best.Plan)
			again, shown := out.showing(best)
			e.mu.Lock()
			defer e.mu.Unlock()
			if shown || out.result.Verdict.Judged() {
				f.tried++
			}
			if shown {
				f.shown++
				f.violation, f.result, out.result = again.violation, out.result, f.result
			}
			e.session.Discard(e.run, out.result)
		})
	}
	running.Wait()
}

// outcome is a run of a plan.
type outcome struct {
	written
	result verdict.Result
	log    *history.Log
}

// pickPatience is short, since a plan that picks from nothing has nothing more to show.
const pickPatience = 2 * time.Second

// longestWait covers what a plan's timers can take. A cluster that is busy for longer is in a loop, and starves the others.
const longestWait = 75 * time.Second

func (e *explorer) attempt(plan Plan) outcome {
	out := outcome{written: plan.write(e.run.Nomad.Version)}
	script, err := out.file.Script("the plan")
	if err != nil {
		out.result = verdict.Result{Verdict: verdict.Error, Reason: err.Error(), Untrusted: true}
	} else {
		c := script.Case("", repro.Options{Patience: pickPatience})
		c.Name, c.Wait = verdict.ExploreFamily+"/attempt", longestWait
		out.result, out.log = e.session.Attempt(e.run, c, nil)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.tally.runs++; out.result.Verdict == verdict.Error && out.sightings() == nil && e.session.Context().Err() == nil {
		e.tally.errors, e.tally.lastError = e.tally.errors+1, out.result.Reason
		e.noteError(out)
	}
	return out
}

// sightings returns, for each job, each known defect and the first violation that is not one.
// What comes after a new bug may only follow from it, but a known one has already claimed all that does.
func (o outcome) sightings() (found []sighting) {
	if o.result.Untrusted {
		return nil
	}
	for _, v := range o.result.Violations {
		if slices.ContainsFunc(found, func(s sighting) bool {
			return s.violation.Job == v.Job && (s.violation.Known == nil || v.Known != nil && *s.violation.Known == *v.Known)
		}) {
			continue
		}
		begun := slices.DeleteFunc(o.log.MarksOf(history.Step), func(m history.State[history.Mark]) bool {
			return m.At > v.At || !strings.HasPrefix(m.Value.Text, repro.StepMark)
		})
		found = append(found, sighting{o.written, v, o.opOf[max(0, len(begun)-1)]})
	}
	return found
}

// showing returns the sighting that is of the same bug as another, in no more circumstances.
func (o outcome) showing(other sighting) (sighting, bool) {
	for _, s := range o.sightings() {
		if explains(s.violation, other.violation) {
			return s, true
		}
	}
	return sighting{}, false
}
