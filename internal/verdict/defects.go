package verdict

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/internal/cause"
	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// AnyScenario matches every scenario. It is for a defect that an invariant can find in any of them.
const AnyScenario = "*"

// ExploreFamily is the family of the explorer's results. Their names are generated, so no entry can name one.
const ExploreFamily = "Explore"

// GeneratedFamily is the family that the release profile adds.
const GeneratedFamily = "Generated"

// OwnChecks, as an entry's check, stands for the own checks of any scenario. It is for a race that can upset them all.
const OwnChecks = "own"

// Defect is an entry of a known-defects file. docs/gate.md describes its keys.
type Defect struct {
	Scenario          string
	ShowsIn           []string
	Releases, Clients release.Range
	// Cgroups is the version of cgroups that the defect needs, if any.
	Cgroups string

	// Each of these that is set narrows the violations that the entry accepts, as does the note's Cause.
	Checks, Kinds        []string
	Job, Agent, Function string
	Signs                []string
	// Says is part of a message. If it is set, it and Signs only match the explorer's findings, and narrow nothing.
	Says string
	// Shifts is set for an entry that accepts a change of the outcomes, and its effects, in ChangedJobs or in any. It accepts no violation.
	Shifts      []compare.Shifts
	ChangedJobs []string

	Note
	Intermittent bool
	Expires      time.Time
	// FromUser means that the entry is from the user's file, and not from ours.
	FromUser bool
}

type Defects []Defect

// LoadDefects returns our own list, and the user's file if path names one.
// scenarios are the names that the user's may use; nil allows any.
func LoadDefects(path string, scenarios []string) (Defects, error) {
	ours, err := ParseDefects(nomade2e.KnownDefects, nil)
	if err != nil {
		return nil, fmt.Errorf("testdata/known-defects.yaml: %w", err)
	}
	if path == "" {
		return ours, nil
	}
	text, err := userfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("the known-defects file: %w", err)
	}
	users, err := ParseDefects(text, scenarios)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i := range users {
		users[i].FromUser = true
	}
	return append(users, ours...), nil
}

// Expired reports whether the entry's last day is over.
func (d Defect) Expired() bool {
	return !d.Expires.IsZero() && time.Now().After(d.Expires.AddDate(0, 0, 1))
}

// On returns the unexpired entries for a release.
func (ds Defects) On(v release.Version) Defects {
	return where(ds, func(d Defect) bool { return d.Releases.Contains(v) && !d.Expired() })
}

// Naming returns the entries whose scenario or shows_in names a scenario.
func (ds Defects) Naming(scenario string) Defects {
	return where(ds, func(d Defect) bool { return d.names(scenario) })
}

func where[S ~[]T, T any](items S, keep func(T) bool) S {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Name reports whether some entry names a scenario.
func (all Defects) Name(scenario string) bool {
	return slices.ContainsFunc(all, func(d Defect) bool { return d.names(scenario) })
}

func (d Defect) names(scenario string) bool {
	return d.Scenario == scenario || slices.Contains(d.ShowsIn, scenario)
}

func (d Defect) hasCheck(check string) bool {
	return len(d.Checks) == 0 || slices.Contains(d.Checks, check) ||
		slices.Contains(d.Checks, OwnChecks) && check != UnsupportedCheck && !isInvariant(check)
}

// hasClients reports whether some client was of the kind that the defect needs. Before 1.7 a node has no os.cgroups.version, and counts for both.
func (d Defect) hasClients(log *history.Log) bool {
	return d.Clients.String() == "" && d.Cgroups == "" || log != nil && slices.ContainsFunc(log.Nodes.All, func(s *history.Series[history.Node]) bool {
		return s.Ever(0, history.Forever, func(n *history.Node) bool {
			cgroups := n.Attributes["os.cgroups.version"]
			return d.Clients.Contains(release.Version(n.Attributes["nomad.version"])) && (d.Cgroups == "" || cgroups == "" || cgroups == d.Cgroups)
		})
	})
}

func (d Defect) accepts(scenario string, v Violation, log *history.Log) bool {
	hasSigns := !slices.ContainsFunc(d.Signs, func(sign string) bool { return !slices.Contains(v.Signs, sign) })
	// The name of an own check, such as expect-1, means something different in each scenario.
	inScenario := d.names(scenario) || d.Scenario == AnyScenario && (!v.Own() || d.ShowsIn == nil || slices.Contains(d.Checks, OwnChecks))
	switch {
	case d.Shifts != nil || !d.hasCheck(v.Check) || !d.hasClients(log):
		return false
	case d.Says != "":
		return inScenario || strings.HasPrefix(scenario, ExploreFamily+"/") && strings.Contains(v.Message, d.Says) && hasSigns
	case !inScenario || !hasSigns || !matches(d.Job, v.Job) || d.Agent != v.Role && !matches(d.Agent, v.Agent):
		return false
	}
	// Older histories record no own checks, kinds or panicking functions. Our entries then rely on their cause.
	unrecorded := func(value string) bool { return value == "" && !d.FromUser && log != nil && log.Checks == nil }
	return (d.Kinds == nil || slices.Contains(d.Kinds, v.Kind) || unrecorded(v.Kind)) &&
		(v.Check != "no-panic" || matchesFunction(d.Function, v.Function) || unrecorded(v.Function)) &&
		(d.Cause == "" || log != nil && cause.Explains(d.Cause, log, v.Violation))
}

// matches allows * in a pattern, because a job's name gets a random prefix on a shared cluster.
func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // ParseDefects has checked the pattern
	return pattern == "" || pattern == name || matched && name != ""
}

// matchesFunction lets an entry leave out the package and the receiver, which change when Nomad's code moves.
func matchesFunction(listed, function string) bool {
	return listed == "" || listed == function || strings.HasSuffix(function, "."+listed)
}

// IsRace reports whether an intermittent entry has accepted a violation.
func (ds Defects) IsRace(v Violation) bool {
	return v.Known != nil && slices.ContainsFunc(ds, func(d Defect) bool { return d.Intermittent && d.Note == *v.Known })
}

// absentFrom returns the defects that had every chance to show in a result, and did not.
func (ds Defects) absentFrom(r Result, log *history.Log) []Note {
	var absent []Note
	// A race that has shown can take the scenario another way, past the other defects.
	if slices.ContainsFunc(r.Violations, ds.IsRace) {
		return nil
	}
	for _, d := range ds.Naming(r.Name) {
		shown := slices.ContainsFunc(r.Violations, func(v Violation) bool { return d.hasCheck(v.Check) })
		undecided := slices.ContainsFunc(r.Unchecked, func(u history.Unchecked) bool { return d.hasCheck(u.Check) && !u.DecidedLater })
		// A broken check can end a scenario before the defect's turn.
		reached := r.RuleVerdict == Pass || slices.ContainsFunc(r.Checks, d.hasCheck)
		if !d.Intermittent && !shown && !undecided && reached && d.hasClients(log) {
			absent = append(absent, d.Note)
		}
	}
	return absent
}
