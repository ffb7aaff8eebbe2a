// Package explore looks for bugs that nobody has reported: it generates sequences of steps, judges them by the
// invariants, and shrinks those that fail into repro files.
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
	// With has the runtimes that jobs may use: docker, bridge and csi.
	With []string
}

// AgentsPerCore is higher than for the catalogue, since generated sequences spend more of their time waiting.
const AgentsPerCore = 28

const (
	// shrinkTime, or a third of the whole time if that is less, is reserved for shrinking at the end.
	shrinkTime = 3 * time.Minute
	// reruns is how often a finished file is run, to see how often it shows.
	reruns = 3
	// maxShrinking limits how many findings are shrunk at once, so that some get finished.
	maxShrinking = 5
	// agentsPerPlan is roughly the mean size of a plan's cluster.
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
	// waiting has the failures that no finding explains yet.
	waiting []*finding
	// runs counts all runs, searched those of the search, and noVerdict those that ended in an error.
	runs, searched, noVerdict int
	lastError                 string
	errs                      error
}

// Run explores the session's one release, records a result for each finding, and writes their files.
func Run(session *runner.Session, options Options, console io.Writer) error {
	run := session.Runs[0]
	e := &explorer{Options: options, session: session, run: run, console: console, began: time.Now(), generator: newGenerator(options.Seed, run.Nomad.Version, options.With)}
	fmt.Fprintf(console, "Exploring for %s with the seed %d.\n", e.For, e.Seed)
	search, stop := context.WithTimeout(session.Context(), e.For-min(shrinkTime, e.For/3))
	defer stop()
	searchers := max(1, int(float64(session.Capacity())/agentsPerPlan))
	for i := range searchers {
		// Most searchers pause while findings are shrunk, since a finding is of little use until it is short.
		e.working.Go(func() { e.search(search, float64(i)/float64(searchers)) })
	}
	done := make(chan struct{})
	go e.reportProgress(done)
	e.working.Wait()
	close(done)
	return e.finish()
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

// search runs plans. The higher its rank, from 0 to 1, the fewer findings being shrunk it takes to pause it.
func (e *explorer) search(ctx context.Context, rank float64) {
	searchEnds, _ := ctx.Deadline()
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

		out, ran := e.attempt(plan, searchEnds)
		if !ran {
			return
		}
		e.mu.Lock()
		e.searched++
		if out.log != nil && !out.result.Untrusted {
			e.generator.learn(out.Plan, transitions(out.log), out.result.Verdict == verdict.Pass)
		}
		failures := out.failures()
		keepsResult := max(0, slices.IndexFunc(failures, func(s failure) bool { return s.violation.Known == nil }))
		for i, s := range failures {
			f := &finding{failure: s, seen: 1}
			// The violation may never show again, so keep this run's result until a rerun replaces it.
			if i == keepsResult {
				f.result, out.result = out.result, verdict.Result{}
			}
			e.waiting = append(e.waiting, f)
		}
		e.dispatch()
		e.mu.Unlock()
		e.session.Discard(e.run, out.result)
	}
}

// dispatch merges the waiting failures into findings that explain them, and starts shrinking others.
func (e *explorer) dispatch() {
	// Shrink new findings before known ones, and short plans first.
	slices.SortStableFunc(e.waiting, func(a, b *finding) int { return a.shrinkOrder() - b.shrinkOrder() })
	e.waiting = slices.DeleteFunc(e.waiting, func(next *finding) bool {
		if i := slices.IndexFunc(e.findings, func(f *finding) bool { return covers(f.violation, next.violation) }); i >= 0 {
			e.merge(next, e.findings[i])
			return true
		}
		// One that is being shrunk may yet turn out to explain it.
		related := slices.ContainsFunc(e.findings, func(f *finding) bool { return !f.done() && explains(next.violation, f.violation) })
		if related || e.shrinking() >= maxShrinking || e.overdue() {
			return false
		}
		e.findings = append(e.findings, next)
		e.working.Go(func() { e.investigate(next) })
		return true
	})
}

func (e *explorer) merge(f, into *finding) {
	into.seen += f.seen
	e.session.Discard(e.run, f.result)
}

