// Package invariant judges a history by the rules that Nomad must keep whatever
// the jobs and the steps were. Everything here is a pure function of the history.
package invariant

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Violation is one breach of a rule.
type Violation struct {
	// Check is the stable name of the check that broke.
	Check   string `json:"check"`
	Message string `json:"message"`
	// Rule is set by invariants; a scenario's own checks stand for the scenario's rule.
	Rule string `json:"rule,omitempty"`
	// At is when it happened, on the history's clock.
	At history.Time `json:"at,omitempty"`
	// Allocs are the IDs of the allocations involved.
	Allocs []string `json:"allocs,omitempty"`
	// Job is what an invariant's violation is about, and Signs what had happened to it.
	Job   string   `json:"job,omitempty"`
	Signs []string `json:"signs,omitempty"`
}

// Unchecked is a check that could not be decided.
type Unchecked struct {
	Check  string `json:"check"`
	Reason string `json:"reason"`
}

// Findings is what the invariants make of a history.
type Findings struct {
	Violations []Violation
	Unchecked  []Unchecked
}

// Invariant is a rule with the code that checks it.
type Invariant struct {
	Check string
	Rule  string

	// always looks at the whole history, and settled at one moment at which the cluster had settled.
	always  func(*judge)
	settled func(*judge, history.Time)
}

// All lists the invariants.
func All() []Invariant {
	return []Invariant{
		resourcesExclusive, resourcesStable, placementFits, placementHasCause, stopHasCause,
		reschedulePaced, disconnectPaced, migrationPaced, updatePaced, drainWaits, noPanic, evaluationsFinish,
		serviceConverges, systemConverges, deploymentCounts, processesMatch, taskSeesJob, servicesMatch, settles,
	}
}

// Judge applies every invariant to a history.
func Judge(log *history.Log) Findings {
	j := newJudge(log)
	settled := log.MarksOf(history.Settled)
	for _, j.invariant = range All() {
		if j.invariant.always != nil {
			j.invariant.always(j)
		}
		if j.invariant.settled != nil && len(settled) == 0 {
			j.unchecked("the cluster never settled")
		}
	}
	for _, mark := range settled {
		j.judgeSettled(mark.At)
	}
	for i := range j.Violations {
		j.describe(&j.Violations[i])
	}
	slices.SortStableFunc(j.Violations, func(a, b Violation) int { return cmp.Compare(a.At, b.At) })
	return j.Findings
}

// judge collects the findings of one pass over a history.
type judge struct {
	*index
	Findings
	invariant Invariant
	reported  map[[2]string]bool
}

func newJudge(log *history.Log) *judge {
	return &judge{index: newIndex(log), reported: map[[2]string]bool{}}
}

func (j *judge) judgeSettled(t history.Time) {
	for _, j.invariant = range All() {
		if j.invariant.settled != nil {
			j.invariant.settled(j, t)
		}
	}
}

// violate reports a breach. One that lasts through several settled moments is reported once.
func (j *judge) violate(at history.Time, involved []*history.Alloc, format string, args ...any) {
	v := Violation{Check: j.invariant.Check, Rule: j.invariant.Rule, At: at, Message: fmt.Sprintf(format, args...)}
	for _, alloc := range involved {
		v.Allocs = append(v.Allocs, alloc.ID)
	}
	if j.isNew(v.Message) {
		j.Violations = append(j.Violations, v)
	}
}

func (j *judge) unchecked(format string, args ...any) {
	if reason := fmt.Sprintf(format, args...); j.isNew(reason) {
		j.Unchecked = append(j.Unchecked, Unchecked{j.invariant.Check, reason})
	}
}

func (j *judge) isNew(text string) bool {
	key := [2]string{j.invariant.Check, text}
	defer func() { j.reported[key] = true }()
	return !j.reported[key]
}

// specOf returns an allocation's job version and group, or notes that it cannot be judged.
func (j *judge) specOf(a *history.Alloc) (version, bool) {
	v, ok := j.versionOf(a)
	if !ok {
		j.unchecked("the job version of %s is not known", a.Label())
	}
	return v, ok
}

func involving(allocs ...*history.Alloc) []*history.Alloc { return allocs }
