// Package verdict turns what a scenario found into a result, stores results, and decides whether a release may ship.
package verdict

import (
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

// Verdict is the outcome of one run of a scenario.
type Verdict string

const (
	// Pass means that every check that the target allows was made, and held.
	Pass Verdict = "pass"
	// Fail means that Nomad broke a rule.
	Fail Verdict = "fail"
	// Known means that every broken check is a listed defect.
	Known Verdict = "known"
	// Fixed means that a listed defect did not occur, although it is not intermittent.
	Fixed Verdict = "fixed"
	// Unsupported means that the release or the target lacks what the scenario needs.
	Unsupported Verdict = "unsupported"
	// Error means that there is no verdict: the machine, the harness or a set-up step failed.
	Error Verdict = "error"
)

// All lists the verdicts, worst first.
var All = []Verdict{Fail, Error, Fixed, Known, Pass, Unsupported}

// Judged reports whether the verdict says anything about Nomad.
func (v Verdict) Judged() bool { return v != Error && v != Unsupported }

// Lack says who lacks what an unsupported scenario needs.
type Lack string

const (
	ReleaseLacks Lack = "release"
	TargetLacks  Lack = "target"
)

// Result is one run of a scenario.
type Result struct {
	Name    string  `json:"name"`
	Rule    string  `json:"rule,omitempty"`
	Verdict Verdict `json:"verdict"`
	// RuleVerdict counts only the scenario's own checks, and ignores invariants and known defects.
	RuleVerdict Verdict     `json:"rule_verdict"`
	Seconds     float64     `json:"seconds"`
	Violations  []Violation `json:"violations"`
	// Checks names the scenario's own checks that were made.
	Checks    []string              `json:"checks,omitempty"`
	Unchecked []invariant.Unchecked `json:"unchecked,omitempty"`
	// Fixed holds the listed defects that did not occur.
	Fixed []Note `json:"fixed,omitempty"`

	// Reason says why the scenario is unsupported, or why it ended early.
	Reason string `json:"reason,omitempty"`
	Lacks  Lack   `json:"lacks,omitempty"`
	// Untrusted means that the machine or the recording failed, so the violations do not count against Nomad.
	Untrusted bool `json:"untrusted,omitempty"`

	// Folder holds the history and the evidence. It is relative to results.json, with slashes.
	Folder string `json:"folder,omitempty"`
	// Rerun is a shell command that runs the scenario again.
	Rerun string `json:"rerun,omitempty"`

	// Repros has a file for each job that broke a rule, in a scenario that has many jobs.
	Repros []Repro `json:"repros,omitempty"`

	// The gate sets these. damage says why the stored result contradicts itself or its history.
	damage  string
	started time.Time
	// outcome is set once the history has been read for a comparison.
	outcome *reduced
	// orphan marks a history that no results.json lists. Its violations count, but it does not stand in for a result.
	orphan bool
}

// Repro is a repro file in a result's folder.
type Repro struct {
	// Job is the only one that it runs. It is empty if the file runs all the scenario's jobs.
	Job  string `json:"job,omitempty"`
	File string `json:"file"`
	// Tried is set if the file was run, and Shows if it then broke the same check.
	Tried bool `json:"tried,omitempty"`
	Shows bool `json:"shows,omitempty"`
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

	// userEntry is the entry of the user's file that accepts the violation, or nil.
	userEntry *Defect
}

// Own reports whether the check is the scenario's own, and not an invariant.
func (v Violation) Own() bool { return v.Rule == "" }

// Unlisted reports whether no known-defects entry accepts the violation.
func (v Violation) Unlisted() bool { return v.Known == nil }

// CheckAndKind returns text such as "service-converges (too-few)".
func (v Violation) CheckAndKind() string {
	if v.Kind == "" {
		return v.Check
	}
	return v.Check + " (" + v.Kind + ")"
}

// Note is the part of a known-defects entry that is stored in a result.
type Note struct {
	Reason   string `json:"reason"`
	Upstream string `json:"upstream,omitempty"`
	// Cause names the test in package cause that identifies the defect in a history.
	Cause string `json:"cause,omitempty"`
}

func (n Note) String() string {
	if n.Upstream == "" {
		return n.Reason
	}
	return n.Reason + " (" + n.Upstream + ")"
}

// Worst returns the worst verdict of some results, such as the repeats of one scenario.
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

// Broke reports whether Nomad broke a rule. Known defects count too.
func (r Result) Broke() bool {
	return r.Verdict == Fail || r.Verdict == Known || r.Verdict == Fixed && len(r.Violations) > 0
}
