package verdict

import (
	"cmp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// Judge gives verdicts.
type Judge struct {
	Defects Defects
	// Strict has known defects count as failures.
	Strict bool
}

// Decide completes a result from the history of its run, which is nil if there
// was none. It gives the same answer for a result that it has decided before.
func (j Judge) Decide(r Result, nomad release.Version, log *history.Log) Result {
	r = gather(r, log)
	listed := j.Defects.On(nomad)
	failed := false
	for i := range r.Violations {
		listed.recognise(r.Name, &r.Violations[i], log)
		failed = failed || r.Violations[i].Known == nil || j.Strict
	}
	failed = failed && !r.Untrusted

	switch {
	case slices.ContainsFunc(r.Violations, Violation.Own) && !r.Untrusted:
		r.RuleVerdict = Fail
	case r.Lacks != "":
		r.RuleVerdict = Unsupported
	case r.Reason != "":
		r.RuleVerdict = Error
	default:
		r.RuleVerdict = Pass
	}
	if r.Fixed = nil; r.Reason == "" && r.Lacks == "" {
		r.Fixed = listed.absentFrom(r, log)
	}
	switch {
	case failed:
		r.Verdict = Fail
	case r.Lacks != "":
		r.Verdict = Unsupported
	// A run that a listed panic has ended is no mishap.
	case r.Reason != "" && (r.Untrusted || !log.Crashed()):
		r.Verdict = Error
	case len(r.Fixed) > 0:
		r.Verdict = Fixed
	case len(r.Violations) > 0:
		r.Verdict = Known
	default:
		r.Verdict = Pass
	}
	return r
}

// gather fills in what the scenario's own checks and the invariants have found, and what cut the run short.
func gather(r Result, log *history.Log) Result {
	var own []invariant.Violation
	for _, v := range r.Violations {
		if v.Own() {
			own = append(own, v.Violation)
		}
	}
	r.Unchecked = slices.DeleteFunc(slices.Clone(r.Unchecked), func(u history.Unchecked) bool { return isInvariant(u.Check) })
	if log == nil && r.Lacks == "" || r.Untrusted {
		r.Reason, r.Untrusted = cmp.Or(r.Reason, "there is no record to judge by"), true
	}

	found := own
	if log != nil {
		if err := log.Incomplete(); err != nil && !r.Untrusted {
			r.Reason, r.Untrusted = err.Error(), true
		} else if marks := log.MarksOf(history.Abandoned); len(marks) > 0 {
			r.Reason = cmp.Or(r.Reason, marks[0].Value.Text, "the steps did not get to their end")
		}
		if checks := log.Checks; checks != nil {
			r.Checks, r.Unchecked, own = checks.Made, slices.Clone(checks.Unchecked), withRecorded(own, checks.Broken)
		}
		findings := invariant.Judge(log)
		r.Unchecked = append(r.Unchecked, findings.Unchecked...)
		found = append(invariant.Describe(log, own), findings.Violations...)
	}
	r.Violations = []Violation{}
	for _, v := range found {
		role := ""
		if log != nil && v.Agent != "" {
			role = wording.Either(log.IsServer(v.Agent), "server", "client")
		}
		r.Violations = append(r.Violations, Violation{Violation: v, Role: role})
	}
	return r
}

// withRecorded returns the own checks that broke by the history's account, and any more that a stored result has.
func withRecorded(stored []invariant.Violation, recorded []history.Breach) (own []invariant.Violation) {
	for _, b := range recorded {
		own = append(own, invariant.Violation{Check: b.Check, Kind: b.Kind, Message: b.Message, At: b.At, Subject: b.Subject})
		stored = slices.DeleteFunc(stored, func(v invariant.Violation) bool { return v.Check == b.Check && v.At == b.At && v.Kind == b.Kind })
	}
	return append(own, stored...)
}

// recognise marks a violation as known if an entry accepts it. Nothing is known for coming after another that is.
func (ds Defects) recognise(scenario string, v *Violation, log *history.Log) {
	v.Known, v.accepted = nil, nil
	if defect := ds.accepting(scenario, *v, log); defect != nil {
		if v.Known = &defect.Note; defect.Users {
			v.accepted = defect
		}
	}
}

func isInvariant(check string) bool {
	_, is := invariant.Named(check)
	return is
}
