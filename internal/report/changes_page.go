package report

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nomade2e/nomad-e2e/internal/compare"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// maxChanges limits the changes on a page, each of which has two timelines.
const maxChanges = 100

type changesView struct {
	verdict.Comparison
	ID, Headline, Command string
	Shown                 []changeView
	More                  int
}

type changeView struct {
	compare.Change
	Example, Entry string
	Defects        []string
	Sides          []side
}

// side is a change's example in one run.
type side struct {
	Label    string
	Count    int
	Timeline *timeline
}

// storedComparison compares a run with the baseline that it was made against. If that is no longer where it was, the
// run's own repeats of it still show every confirmed change.
func storedComparison(run *verdict.Run) verdict.Comparison {
	_ = run.ReadOutcomes() // the page says so where a history cannot be read
	if baseline, _ := verdict.ReadBinary(run.Repeats.From); baseline != nil && baseline.Nomad.Same(run.Repeats.Nomad) {
		return verdict.Compare(baseline, run, nil)
	}
	c := verdict.Compare(run.Repeats, run, nil)
	c.Missing = nil
	return c
}

func newChangesView(c verdict.Comparison, n int) *changesView {
	view := &changesView{Comparison: c, ID: fmt.Sprint("changes-", n), Headline: comparisonHeadline(c), Command: settleCommand(c), More: max(0, len(c.Changes)-maxChanges)}
	logs := map[string]*history.Log{}
	for _, change := range c.Changes[:len(c.Changes)-view.More] {
		d := change.Differences[0]
		shown := changeView{Change: change, Example: fmt.Sprintf("%s: %q", example(change), d.Value), Defects: defectsBehind(c, change), Entry: acceptEntry(change)}
		for i, sample := range []compare.Sample{d.Old, d.New} {
			if logs[sample.Source] == nil {
				logs[sample.Source], _ = history.ReadFile(sample.Source) // it has just been read; if it is gone, there is no timeline
			}
			s := side{Label: []*verdict.Run{c.Old, c.New}[i].Label(), Count: sample.Count}
			if log := logs[sample.Source]; log != nil {
				moment := &finding{Number: 1}
				moment.Check, moment.At = "the moment that differs", sample.At
				s.Timeline = newTimeline(log.Narrowed(d.IsAbout), []*finding{moment})
			}
			shown.Sides = append(shown.Sides, s)
		}
		view.Shown = append(view.Shown, shown)
	}
	return view
}

// WriteComparison writes a page of its own for a comparison into a folder, and returns its path.
func WriteComparison(c verdict.Comparison, folder string) (string, error) {
	content, err := (&page{Tally: "what changed", Changes: []*changesView{newChangesView(c, 0)}}).html()
	if err = cmp.Or(err, checkReplaceable(folder, ChangesName)); err != nil {
		return "", err
	}
	path := filepath.Join(folder, ChangesName)
	return path, os.WriteFile(path, content, 0o644)
}
