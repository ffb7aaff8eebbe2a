// Package verdict turns what a scenario found into a result, keeps results on
// disk, and decides from them whether a release may ship.
package verdict

import (
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// Verdict is the outcome of one run of a scenario.
type Verdict string

// The verdicts.
const (
	// Pass says that every check that the target allows was made, and held.
	Pass Verdict = "pass"
	// Fail says that Nomad broke a rule.
	Fail Verdict = "fail"
	// Known says that every broken check is a listed defect.
	Known Verdict = "known"
	// Fixed says that a listed defect that always shows did not.
	Fixed Verdict = "fixed"
	// Unsupported says that the release or the target lacks what the scenario needs.
	Unsupported Verdict = "unsupported"
	// Error says that there is no verdict: the machine, the harness or a set-up step failed.
	Error Verdict = "error"
)

// All lists the verdicts, gravest first.
var All = []Verdict{Fail, Error, Fixed, Known, Pass, Unsupported}

// Judged says whether the verdict says anything about Nomad.
func (v Verdict) Judged() bool { return v != Error && v != Unsupported }

// Lack says who lacks what an unsupported scenario needs.
type Lack string

// Who can lack something.
const (
	ReleaseLacks Lack = "release"
	TargetLacks  Lack = "target"
)

// Result is one run of a scenario.
type Result struct {
	Name    string  `json:"name"`
	Rule    string  `json:"rule,omitempty"`
	Verdict Verdict `json:"verdict"`
	// RuleVerdict goes by the scenario's own checks alone, before invariants and known defects.
	RuleVerdict Verdict     `json:"rule_verdict"`
	Seconds     float64     `json:"seconds"`
	Violations  []Violation `json:"violations"`
	// Checks names the scenario's own checks that were made.
	Checks    []string              `json:"checks,omitempty"`
	Unchecked []invariant.Unchecked `json:"unchecked,omitempty"`
	// Fixed holds the listed defects that did not show.
	Fixed []Note `json:"fixed,omitempty"`

	// Reason says why the scenario is unsupported, or what cut it short.
	Reason string `json:"reason,omitempty"`
	Lacks  Lack   `json:"lacks,omitempty"`
	// Untrusted says that the machine or the record failed, so that nothing seen counts against Nomad.
	Untrusted bool `json:"untrusted,omitempty"`

	// Folder holds the history and the evidence. It is relative to results.json, with slashes.
	Folder string `json:"folder,omitempty"`
	// Rerun is a shell command that runs the scenario again.
	Rerun string `json:"rerun,omitempty"`

	// These are set when a stored result is judged again. flaw says why its evidence does not bear it out.
	flaw  string
	began time.Time
	// unclaimed says that it comes from a history that no results.json lists. It can count against a binary, and never for it.
	unclaimed bool
}

// Family is the first part of the scenario's name.
func (r Result) Family() string {
	family, _, _ := strings.Cut(r.Name, "/")
	return family
}

// Violation is a broken check.
type Violation struct {
	invariant.Violation
	// Known is set if the check is a listed defect, even in strict mode.
	Known *Note `json:"known,omitempty"`
	// Role is that of the violation's agent: "server" or "client".
	Role string `json:"role,omitempty"`

	// accepted is the user's own entry for the violation, if there is one.
	accepted *Defect
}

// Own says whether the check is the scenario's own, and not an invariant.
func (v Violation) Own() bool { return v.Rule == "" }

// Way is the check with the kind, as in "service-converges (too-few)".
func (v Violation) Way() string {
	if v.Kind == "" {
		return v.Check
	}
	return v.Check + " (" + v.Kind + ")"
}

// Note is what a result says of a listed defect.
type Note struct {
	Reason   string `json:"reason"`
	Upstream string `json:"upstream,omitempty"`
	// Cause names what in the history tells the defect from any other.
	Cause string `json:"cause,omitempty"`
}

func (n Note) String() string {
	if n.Upstream == "" {
		return n.Reason
	}
	return n.Reason + " (" + n.Upstream + ")"
}

// Worst returns the gravest verdict among some results, such as the repeats of one scenario.
func Worst(results []Result) Verdict {
	for _, v := range All {
		if slices.ContainsFunc(results, func(r Result) bool { return r.Verdict == v }) {
			return v
		}
	}
	return ""
}

// ExitStatus is 1 if Nomad broke a rule; else 2 for an error, or if nothing was judged; else 0.
func ExitStatus(results []Result) int {
	switch worst := Worst(results); {
	case worst == Fail:
		return 1
	case worst == "" || !worst.Judged():
		return 2
	}
	return 0
}

// Broke says whether Nomad broke a rule, be it a known defect or not.
func (r Result) Broke() bool {
	return r.Verdict == Fail || r.Verdict == Known || r.Verdict == Fixed && len(r.Violations) > 0
}
