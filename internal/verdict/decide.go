package verdict

import (
	"cmp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Judge gives verdicts.
type Judge struct {
	Defects Defects
	// Strict has known defects count as failures.
	Strict bool
}

// Decide completes a result that holds what the scenario itself found, from
// the history of its run, which is nil if there was none. It gives the same
// answer for a result that it has decided before.
func (j Judge) Decide(r Result, nomad release.Version, log *history.Log) Result {
	own := slices.DeleteFunc(slices.Clone(r.Violations), func(v Violation) bool { return !v.Own() })
	r.Violations, r.Fixed = append([]Violation{}, own...), nil
	r.Unchecked = slices.DeleteFunc(slices.Clone(r.Unchecked), func(u invariant.Unchecked) bool { return isInvariant(u.Check) })
	if r.Lacks != "" {
		r.Verdict, r.RuleVerdict = Unsupported, Unsupported
		return r
	}
	if log == nil || r.Untrusted {
		r.Reason = cmp.Or(r.Reason, "there is no record to judge by")
	}
	if log != nil {
		if err := log.Incomplete(); err != nil && !r.Untrusted {
			r.Reason, r.Untrusted = err.Error(), true
		}
		findings := invariant.Judge(log)
		r.Unchecked = append(r.Unchecked, findings.Unchecked...)
		for _, v := range findings.Violations {
			r.Violations = append(r.Violations, Violation{Violation: v})
		}
	}

	listed := j.Defects.For(r.Name, nomad)
	failed := false
	for i := range r.Violations {
		v := &r.Violations[i]
		v.Known = nil
		if defect := listed.covering(v.Check); defect != nil {
			v.Known = &defect.Note
		} else if r.Family() == ExploreFamily {
			v.Known = j.recognise(*v, r.Violations[:i], nomad)
		}
		failed = failed || v.Known == nil || j.Strict
	}

	switch {
	case len(own) > 0 && !r.Untrusted:
		r.RuleVerdict = Fail
	case r.Reason != "":
		r.RuleVerdict = Error
	default:
		r.RuleVerdict = Pass
	}
	if r.Reason == "" {
		r.Fixed = listed.absentFrom(r)
	}
	switch {
	case failed && !r.Untrusted:
		r.Verdict = Fail
	case r.Reason != "" && (r.Untrusted || !diedOfPanic(log)):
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

// diedOfPanic says whether a panic ended an agent, and with it the run, which is then no mishap.
func diedOfPanic(log *history.Log) bool {
	if log == nil {
		return false
	}
	return slices.ContainsFunc(log.Agents, func(p history.State[history.AgentEvent]) bool {
		// That is the status with which Go ends a program for a panic.
		death := history.AgentEvent{Host: p.Value.Host, Kind: history.AgentExited, Detail: "exit status 2"}
		return p.Value.Kind == history.AgentPanicked && slices.ContainsFunc(log.Agents, func(e history.State[history.AgentEvent]) bool { return *e.Value == death })
	})
}

// ExploreFamily has the results of the explorer, whose sequences no entry can name.
const ExploreFamily = "Explore"

// recognise takes what follows a known defect, in the same job, for its aftermath.
func (j Judge) recognise(v Violation, earlier []Violation, nomad release.Version) *Note {
	if i := slices.IndexFunc(earlier, func(e Violation) bool { return e.Job == v.Job }); i >= 0 && earlier[i].Known != nil {
		return earlier[i].Known
	}
	if defect := j.Defects.resembling(v, nomad); defect != nil {
		return &defect.Note
	}
	return nil
}

func isInvariant(check string) bool {
	return slices.ContainsFunc(invariant.All(), func(i invariant.Invariant) bool { return i.Check == check })
}

// absentFrom returns the defects that had every chance to show in a result, and did not.
func (ds Defects) absentFrom(r Result) []Note {
	var absent []Note
	for _, d := range ds {
		shown := slices.ContainsFunc(r.Violations, func(v Violation) bool { return d.covers(v.Check) })
		undecided := slices.ContainsFunc(r.Unchecked, func(u invariant.Unchecked) bool { return d.covers(u.Check) })
		// A broken check can end a scenario before the defect's turn.
		reached := r.RuleVerdict == Pass || slices.ContainsFunc(r.Checks, d.covers)
		if !d.Intermittent && !shown && !undecided && reached {
			absent = append(absent, d.Note)
		}
	}
	return absent
}
