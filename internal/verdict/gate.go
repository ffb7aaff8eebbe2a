package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Gate decides whether binaries may ship.
type Gate struct {
	// Required names the scenarios that must have a verdict.
	Required []string
	// Lacks reports whether a release lacks what a scenario needs. If it is nil, the stored result is believed.
	Lacks func(scenario string, nomad release.Version) bool
	// Defects has our entries and the user's. Only the user's can accept a failure or a regression.
	Defects Defects
	Strict  bool
	// Expected, if not empty, are the binaries that the results must be of.
	Expected []release.Binary
	// Baseline, if not empty, is the results of the binary to compare with.
	Baseline []*Run
	// Thorough is set for the release profile, in which a difference that may be chance leaves no verdict.
	Thorough bool
}

// Topic is the heading under which the gate lists a reason.
type Topic string

// The topics. The first three mean "do not ship", and the fourth "no verdict".
const (
	TopicFailed    Topic = "Failed"
	TopicRegressed Topic = "Regressed"
	TopicChanged   Topic = "Changed"
	TopicNoVerdict Topic = "No verdict"
	TopicAccepted  Topic = "Accepted"
	TopicKnown     Topic = "Known defects"
	TopicUnchecked Topic = "Unchecked"
	TopicFixed     Topic = "Fixed"
	TopicSame      Topic = "Same as the baseline"
	TopicNotes     Topic = "Notes"
)

// Topics lists the topics, worst first.
var Topics = []Topic{TopicFailed, TopicRegressed, TopicChanged, TopicNoVerdict, TopicAccepted, TopicUnchecked, TopicFixed, TopicKnown, TopicNotes, TopicSame}

// Reason is one line of the gate's answer.
type Reason struct {
	Topic Topic
	// Release and Scenario are empty where the reason is about more than one.
	Release, Scenario, Text string
}

// Decision is the gate's answer.
type Decision struct {
	// Candidates are the binaries that were judged, each with all its results.
	Candidates []*Run
	Baseline   *Run
	Reasons    []Reason
	// Comparisons has one for each candidate, if there is a baseline.
	Comparisons []Comparison
}

// About returns the reasons on one topic.
func (d Decision) About(topic Topic) []Reason {
	return where(d.Reasons, func(r Reason) bool { return r.Topic == topic })
}

// ExitStatus is 0 for ship, 1 if Nomad broke a rule, and 2 for no verdict.
func (d Decision) ExitStatus() int {
	switch {
	case len(d.About(TopicFailed))+len(d.About(TopicRegressed))+len(d.About(TopicChanged)) > 0:
		return 1
	case len(d.About(TopicNoVerdict)) > 0 || len(d.Candidates) == 0:
		return 2
	}
	return 0
}

