package verdict

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	nomade2e "github.com/nomade2e/nomad-e2e"
	"github.com/nomade2e/nomad-e2e/internal/cause"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// AnyScenario stands for all scenarios, for a defect that an invariant can meet in any of them.
const AnyScenario = "*"

// ExploreFamily has the results of the explorer, whose sequences no entry can name.
const ExploreFamily = "Explore"

// Defect is an entry of a known-defects file. docs/gate.md describes its keys.
type Defect struct {
	Scenario string
	// ShowsIn has the scenarios that are written to show a defect of AnyScenario.
	ShowsIn []string
	// Releases holds the version under test, and Clients that of some client.
	Releases, Clients release.Range

	// Each of these that is set narrows the violations that the entry accepts, as does the note's Cause.
	Checks, Kinds        []string
	Job, Agent, Function string
	Signs                []string
	// Says is a part of a message. With it, Signs do not narrow the entry: the two recognise the defect in what the explorer finds.
	Says string

	Note
	// Intermittent says that the defect does not show every time.
	Intermittent bool
	// Expires is the last day on which the entry counts.
	Expires time.Time
	// Users says that the entry is from the user's own file.
	Users bool
}

// Defects is a list of entries.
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
		users[i].Users = true
	}
	return append(users, ours...), nil
}

// Expired says whether the entry's last day is over.
func (d Defect) Expired() bool {
	return !d.Expires.IsZero() && time.Now().After(d.Expires.AddDate(0, 0, 1))
}

// On returns the entries in force on a release.
func (ds Defects) On(v release.Version) Defects {
	return ds.where(func(d Defect) bool { return d.Releases.Contains(v) && !d.Expired() })
}

// Naming returns the entries that name a scenario as one in which they show.
func (ds Defects) Naming(scenario string) Defects {
	return ds.where(func(d Defect) bool { return d.names(scenario) })
}

func (ds Defects) where(keep func(Defect) bool) Defects {
	return slices.DeleteFunc(slices.Clone(ds), func(d Defect) bool { return !keep(d) })
}

func (d Defect) names(scenario string) bool {
	return d.Scenario == scenario || slices.Contains(d.ShowsIn, scenario)
}

func (d Defect) hasCheck(check string) bool {
	return len(d.Checks) == 0 || slices.Contains(d.Checks, check)
}

// narrowed says whether the entry goes by more than a scenario and a check.
func (d Defect) narrowed() bool {
	return d.Kinds != nil || d.Job != "" || d.Agent != "" || d.Function != "" || d.Cause != ""
}

// hasClients says whether a cluster had a client of the releases that the entry is about.
func (d Defect) hasClients(log *history.Log) bool {
	return d.Clients.String() == "" || log != nil && slices.ContainsFunc(log.Nodes.All, func(s *history.Series[history.Node]) bool {
		return s.Ever(0, history.Forever, func(n *history.Node) bool { return d.Clients.Contains(release.Version(n.Attributes["nomad.version"])) })
	})
}

// accepting returns the first entry that accepts a violation in a scenario, or nil. The history may be nil.
func (ds Defects) accepting(scenario string, v Violation, log *history.Log) *Defect {
	if i := slices.IndexFunc(ds, func(d Defect) bool { return d.accepts(scenario, v, log) }); i >= 0 {
		return &ds[i]
	}
	return nil
}

func (d Defect) accepts(scenario string, v Violation, log *history.Log) bool {
	hasSigns := !slices.ContainsFunc(d.Signs, func(sign string) bool { return !slices.Contains(v.Signs, sign) })
	// One name of an own check, such as expect-1, means something else in each scenario.
	here := d.names(scenario) || d.Scenario == AnyScenario && (!v.Own() || d.ShowsIn == nil)
	switch {
	case !d.hasCheck(v.Check) || !d.hasClients(log):
		return false
	case d.Says != "":
		return here || strings.HasPrefix(scenario, ExploreFamily+"/") && strings.Contains(v.Message, d.Says) && hasSigns
	case !here || !hasSigns || !matches(d.Job, v.Job) || d.Agent != v.Role && !matches(d.Agent, v.Agent):
		return false
	}
	// A history that lacks the own checks also lacks their kinds, and the functions of panics. Our entries then go by their cause.
	unrecorded := func(value string) bool { return value == "" && !d.Users && log != nil && log.Checks == nil }
	return (d.Kinds == nil || slices.Contains(d.Kinds, v.Kind) || unrecorded(v.Kind)) &&
		(v.Check != "no-panic" || matchesFunction(d.Function, v.Function) || unrecorded(v.Function)) &&
		(d.Cause == "" || log != nil && cause.Explains(d.Cause, log, v.Violation))
}

// matches takes * for any part of a name, since a job's has a random prefix on a cluster that is not the scenario's own.
func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // the file's reader has checked it
	return pattern == "" || pattern == name || matched && name != ""
}

// matchesFunction lets an entry leave out the package and the receiver, which change as Nomad's code is moved about.
func matchesFunction(listed, function string) bool {
	return listed == "" || listed == function || strings.HasSuffix(function, "."+listed)
}

// absentFrom returns the defects that had every chance to show in a result, and did not.
func (ds Defects) absentFrom(r Result, log *history.Log) []Note {
	var absent []Note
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
