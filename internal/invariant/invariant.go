// Package invariant judges a history by the rules that Nomad must keep whatever
// the jobs and the steps were. Everything here is a pure function of the history.
package invariant

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Unchecked is a check that could not be decided.
type Unchecked = history.Unchecked

// Findings is the result of judging a history.
type Findings struct {
	Violations []Violation
	Unchecked  []Unchecked
}

// Invariant is a rule with the code that checks it.
type Invariant struct {
	Check string
	Rule  string
	// Docs is the path of the page of Nomad's documentation that promises it.
	Docs string
	// Kinds are the ways in which it can break. Users' files name them, so none is ever renamed.
	Kinds []string

	// always looks at the whole history, and settled at one moment at which the cluster had settled.
	always  func(*judge)
	settled func(*judge, history.Time)
	// alloc looks at the life of each allocation, and placement at that of each that did not come with a snapshot.
	alloc, placement func(*judge, *allocSeries)
	// due lists the work that it waits for. What is owed and overdue at a settled moment breaks it.
	due func(deadlines, history.Time) []Pending
	// needs returns why a history cannot be judged by it at all, or nothing.
	needs func(*history.Header) string
}

// URL is the address of the page that promises it.
func (i Invariant) URL() string { return "https://developer.hashicorp.com/nomad/" + i.Docs }

func (i Invariant) lacks(h *history.Header) string {
	if i.needs == nil {
		return ""
	}
	return i.needs(h)
}

func (i Invariant) needsSettling() bool { return i.settled != nil || i.due != nil }

func inspections(h *history.Header) string {
	return wording.Either(h.Inspected, "", "the history was stored without what it needs")
}

func hostInspections(h *history.Header) string {
	return cmp.Or(inspections(h), wording.Either(h.Witnessed, "", noHosts))
}

func commands(h *history.Header) string {
	return cmp.Or(inspections(h), wording.Either(h.HasCommands, "", "commands are recorded only on local clusters"))
}

// All lists the invariants.
func All() []Invariant {
	return []Invariant{
		resourcesExclusive, resourcesStable, placementFits, placementHasCause, stopHasCause,
		reschedulePaced, disconnectPaced, migrationPaced, updatePaced, drainWaits, noPanic, evaluationsFinish,
		serviceConverges, systemConverges, deploymentCounts, processesMatch, taskSeesJob, servicesMatch, settles,
		batchConverges, resourcesGranted, choiceRight, scoresRight,
		jobStatusDerived, allocStatusDerived, indexesDistinct, versionsAdvance,
		restartPaced, tasksOrdered, killPaced, healthPaced, deploymentFollowsPolicy, periodicPaced, settingsKept, collectionSafe,
		taskHasItsShare, templatesFollowed, hostsCleanedUp, restartHarmless, commandsObeyed, writesKept, planForetells,
		runtimesCleanedUp, networksMatch, volumeCallsSafe, volumesFollowAllocs,
	}
}

// Judge applies every invariant to each epoch of a history.
func Judge(log *history.Log) (all Findings) {
	if log.NoCluster {
		return all
	}
	for _, epoch := range log.Epochs() {
		j := newJudge(epoch)
		j.judgeEpoch(epoch.ReplacedAt != log.ReplacedAt)
		all.Violations = append(all.Violations, j.Violations...)
		for _, u := range j.Unchecked {
			if !slices.Contains(all.Unchecked, u) {
				all.Unchecked = append(all.Unchecked, u)
			}
		}
	}
	return all
}

func (j *judge) judgeEpoch(replacedLater bool) {
	for _, invariant := range All() {
		j.invariant = &invariant
		if lack := j.invariant.lacks(&j.Header); lack != "" {
			j.unchecked("%s", lack)
			continue
		}
		if j.invariant.always != nil {
			j.invariant.always(j)
		}
		if j.invariant.needsSettling() && len(j.settled) == 0 {
			j.unchecked("the cluster never settled%s", wording.Either(replacedLater, " before the servers' state was replaced", ""))
		}
	}
	j.judgeAllocs()
	for _, t := range j.settled {
		j.judgeSettled(t)
	}
	for _, u := range j.skipped {
		u.DecidedLater = j.reported[[2]string{u.Check, u.Reason}] < j.moment
		j.Unchecked = append(j.Unchecked, u)
	}
	for i := range j.Violations {
		j.describe(&j.Violations[i])
	}
	slices.SortStableFunc(j.Violations, func(a, b Violation) int { return cmp.Compare(a.At, b.At) })
}