// decide judges runs that Read has judged again. unreadable is the error from loading them, if any.
func (g Gate) decide(runs []*Run, unreadable error) Decision {
	d := Decision{Candidates: MergeByBinary(runs)}
	add := func(topic Topic, format string, args ...any) {
		d.Reasons = append(d.Reasons, Reason{Topic: topic, Text: fmt.Sprintf(format, args...)})
	}
	if unreadable != nil {
		for line := range strings.Lines(unreadable.Error()) {
			add(TopicNoVerdict, "%s", strings.TrimSpace(line))
		}
	}
	for _, run := range slices.Concat(runs, g.Baseline) {
		if run.Interrupted {
			add(TopicNoVerdict, "the run in %s was interrupted", run.Dir)
		} else if len(run.Results) == 0 {
			add(TopicNoVerdict, "the run in %s has no results", run.Dir)
		}
	}
	for _, problem := range shardProblems(runs) {
		add(TopicNoVerdict, "%s", problem)
	}
	if baselines := MergeByBinary(g.Baseline); len(baselines) == 1 {
		d.Baseline = baselines[0]
		for _, r := range d.Baseline.Results {
			if r.damage != "" {
				add(TopicNoVerdict, "the baseline's %s: %s", r.Name, r.damage)
			}
		}
		// The baseline may be one of the judged runs only if another, no older, binary is there to compare with it.
		if i := slices.IndexFunc(runs, d.Baseline.sameOrCopy); i >= 0 && !slices.ContainsFunc(runs, func(run *Run) bool {
			return !run.Nomad.Same(d.Baseline.Nomad) && run.Nomad.Version.Compare(d.Baseline.Nomad.Version) >= 0
		}) {
			add(TopicNoVerdict, "the baseline is the run that is being judged, in %s, so nothing was compared", runs[i].Dir)
		}
	} else if len(baselines) > 1 {
		add(TopicNoVerdict, "the baseline holds %d binaries: name the folder of one, such as %s", len(baselines), baselines[0].Dir)
	}
	for _, want := range g.Expected {
		if !slices.ContainsFunc(d.Candidates, func(run *Run) bool { return run.tested(want) }) {
			add(TopicNoVerdict, "there are no results for %s", want)
		}
	}
	for _, defect := range g.Defects {
		if defect.FromUser && defect.Expired() {
			add(TopicNotes, "your entry for %s expired on %s, and accepts nothing", defect.Scenario, defect.Expires.Format(time.DateOnly))
		}
	}

	for _, run := range d.Candidates {
		if len(g.Expected) > 0 && !slices.ContainsFunc(g.Expected, run.tested) {
			add(TopicNoVerdict, "the results in %s are of another binary (sha256 %s)", run.Dir, run.Nomad.Hash())
		}
		if d.Baseline == nil {
			d.Reasons = append(d.Reasons, g.judge(run, nil)...)
			continue
		}
		c := Compare(d.Baseline, run, g.Defects)
		d.Reasons, d.Comparisons = slices.Concat(d.Reasons, g.judge(run, c.Old), g.judgeChanges(c)), append(d.Comparisons, c)
	}
	return d
}

// tested reports whether a run's agents ran a binary. If b is a wrapper, it must be the one that started them.
func (r *Run) tested(b release.Binary) bool {
	return r.Nomad.SHA256 == b.SHA256 && r.Nomad.Version.Compare(b.Version) == 0 && (b.Wrapper == "" || b.Wrapper == r.Nomad.Wrapper)
}

// MergeByBinary merges the runs of one binary, such as on two targets.
func MergeByBinary(runs []*Run) []*Run {
	var merged []*Run
	for _, run := range runs {
		if i := slices.IndexFunc(merged, func(m *Run) bool { return m.Nomad.Same(run.Nomad) }); i >= 0 {
			merged[i].Results, merged[i].Repeats = slices.Concat(merged[i].Results, run.Results), mergeRepeats(merged[i].Repeats, run.Repeats)
			merged[i].above = commonFolder(cmp.Or(merged[i].above, merged[i].Dir), run.Dir)
		} else {
			merged = append(merged, new(*run))
		}
	}
	return merged
}

// mergeRepeats keeps the later repeats, and the earlier too if they are of the same baseline.
func mergeRepeats(earlier, later *Run) *Run {
	if earlier == nil || later == nil || !earlier.Nomad.Same(later.Nomad) {
		return cmp.Or(later, earlier)
	}
	return MergeByBinary([]*Run{earlier, later})[0]
}

func (g Gate) judge(run, baseline *Run) (reasons []Reason) {
	names := slices.Clone(g.Required)
	for _, r := range run.Results {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		s := scenarioGate{gate: g, name: name, run: run, results: run.Of(name)}
		s.judgeFailures()
		if slices.Contains(g.Required, name) {
			s.requireVerdict()
		}
		if baseline != nil {
			s.compare(baseline)
		}
		reasons = append(reasons, s.reasons...)
	}
	for _, u := range UncheckedIn(run.Results) {
		reasons = append(reasons, Reason{Topic: TopicUnchecked, Release: run.Label(), Text: u.String()})
	}
	if !hasVerdict(run.Results) {
		reasons = append(reasons, Reason{Topic: TopicNoVerdict, Release: run.Label(), Text: "no scenario was judged"})
	}
	return reasons
}
