package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// UnsupportedCheck is what a user's entry names to accept that a scenario does not run.
const UnsupportedCheck = "unsupported"

// scenarioReview is the gate's look at all the runs of one scenario on one binary.
type scenarioReview struct {
	gate    Gate
	name    string
	run     *Run
	results []Result
	users   Defects
	remarks []Remark
}

func (s *scenarioReview) remark(topic Topic, format string, args ...any) {
	if r := (Remark{topic, s.run.Label(), s.name, fmt.Sprintf(format, args...)}); !slices.Contains(s.remarks, r) {
		s.remarks = append(s.remarks, r)
	}
}

// object makes a remark, unless the user's file accepts the check.
func (s *scenarioReview) object(check string, topic Topic, format string, args ...any) {
	defect := s.users.covering(check)
	if defect == nil || s.gate.Strict && check != UnsupportedCheck {
		s.remark(topic, format, args...)
		return
	}
	until := ""
	if !defect.Expires.IsZero() {
		until = ", until " + defect.Expires.Format(time.DateOnly)
	}
	s.remark(Accepted, "%s: %s%s", cmp.Or(check, "a failure"), defect.Note, until)
}

// lapsed says whether only an expired entry lists a check, which a run made before that day still calls known.
func (s *scenarioReview) lapsed(check string) bool {
	version := s.run.Nomad.Version
	return s.gate.Defects.For(s.name, version).covering(check) == nil &&
		slices.ContainsFunc(s.gate.Defects, func(d Defect) bool { return d.isAbout(s.name, version) && d.covers(check) })
}

// breaches returns a result's violations, and never none for a result that says that a rule broke.
func breaches(r Result) []Violation {
	if !r.Broke() {
		return nil
	}
	if len(r.Violations) == 0 {
		return []Violation{{}}
	}
	return r.Violations
}

func (s *scenarioReview) judgeFailures() {
	failures := 0
	for _, r := range s.results {
		if r.Verdict == Fail {
			failures++
		}
	}
	often := ""
	if len(s.results) > 1 {
		often = fmt.Sprintf(" (failed in %d of %d runs)", failures, len(s.results))
	}
	objected := map[string]bool{}
	for _, r := range s.results {
		// In a strict run, the known defects alone can be what failed.
		onlyKnown := !slices.ContainsFunc(breaches(r), func(v Violation) bool { return v.Known == nil })
		for _, v := range breaches(r) {
			counts := s.gate.Strict || r.Verdict == Fail && (v.Known == nil || onlyKnown) || s.lapsed(v.Check)
			if !counts && s.users.covering(v.Check) == nil {
				s.remark(Tolerated, "%s", cmp.Or(v.Known, &Note{Reason: "a listed defect"}))
			} else if !objected[v.Check] {
				objected[v.Check] = true
				s.object(v.Check, Failed, "%s%s", cmp.Or(strings.Trim(v.Check+": "+v.Message, ": "), "Nomad broke a rule"), often)
			}
		}
		for _, note := range r.Fixed {
			s.remark(Noted, "this listed defect did not show: %s", note)
		}
	}
}

func judged(results []Result) bool {
	return slices.ContainsFunc(results, func(r Result) bool { return r.Verdict.Judged() })
}

func (s *scenarioReview) judgeCoverage() {
	if len(s.results) == 0 {
		s.remark(Unjudged, "it did not run")
	}
	// Only the release's own lack excuses a scenario, and a result must say so.
	excused := judged(s.results) || slices.ContainsFunc(s.results, func(r Result) bool { return r.Verdict == Unsupported && r.Lacks == ReleaseLacks })
	for _, r := range s.results {
		if r.Verdict == Error {
			s.remark(Unjudged, "error: %s", r.Reason)
		} else if r.Verdict == Unsupported && !excused {
			s.object(UnsupportedCheck, Unjudged, "the target cannot run it: %s", r.Reason)
		}
	}
}

func brokenChecks(results []Result) []string {
	var checks []string
	for _, r := range results {
		for _, v := range breaches(r) {
			checks = append(checks, v.Check)
		}
	}
	slices.Sort(checks)
	return slices.Compact(checks)
}

// held says whether results that have a verdict show that a check held.
func held(results []Result, check string) bool {
	broken := brokenChecks(results)
	if len(broken) == 0 {
		return true
	}
	// A result need not name what broke.
	if check == "" || slices.Contains(broken, "") || slices.Contains(broken, check) {
		return false
	}
	// A broken check can end a scenario before this one's turn.
	return isInvariant(check) || slices.ContainsFunc(results, func(r Result) bool {
		return r.Verdict.Judged() && (r.RuleVerdict != Fail && r.RuleVerdict != Error || len(r.Checks) == 0 || slices.Contains(r.Checks, check))
	})
}

func (s *scenarioReview) compare(baseline *Run) {
	before := baseline.Of(s.name)
	was, is := brokenChecks(before), brokenChecks(s.results)
	switch {
	case !judged(before):
		lacked := slices.ContainsFunc(before, func(r Result) bool { return r.Lacks == ReleaseLacks })
		if !lacked && slices.Contains(s.gate.Required, s.name) {
			for _, check := range is {
				s.object(check, Unjudged, "it is broken, and the baseline has no verdict to say whether that is new")
			}
		}
		return
	case !judged(s.results):
		if Worst(s.results) == Unsupported && len(was) == 0 {
			s.object(UnsupportedCheck, Regressed, "it held on %s, and is now unsupported: %s", baseline.Label(), s.results[0].Reason)
		}
		return
	}

	// Where the baseline has a listed race, its check may have held by chance.
	racy := slices.DeleteFunc(s.gate.Defects.For(s.name, baseline.Nomad.Version), func(d Defect) bool { return !d.Intermittent || d.Users })
	regressed := false
	for _, check := range is {
		switch {
		case !held(before, check):
		case racy.covering(check) != nil:
			s.remark(Noted, "%s held on %s, where it is listed as intermittent, and is now broken", cmp.Or(check, "the rule"), baseline.Label())
		default:
			regressed = true
			s.object(check, Regressed, "%s held on %s, and is now broken", cmp.Or(check, "the rule"), baseline.Label())
		}
	}
	if len(was) > 0 && len(is) == 0 {
		s.remark(Mended, "it was broken on %s, and now holds", baseline.Label())
	} else if !regressed {
		s.remark(Same, "%s", wording.Either(len(is) == 0, "holds", "broken"))
	}
}
