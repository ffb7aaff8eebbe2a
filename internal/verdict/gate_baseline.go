package verdict

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// This file compares a scenario's violations with those that the baseline had.

func allBreaches(results []Result) (violations []Violation) {
	for _, r := range results {
		violations = append(violations, breaches(r)...)
	}
	return violations
}

// runPrefix is what a job's name gets on a cluster that is not the scenario's own.
var runPrefix = regexp.MustCompile(`^e2e-[a-z0-9]{6}-`)

// sameBug reports whether a violation in one run is what another was in another run.
func sameBug(a, b Violation) bool {
	// What one of the two was stored without cannot tell them apart.
	alike := func(x, y string) bool { return x == y || x == "" || y == "" }
	if !alike(runPrefix.ReplaceAllString(a.Job, ""), runPrefix.ReplaceAllString(b.Job, "")) {
		return false
	}
	if a.cause() != "" && b.cause() != "" {
		// A defect does not show in all its ways every time.
		return a.cause() == b.cause()
	}
	// Which client is struck is chance, so only an agent's role counts.
	return alike(a.Check, b.Check) && alike(a.Kind, b.Kind) && alike(a.Function, b.Function) && alike(a.Role, b.Role)
}

func (v Violation) cause() string {
	if v.Known == nil {
		return ""
	}
	return v.Known.Cause
}

// reached reports whether results with a verdict got as far as a check. A broken check can end a scenario before another's turn.
func reached(results []Result, check string) bool {
	return isInvariant(check) || slices.ContainsFunc(results, func(r Result) bool {
		return r.Verdict.Judged() && (r.RuleVerdict != Fail && r.RuleVerdict != Error || len(r.Checks) == 0 || slices.Contains(r.Checks, check))
	})
}

func (s *scenarioReview) compare(baseline *Run) {
	before := baseline.Of(s.name)
	was, is := allBreaches(before), allBreaches(s.results)
	switch {
	case !judged(before):
		lacked := slices.ContainsFunc(before, func(r Result) bool { return s.gate.releaseLacks(baseline, r) })
		if !lacked && slices.Contains(s.gate.Required, s.name) {
			for _, v := range is {
				s.object(v, Unjudged, "it is broken, and the baseline has no verdict to say whether that is new")
			}
		}
		return
	case !judged(s.results):
		if Worst(s.results) == Unsupported && len(was) == 0 {
			s.object(s.notRun(), Regressed, "it held on %s, and is now unsupported: %s", baseline.Label(), s.results[0].Reason)
		}
		return
	}

	regressed := false
	for _, v := range is {
		what := cmp.Or(v.Check, "the rule")
		switch {
		case slices.ContainsFunc(was, func(old Violation) bool { return sameBug(old, v) }) || !reached(before, v.Check):
		case isRaceOn(baseline, s.gate.Defects, v):
			s.remark(Noted, "%s held on %s, where it is listed as intermittent, and is now broken", what, baseline.Label())
		case slices.ContainsFunc(was, func(old Violation) bool { return old.Check == v.Check }):
			regressed = true
			s.object(v, Regressed, "%s is broken in a way that it was not on %s: %s", v.Way(), baseline.Label(), v.Message)
		default:
			regressed = true
			s.object(v, Regressed, "%s held on %s, and is now broken", what, baseline.Label())
		}
	}
	if len(was) > 0 && len(is) == 0 {
		s.remark(Mended, "it was broken on %s, and now holds", baseline.Label())
	} else if !regressed {
		s.remark(Same, "%s", wording.Either(len(is) == 0, "holds", "broken"))
	}
}

// isRaceOn reports whether a violation is of a defect that we list as intermittent for the baseline too, which may have escaped it by chance.
func isRaceOn(baseline *Run, defects Defects, v Violation) bool {
	return slices.ContainsFunc(defects.On(baseline.Nomad.Version), func(d Defect) bool {
		return !d.Users && d.Intermittent && d.Cause != "" && d.Cause == v.cause()
	})
}
