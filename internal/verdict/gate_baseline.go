package verdict

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func sameBug(a, b Violation) bool {
	// Older results and histories do not store these fields, so an empty one matches any value.
	same := func(x, y string) bool { return x == y || x == "" || y == "" }
	if !same(compare.JobName(a.Job), compare.JobName(b.Job)) {
		return false
	}
	if a.cause() != "" && b.cause() != "" {
		// One defect can break different checks on different runs.
		return a.cause() == b.cause()
	}
	// It is chance which agent is affected, so compare roles and not names.
	return a.Check == b.Check && same(a.Kind, b.Kind) && same(a.Function, b.Function) && same(a.Role, b.Role)
}

func (v Violation) cause() string {
	if v.Known == nil {
		return ""
	}
	return v.Known.Cause
}

// reached reports whether some run got as far as a check. A broken check can end a scenario before later ones.
func reached(results []Result, check string) bool {
	return isInvariant(check) || slices.ContainsFunc(results, func(r Result) bool {
		return r.Verdict.Judged() && (r.RuleVerdict != Fail && r.RuleVerdict != Error || len(r.Checks) == 0 || slices.Contains(r.Checks, check))
	})
}

func (s *scenarioGate) compare(baseline *Run) {
	before := baseline.Of(s.name)
	was, is := violationsOf(before...), violationsOf(s.results...)
	switch {
	case !hasVerdict(before):
		lacked := slices.ContainsFunc(before, func(r Result) bool { return s.gate.releaseLacks(baseline, r) })
		if !lacked && slices.Contains(s.gate.Required, s.name) {
			for _, v := range is {
				// Otherwise each new scenario that shows an old defect would put every stored baseline out of date.
				if len(before) == 0 && baseline.predates(s.name) && listedOn(baseline, s.gate.Defects, v) != nil {
					s.add(TopicNotes, "it is newer than the baseline, whose release is listed as having the same defect")
				} else {
					s.addUnlessAccepted(v, TopicNoVerdict, "it is broken, and the baseline has no verdict to say whether that is new")
				}
			}
		}
		return
	case !hasVerdict(s.results):
		if Worst(s.results) == Unsupported && len(was) == 0 {
			s.addUnlessAccepted(s.unsupported(), TopicRegressed, "it held on %s, and is now unsupported: %s", baseline.Label(), s.results[0].Reason)
		}
		return
	}

	regressed := false
	var quoted []Violation
	for _, v := range is {
		switch {
		case slices.ContainsFunc(was, func(old Violation) bool { return sameBug(old, v) }) || !reached(before, v.Check):
		// The baseline may have passed by chance. If the defect has come to show every time, the comparison of outcomes says so.
		case s.showsByChance(baseline, v):
			s.add(TopicNotes, "%s held on %s, where it is listed as a defect that can show by chance, and is now broken", v.Check, baseline.Label())
		case slices.ContainsFunc(was, func(old Violation) bool { return old.Check == v.Check }):
			regressed = true
			// Each repeat has the violation again, with other IDs in its message.
			if !slices.ContainsFunc(quoted, func(q Violation) bool {
				return q.CheckAndKind() == v.CheckAndKind() && sameBug(q, v) && q.userEntry == nil && v.userEntry == nil
			}) {
				quoted = append(quoted, v)
				s.addUnlessAccepted(v, TopicRegressed, "%s is broken in a way that it was not on %s: %s", v.CheckAndKind(), baseline.Label(), v.Message)
			}
		default:
			regressed = true
			s.addUnlessAccepted(v, TopicRegressed, "%s held on %s, and is now broken", v.Check, baseline.Label())
		}
	}
	switch held := len(was) > 0 && len(is) == 0; {
	case held && slices.ContainsFunc(was, func(old Violation) bool { return !s.showsByChance(s.run, old) }):
		s.add(TopicFixed, "it was broken on %s, and now holds", baseline.Label())
	case held:
		s.add(TopicNotes, "it was broken on %s by a defect that can show by chance and is still listed, and now holds", baseline.Label())
	case !regressed:
		s.add(TopicSame, "%s", wording.Either(len(is) == 0, "holds", "broken"))
	}
}

// showsByChance reports whether a violation is of a defect that we list for a run's release, and that this scenario
// need not show. Only a scenario that is written for a defect shows it every time, and not even that if it is intermittent.
func (s *scenarioGate) showsByChance(run *Run, v Violation) bool {
	return slices.ContainsFunc(listedOn(run, s.gate.Defects, v), func(d Defect) bool {
		return d.Intermittent || !d.names(s.name) || s.results[0].Family() == GeneratedFamily
	})
}

// CompareScenario compares one scenario as the gate would, and also returns its first regression, if it has one.
// It judges the baseline's histories of that scenario again, and changes none of the runs.
func (g Gate) CompareScenario(name string, baseline []*Run, candidate *Run) (c Comparison, regression string) {
	for _, run := range baseline {
		g.Baseline = append(g.Baseline, run.Only(name))
	}
	candidate = candidate.Only(name)
	for _, run := range g.Baseline {
		g.rejudgeRun(run, false)
	}
	_ = candidate.ReadOutcomes() // a result with no outcome is not compared
	c = Compare(MergeByBinary(g.Baseline)[0], candidate, g.Defects)
	s := scenarioGate{gate: g, name: name, run: candidate, results: candidate.Results}
	s.compare(c.Old)
	if regressed := (Decision{Reasons: s.reasons}).About(TopicRegressed); len(regressed) > 0 {
		regression = regressed[0].Text
	}
	return c, regression
}

// listedOn returns our entries for a run's release that have the violation's cause.
func listedOn(run *Run, defects Defects, v Violation) (entries Defects) {
	for _, d := range defects.On(run.Nomad.Version) {
		if !d.FromUser && d.Cause != "" && d.Cause == v.cause() {
			entries = append(entries, d)
		}
	}
	return entries
}

// judgeChanges refuses a confirmed change. What is left open has no verdict only in the release profile, since a pipeline
// that makes no repeats would otherwise never ship.
func (g Gate) judgeChanges(c Comparison) (reasons []Reason) {
	add := func(topic Topic, format string, args ...any) {
		reasons = append(reasons, Reason{Topic: topic, Release: c.New.Label(), Text: fmt.Sprintf(format, args...)})
	}
	for _, change := range c.Confirmed() {
		add(TopicChanged, "%s", change)
	}
	for _, accepted := range c.Accepted {
		add(TopicAccepted, "%s: %s%s", accepted.Change, accepted.Entry.Note, accepted.Entry.until())
	}
	open := wording.Either(g.Thorough, TopicNoVerdict, TopicNotes)
	if n := len(c.Unconfirmed()); n > 0 {
		add(open, "%s from the baseline may be chance, and must be repeated", wording.Count(n, "difference"))
	}
	if n := len(c.Missing); n > 0 {
		add(open, "the baseline has no outcome to compare with for %s, such as %s", wording.Count(n, "scenario"), c.Missing[0])
	}
	return reasons
}

func (d Defect) until() string {
	return wording.Either(d.Expires.IsZero(), "", ", until "+d.Expires.Format(time.DateOnly))
}
