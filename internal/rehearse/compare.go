package rehearse

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// confirmingRuns is how many on each release must agree. What goes either way at the toss of a coin does that once in 500 times.
const confirmingRuns = 5

const changesCheck = "same-after-upgrade"

// Change is how a fault affects a group differently on the two releases.
type Change struct {
	Fault string `json:"fault"`
	Job   string `json:"job"`
	Group string `json:"group"`
	Was   string `json:"was"`
	Now   string `json:"now"`
}

// facts returns what is compared of an impact, in words. A time that is neither short nor long gives no fact, since a
// little more or less of it is no change.
func (i Impact) facts() (facts [3]string) {
	facts[0] = fmt.Sprintf("%d of %d alive at the end", i.After, i.Before)
	switch {
	case i.SecondsShort < 5:
		facts[1] = "no outage over 5 s"
	case i.SecondsShort > 20:
		facts[1] = "an outage of over 20 s"
	}
	switch {
	case len(i.Doubled) == 0:
		facts[2] = "no second copy"
	case i.SecondsDoubled > 1:
		facts[2] = "two copies at once"
	}
	return facts
}

// changes returns the facts on which all runs of each release agree, and in which the releases differ.
func changes(older, newer []Phase) (found []Change) {
	agreed := func(runs []Phase, group Impact, fact int) (text string, ok bool) {
		var texts []string
		for _, run := range runs {
			for _, g := range run.Groups {
				if g.Job == group.Job && g.Group == group.Group {
					texts = append(texts, g.facts()[fact])
				}
			}
		}
		texts = slices.Compact(texts)
		return strings.Join(texts, ""), len(texts) == 1 && texts[0] != ""
	}
	for _, g := range newer[0].Groups {
		var was, now []string
		for fact := range g.facts() {
			before, steady := agreed(older, g, fact)
			if after, alsoSteady := agreed(newer, g, fact); steady && alsoSteady && before != after {
				was, now = append(was, before), append(now, after)
			}
		}
		if was != nil {
			found = append(found, Change{newer[0].Fault, g.Job, g.Group, strings.Join(was, " and "), strings.Join(now, " and ")})
		}
	}
	return found
}

// comparison is the runs of one fault on both releases.
type comparison struct {
	runner.Case
	older, newer []Phase
	// failure says why a run gave no figures.
	failure string
}

// compareReleases runs each fault on the older release too, and again on both while they differ.
func (r *rehearsal) compareReleases() error {
	s, run := r.session, r.session.Runs[0]
	dir, err := os.MkdirTemp(run.Dir, "older-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	older := &verdict.Run{Nomad: r.first, Timers: run.Timers, Target: run.Target, Dir: dir}

	var all []*comparison
	for _, c := range r.cases() {
		if i := slices.IndexFunc(r.report.Phases, func(p Phase) bool { return family+p.Fault == c.Name }); i >= 0 && !c.Needs.Upgrades() {
			all = append(all, &comparison{Case: c, newer: []Phase{r.report.Phases[i]}})
		}
	}
	for _, runs := range []int{1, 2, confirmingRuns} {
		type repeat struct {
			*comparison
			on    *verdict.Run
			phase Phase
			err   string
		}
		var repeats []*repeat
		for _, c := range all {
			if c.failure != "" || len(c.older) > 0 && changes(c.older, c.newer) == nil {
				continue
			}
			for _, on := range slices.Concat(slices.Repeat([]*verdict.Run{older}, runs-len(c.older)), slices.Repeat([]*verdict.Run{run}, runs-len(c.newer))) {
				repeats = append(repeats, &repeat{comparison: c, on: on})
			}
		}
		for some := range slices.Chunk(repeats, r.atOnce()) {
			_ = cluster.Each(some, func(one *repeat) error {
				result, log := s.Attempt(one.on, one.Case, nil)
				// A repeat is kept only if it shows more than the first run did. The older release is not under test.
				if one.on == run && result.Verdict == verdict.Fail {
					s.Record(run, result)
				} else {
					s.Discard(one.on, result)
				}
				if one.err = result.Reason; one.err == "" {
					one.phase = r.measure(log)[0]
				}
				return nil
			})
		}
		for _, one := range repeats {
			switch {
			case one.err != "":
				one.failure = fmt.Sprintf("on %s, %s", one.on.Nomad.Version, one.err)
			case one.on == older:
				one.older = append(one.older, one.phase)
			default:
				one.newer = append(one.newer, one.phase)
			}
		}
	}
	return r.judgeChanges(all)
}

func (r *rehearsal) judgeChanges(all []*comparison) error {
	checks := history.Checks{Made: []string{changesCheck}}
	for _, c := range all {
		if c.failure != "" {
			r.report.NotCompared = append(r.report.NotCompared, filepath.Base(c.Name)+": "+c.failure)
			checks.Unchecked = append(checks.Unchecked, history.Unchecked{Check: changesCheck, Reason: c.Name + ": " + c.failure})
			continue
		}
		r.report.PhasesBefore = append(r.report.PhasesBefore, c.older[0])
		for _, change := range changes(c.older, c.newer) {
			r.report.Changes = append(r.report.Changes, change)
			checks.Broken = append(checks.Broken, history.Breach{
				Check: changesCheck, Kind: change.Fault, Subject: history.Subject{Job: change.Job, Group: change.Group},
				Message: fmt.Sprintf("after %s, %s/%s has %s on %s, and had %s on %s", change.Fault, change.Job, change.Group, change.Now, r.last.Version, change.Was, r.first.Version),
			})
		}
	}
	return r.session.RecordChecks(r.session.Runs[0], runner.Case{Name: changesCase, Rule: "Each fault does the same to these jobs after the upgrade as before.", Command: r.Command}, checks)
}
