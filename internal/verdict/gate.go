package verdict

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Gate decides whether binaries may ship.
type Gate struct {
	// Required names the scenarios that must have a verdict.
	Required []string
	// Lacks reports whether a release lacks what a required scenario needs. Without it, a result's word is taken.
	Lacks func(scenario string, nomad release.Version) bool
	// Defects holds ours and the user's. Only the user's can accept anything here.
	Defects Defects
	Strict  bool
	// Expected, if not empty, are the binaries that the results must be of.
	Expected []release.Binary
	// Baseline, if not empty, is the results of the binary to compare with.
	Baseline []*Run
}

// Topic is what a remark of the gate's is about.
type Topic string

// The topics. The first two forbid shipping, and the third leaves no verdict.
const (
	Failed    Topic = "Failed"
	Regressed Topic = "Regressed"
	Unjudged  Topic = "No verdict"
	Accepted  Topic = "Accepted"
	Tolerated Topic = "Known defects"
	Unchecked Topic = "Unchecked"
	Mended    Topic = "Fixed"
	Same      Topic = "Same as the baseline"
	Noted     Topic = "Notes"
)

// Topics lists them, gravest first.
var Topics = []Topic{Failed, Regressed, Unjudged, Accepted, Unchecked, Mended, Tolerated, Noted, Same}

// Remark is one of the gate's reasons.
type Remark struct {
	Topic Topic
	// Release and Scenario are empty where the remark is about more than one.
	Release, Scenario, Text string
}

// Decision is the gate's answer.
type Decision struct {
	// Candidates are the binaries that were judged, each with all its results.
	Candidates []*Run
	Baseline   *Run
	Remarks    []Remark
}

// About returns the remarks on one topic.
func (d Decision) About(topic Topic) []Remark {
	return slices.DeleteFunc(slices.Clone(d.Remarks), func(r Remark) bool { return r.Topic != topic })
}

// ExitStatus is 0 for ship, 1 if Nomad broke a rule, and 2 for no verdict.
func (d Decision) ExitStatus() int {
	switch {
	case len(d.About(Failed))+len(d.About(Regressed)) > 0:
		return 1
	case len(d.About(Unjudged)) > 0 || len(d.Candidates) == 0:
		return 2
	}
	return 0
}

// Decide judges results that Read has reviewed. unreadable is what went wrong in loading them, if anything.
func (g Gate) Decide(runs []*Run, unreadable error) Decision {
	d := Decision{Candidates: MergeByBinary(runs)}
	general := func(topic Topic, format string, args ...any) {
		d.Remarks = append(d.Remarks, Remark{Topic: topic, Text: fmt.Sprintf(format, args...)})
	}
	if unreadable != nil {
		for line := range strings.Lines(unreadable.Error()) {
			general(Unjudged, "%s", strings.TrimSpace(line))
		}
	}
	for _, run := range slices.Concat(runs, g.Baseline) {
		if run.Interrupted {
			general(Unjudged, "the run in %s was interrupted", run.Dir)
		} else if len(run.Results) == 0 {
			general(Unjudged, "the run in %s has no results", run.Dir)
		}
	}
	if baselines := MergeByBinary(g.Baseline); len(baselines) == 1 {
		d.Baseline = baselines[0]
		for _, r := range d.Baseline.Results {
			if r.flaw != "" {
				general(Unjudged, "the baseline's %s: %s", r.Name, r.flaw)
			}
		}
		// A matrix may hold its own baseline, if it also has what is to be compared with that.
		if i := slices.IndexFunc(runs, d.Baseline.sharesEvidence); i >= 0 && !slices.ContainsFunc(runs, func(run *Run) bool {
			return !run.Nomad.Same(d.Baseline.Nomad) && run.Nomad.Version.Compare(d.Baseline.Nomad.Version) >= 0
		}) {
			general(Unjudged, "the baseline is the run that is being judged, in %s, so nothing was compared", runs[i].Dir)
		}
	} else if len(baselines) > 1 {
		general(Unjudged, "the baseline holds %d binaries: name the folder of one, such as %s", len(baselines), baselines[0].Dir)
	}
	for _, want := range g.Expected {
		if !slices.ContainsFunc(d.Candidates, func(run *Run) bool { return run.isOf(want) }) {
			general(Unjudged, "there are no results for %s", want)
		}
	}
	for _, defect := range g.Defects {
		if defect.Users && defect.Expired() {
			general(Noted, "your entry for %s expired on %s, and accepts nothing", defect.Scenario, defect.Expires.Format(time.DateOnly))
		}
	}

	for _, run := range d.Candidates {
		if len(g.Expected) > 0 && !slices.ContainsFunc(g.Expected, run.isOf) {
			general(Unjudged, "the results in %s are of another binary (sha256 %s)", run.Dir, run.Nomad.Hash())
		}
		d.Remarks = append(d.Remarks, g.judge(run, d.Baseline)...)
	}
	return d
}

// isOf reports whether a run's agents ran a binary. If that is a wrapper, it must be the one that started them.
func (r *Run) isOf(b release.Binary) bool {
	return r.Nomad.SHA256 == b.SHA256 && r.Nomad.Version.Compare(b.Version) == 0 && (b.Wrapper == "" || b.Wrapper == r.Nomad.Wrapper)
}

// MergeByBinary puts together the runs of one binary, such as on two targets.
func MergeByBinary(runs []*Run) []*Run {
	var merged []*Run
	for _, run := range runs {
		if i := slices.IndexFunc(merged, func(m *Run) bool { return m.Nomad.Same(run.Nomad) }); i >= 0 {
			merged[i].Results = slices.Concat(merged[i].Results, run.Results)
		} else {
			merged = append(merged, new(*run))
		}
	}
	return merged
}

func (g Gate) judge(run, baseline *Run) []Remark {
	names := map[string]bool{}
	for _, name := range g.Required {
		names[name] = true
	}
	for _, r := range run.Results {
		names[r.Name] = true
	}
	var remarks []Remark
	for _, name := range slices.Sorted(maps.Keys(names)) {
		s := scenarioReview{gate: g, name: name, run: run, results: run.Of(name)}
		s.judgeFailures()
		if slices.Contains(g.Required, name) {
			s.judgeCoverage()
		}
		if baseline != nil {
			s.compare(baseline)
		}
		remarks = append(remarks, s.remarks...)
	}
	for _, u := range UncheckedIn(run.Results) {
		remarks = append(remarks, Remark{Topic: Unchecked, Release: run.Label(), Text: u.String()})
	}
	if !judged(run.Results) {
		remarks = append(remarks, Remark{Topic: Unjudged, Release: run.Label(), Text: "no scenario was judged"})
	}
	return remarks
}