// judge collects the findings of one pass over a history.
type judge struct {
	*queries
	Findings
	// invariant is the one being applied, of those for which the history has what they need.
	invariant *Invariant
	decidable []*Invariant
	// moment counts the settled moments so far, and reported has the latest at which each finding was made.
	moment   int
	reported map[[2]string]int
	skipped  []Unchecked
}

func newJudge(log *history.Log) *judge {
	j := &judge{queries: newQueries(log), reported: map[[2]string]int{}}
	for _, invariant := range All() {
		if invariant.lacks(&log.Header) == "" {
			j.decidable = append(j.decidable, &invariant)
		}
	}
	return j
}

// judgeAllocs makes one pass for all the invariants. A long history does not fit in the processor's caches, so a pass for
// each would spend most of its time waiting for memory.
func (j *judge) judgeAllocs() {
	for _, s := range j.Allocs.All {
		for _, j.invariant = range j.decidable {
			if j.invariant.alloc != nil {
				j.invariant.alloc(j, s)
			}
			if j.invariant.placement != nil && !inherited(j, s) {
				j.invariant.placement(j, s)
			}
		}
	}
	rank := map[string]int{}
	for i, invariant := range All() {
		rank[invariant.Check] = i
	}
	slices.SortStableFunc(j.Violations, func(a, b Violation) int { return rank[a.Check] - rank[b.Check] })
	slices.SortStableFunc(j.Unchecked, func(a, b Unchecked) int { return rank[a.Check] - rank[b.Check] })
}

func (j *judge) judgeSettled(t history.Time) {
	j.moment++
	for _, j.invariant = range j.decidable {
		if j.invariant.settled != nil {
			j.invariant.settled(j, t)
		}
		if j.invariant.due != nil {
			j.reportOverdue(j.invariant.due(deadlines{j.queries}, t), t)
		}
	}
}

// violate reports a violation. One that lasts through several settled moments is reported once. One that ends and comes
// back is reported again, since it may have another cause the second time.
func (j *judge) violate(kind string, at history.Time, subject history.Subject, format string, args ...any) {
	if !slices.Contains(j.invariant.Kinds, kind) {
		panic(fmt.Sprintf("%s does not list the kind %q", j.invariant.Check, kind))
	}
	v := Violation{Check: j.invariant.Check, Kind: kind, Rule: j.invariant.Rule, At: at, Subject: subject, Message: fmt.Sprintf(format, args...)}
	if last, before := j.note(v.Message); !before || last < j.moment-1 {
		j.Violations = append(j.Violations, v)
	}
}

func (j *judge) unchecked(format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	if _, before := j.note(reason); !before {
		j.Unchecked = append(j.Unchecked, Unchecked{Check: j.invariant.Check, Reason: reason})
	}
}

// skip notes a check that cannot be made at this settled moment, but may be at a later one.
func (j *judge) skip(reason string) {
	reason = "when the cluster settled, " + reason
	if _, before := j.note(reason); !before {
		j.skipped = append(j.skipped, Unchecked{Check: j.invariant.Check, Reason: reason})
	}
}

// note remembers a finding, and returns the moment at which it was last made.
func (j *judge) note(text string) (last int, before bool) {
	key := [2]string{j.invariant.Check, text}
	last, before = j.reported[key]
	j.reported[key] = j.moment
	return last, before
}

// specOf returns an allocation's job version and group, or notes that it cannot be judged.
func (j *judge) specOf(a *history.Alloc) (version, bool) {
	v, ok := j.versionOf(a)
	if !ok {
		j.unchecked("the job version of %s is not known", a.Label())
	}
	return v, ok
}
