package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// UnsupportedCheck is what a user's entry names to accept that a scenario does not run.
const UnsupportedCheck = "unsupported"

// scenarioReview is the gate's look at all the runs of one scenario on one binary.
type scenarioReview struct {
	gate    Gate
	name    string
	run     *Run
	results []Result
	remarks []Remark
}

func (s *scenarioReview) remark(topic Topic, format string, args ...any) {
	if r := (Remark{topic, s.run.Label(), s.name, fmt.Sprintf(format, args...)}); !slices.Contains(s.remarks, r) {
		s.remarks = append(s.remarks, r)
	}
}

// object makes a remark about a violation, unless the user's file accepts it.
func (s *scenarioReview) object(v Violation, topic Topic, format string, args ...any) {
	if v.accepted == nil || s.gate.Strict && v.Check != UnsupportedCheck {
		s.remark(topic, format, args...)
		return
	}
	until := ""
	if expires := v.accepted.Expires; !expires.IsZero() {
		until = ", until " + expires.Format(time.DateOnly)
	}
	s.remark(Accepted, "%s: %s%s", cmp.Or(v.Check, "a failure"), v.accepted.Note, until)
}

// notRun stands for the scenario's being unsupported, which the user's file can accept like a violation.
func (s *scenarioReview) notRun() Violation {
	v := Violation{Violation: invariant.Violation{Check: UnsupportedCheck}}
	s.gate.Defects.On(s.run.Nomad.Version).recognise(s.name, &v, nil)
	return v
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
		for _, v := range breaches(r) {
			switch {
			case v.Known != nil && v.accepted == nil && !s.gate.Strict:
				s.remark(Tolerated, "%s", v.Known)
			case !objected[v.Way()]:
				// One that is accepted must not stand for another of its kind that is not.
				objected[v.Way()] = v.accepted == nil || s.gate.Strict
				s.object(v, Failed, "%s%s", cmp.Or(strings.Trim(v.Check+": "+v.Message, ": "), "Nomad broke a rule"), often)
			}
		}
		for _, note := range r.Fixed {
			s.remark(Noted, "this listed defect did not show: %s", note)
		}
		if r.flaw != "" {
			s.remark(Unjudged, "%s", r.flaw)
		}
	}
}

func judged(results []Result) bool {
	return slices.ContainsFunc(results, func(r Result) bool { return r.Verdict.Judged() && !r.unclaimed })
}

// releaseLacks reports whether a result says that the release lacks what the scenario needs, and that is so.
// One with a history found it out on its way.
func (g Gate) releaseLacks(run *Run, r Result) bool {
	return r.Verdict == Unsupported && r.Lacks == ReleaseLacks && (g.Lacks == nil || r.Folder != "" || g.Lacks(r.Name, run.Nomad.Version))
}

func (s *scenarioReview) judgeCoverage() {
	if !slices.ContainsFunc(s.results, func(r Result) bool { return !r.unclaimed }) {
		s.remark(Unjudged, "it did not run")
	}
	// Only the release's own lack excuses a scenario.
	excused := judged(s.results) || slices.ContainsFunc(s.results, func(r Result) bool { return s.gate.releaseLacks(s.run, r) })
	for _, r := range s.results {
		switch {
		case r.Verdict == Error && r.flaw == "":
			s.remark(Unjudged, "error: %s", r.Reason)
		case r.Verdict != Unsupported || excused:
		case r.Lacks == ReleaseLacks:
			s.object(s.notRun(), Unjudged, "its result says that the release lacks what it needs, which is not so: %s", r.Reason)
		default:
			s.object(s.notRun(), Unjudged, "the target cannot run it: %s", r.Reason)
		}
	}
}
