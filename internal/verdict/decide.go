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
	// Strict counts known defects as failures.
	Strict bool
}

// Decide completes a result from the history of its run, which may be nil. It is idempotent.
func (j Judge) Decide(r Result, nomad release.Version, log *history.Log) Result {
	r = addFindings(r, log)
	listed := j.Defects.On(nomad)
	failed := false
	for i := range r.Violations {
		listed.markKnown(r.Name, &r.Violations[i], log)
		failed = failed || r.Violations[i].Unlisted() || j.Strict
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
	// A run that ended early because of a listed panic is known, not an error.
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

func addFindings(r Result, log *history.Log) Result {
	var own []invariant.Violation
	for _, v := range where(r.Violations, Violation.Own) {
		own = append(own, v.Violation)
	}
	r.Unchecked = where(r.Unchecked, func(u history.Unchecked) bool { return !isInvariant(u.Check) })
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

// withRecorded returns the broken own checks in a history, and adds those that only the stored result has, because
// older histories do not record own checks.
func withRecorded(stored []invariant.Violation, recorded []history.Breach) (own []invariant.Violation) {
	for _, b := range recorded {
		own = append(own, invariant.Violation{Check: b.Check, Kind: b.Kind, Message: b.Message, At: b.At, Subject: b.Subject})
		stored = slices.DeleteFunc(stored, func(v invariant.Violation) bool { return v.Check == b.Check && v.At == b.At && v.Kind == b.Kind })
	}
	return append(own, stored...)
}

// markKnown marks a violation with the first entry that accepts it, if any. The history may be nil.
func (ds Defects) markKnown(scenario string, v *Violation, log *history.Log) {
	v.Known, v.userEntry = nil, nil
	if i := slices.IndexFunc(ds, func(d Defect) bool { return d.accepts(scenario, *v, log) }); i >= 0 {
		if v.Known = &ds[i].Note; ds[i].FromUser {
			v.userEntry = &ds[i]
		}
	}
}

func isInvariant(check string) bool {
	_, is := invariant.Named(check)
	return is
}
