package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// UnsupportedCheck is what a user's entry names to accept that a scenario does not run.
const UnsupportedCheck = "unsupported"

// scenarioGate collects the gate's reasons for all runs of one scenario on one binary.
type scenarioGate struct {
	gate    Gate
	name    string
	run     *Run
	results []Result
	reasons []Reason
}

func (s *scenarioGate) add(topic Topic, format string, args ...any) {
	if r := (Reason{topic, s.run.Label(), s.name, fmt.Sprintf(format, args...)}); !slices.Contains(s.reasons, r) {
		s.reasons = append(s.reasons, r)
	}
}

func (s *scenarioGate) addUnlessAccepted(v Violation, topic Topic, format string, args ...any) {
	if v.userEntry == nil || s.gate.Strict && v.Check != UnsupportedCheck {
		s.add(topic, format, args...)
		return
	}
	s.add(TopicAccepted, "%s: %s%s", v.Check, v.userEntry.Note, v.userEntry.until())
}

// unsupported returns the violation that stands for "did not run", so that the user's file can accept that too.
func (s *scenarioGate) unsupported() Violation {
	v := Violation{Violation: invariant.Violation{Check: UnsupportedCheck}}
	s.gate.Defects.On(s.run.Nomad.Version).markKnown(s.name, &v, nil)
	return v
}

// violationsOf returns the violations that count against Nomad, which those of an error do not.
func violationsOf(results ...Result) (violations []Violation) {
	for _, r := range results {
		if r.Broke() {
			violations = append(violations, r.Violations...)
		}
	}
	return violations
}

func (s *scenarioGate) judgeFailures() {
	often := ""
	if len(s.results) > 1 {
		failures := where(s.results, func(r Result) bool { return r.Verdict == Fail })
		often = fmt.Sprintf(" (failed in %d of %d runs)", len(failures), len(s.results))
	}
	reported := map[string]bool{}
	for _, r := range s.results {
		for _, v := range violationsOf(r) {
			switch {
			case v.Known != nil && v.userEntry == nil && !s.gate.Strict:
				s.add(TopicKnown, "%s", v.Known)
			case !reported[v.CheckAndKind()]:
				// Report each check and kind once. An accepted violation must not hide one that is not accepted.
				reported[v.CheckAndKind()] = v.userEntry == nil || s.gate.Strict
				s.addUnlessAccepted(v, TopicFailed, "%s%s", strings.Trim(v.Check+": "+v.Message, ": "), often)
			}
		}
		for _, note := range r.Fixed {
			s.add(TopicNotes, "this listed defect did not show: %s", note)
		}
		if r.damage != "" {
			s.add(TopicNoVerdict, "%s", r.damage)
		}
	}
}

func hasVerdict(results []Result) bool {
	return slices.ContainsFunc(results, func(r Result) bool { return r.Verdict.Judged() && !r.orphan })
}

// releaseLacks reports whether a result is unsupported because of the release, and the catalogue agrees. A result with
// a history found that out while it ran, so the catalogue cannot know.
func (g Gate) releaseLacks(run *Run, r Result) bool {
	return r.Verdict == Unsupported && r.Lacks == ReleaseLacks && (g.Lacks == nil || r.Folder != "" || g.Lacks(r.Name, run.Nomad.Version))
}

func (s *scenarioGate) requireVerdict() {
	if !slices.ContainsFunc(s.results, func(r Result) bool { return !r.orphan }) {
		s.add(TopicNoVerdict, "it did not run")
	}
	// A required scenario may be unsupported because of the release, but not because of the target.
	excused := hasVerdict(s.results) || slices.ContainsFunc(s.results, func(r Result) bool { return s.gate.releaseLacks(s.run, r) })
	for _, r := range s.results {
		switch {
		case r.damage != "": // judgeFailures has reported it
		case r.Verdict == Error:
			s.add(TopicNoVerdict, "error: %s", r.Reason)
		case r.Verdict != Unsupported || excused:
		case r.Lacks == ReleaseLacks:
			s.addUnlessAccepted(s.unsupported(), TopicNoVerdict, "its result says that the release lacks what it needs, which is not so: %s", r.Reason)
		default:
			s.addUnlessAccepted(s.unsupported(), TopicNoVerdict, "the target cannot run it: %s", r.Reason)
		}
	}
}