func (f *finding) shrinkOrder() int {
	order := f.lastOp + len(f.violation.Signs)
	if f.known() {
		order += 100
	}
	return order
}

// investigate shrinks a finding, and measures how often it shows.
func (e *explorer) investigate(f *finding) {
	// Stop running a finding's plans once another finding covers it.
	covered := func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.coveredBy(f) != nil
	}
	s := shrinker{best: f.failure, improved: func(better failure) {
		e.mu.Lock()
		defer e.mu.Unlock()
		f.failure = better
		e.dispatch()
	}, try: func(plan Plan, best failure) (failure, bool) {
		if e.overdue() || covered() {
			return failure{}, false
		}
		out, _ := e.attempt(plan, e.began.Add(e.For))
		defer e.session.Discard(e.run, out.result)
		return out.sameFailure(best)
	}}
	s.shrink()
	if !covered() {
		e.rerun(f)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if other := e.coveredBy(f); other != nil {
		e.merge(f, other)
		e.findings = slices.DeleteFunc(e.findings, func(other *finding) bool { return other == f })
	} else {
		e.publish(f)
		fmt.Fprintln(e.console, f.line())
	}
	e.dispatch()
}

// coveredBy returns another finding that covers f, or nil.
func (e *explorer) coveredBy(f *finding) *finding {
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
	best := f.failure
	var running sync.WaitGroup
	for range reruns {
		running.Go(func() {
			out, _ := e.attempt(best.Plan, time.Time{})
			again, shown := out.sameFailure(best)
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

// pickTimeout is short, since a plan that finds nothing to pick ends there anyway.
const pickTimeout = 2 * time.Second

// longestWait covers a plan's timers. A cluster that is busy for longer is in a loop, and takes CPU from other runs.
const longestWait = 75 * time.Second

// attempt runs a plan, unless it is still waiting for room at startBy. A shrinker queues many runs at once, which would
// otherwise go on for long after the time is up.
func (e *explorer) attempt(plan Plan, startBy time.Time) (out outcome, ran bool) {
	out = outcome{written: plan.write(e.run.Nomad.Version)}
	script, err := out.file.Script("the plan")
	if err != nil {
		out.result = verdict.Result{Verdict: verdict.Error, Reason: err.Error(), Untrusted: true}
	} else {
		c := script.Case("", repro.Options{Patience: pickTimeout})
		c.Name, c.Wait, c.StartBy = verdict.ExploreFamily+"/attempt", longestWait, startBy
		out.result, out.log = e.session.Attempt(e.run, c, func() { ran = true })
		if !ran && !startBy.IsZero() && !time.Now().Before(startBy) {
			return out, false
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.runs++; out.result.Verdict == verdict.Error && out.failures() == nil && e.session.Context().Err() == nil {
		e.noVerdict, e.lastError = e.noVerdict+1, out.result.Reason
		e.saveError(out)
	}
	return out, true
}

// failures returns, for each job, each known defect and the first violation that is not one. Violations after a new bug
// may be mere consequences of it. Those of a known defect are already attributed to it.
func (o outcome) failures() (found []failure) {
	if o.result.Untrusted {
		return nil
	}
	for _, v := range o.result.Violations {
		if slices.ContainsFunc(found, func(s failure) bool {
			return s.violation.Job == v.Job && (s.violation.Known == nil || v.Known != nil && *s.violation.Known == *v.Known)
		}) {
			continue
		}
		begun := slices.DeleteFunc(o.log.MarksOf(history.Step), func(m history.State[history.Mark]) bool {
			return m.At > v.At || !strings.HasPrefix(m.Value.Text, repro.StepMark)
		})
		found = append(found, failure{o.written, v, o.opOf[max(0, len(begun)-1)]})
	}
	return found
}

// sameFailure returns the failure that has the same bug as other, and no signs that other lacks.
func (o outcome) sameFailure(other failure) (failure, bool) {
	for _, s := range o.failures() {
		if explains(s.violation, other.violation) {
			return s, true
		}
	}
	return failure{}, false
}
