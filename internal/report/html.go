package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"regexp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// These limits keep the page fast for a large run. The worst results get their share first.
const (
	maxOpen   = 20
	maxPieces = 120_000 // of about 150 bytes each
)

type page struct {
	Releases []*releaseView
	Matrix   []matrixView
	Tally    string
	LoadErr  error
	Changes  []*changesView
	// First is the scenario at which the page opens. If nothing failed, it opens at the summary.
	First *scenarioView
}

type releaseView struct {
	*verdict.Run
	Families []familyView
}

type familyView struct {
	Name, Tally string
	Scenarios   []*scenarioView
}

type matrixView struct {
	MatrixRow
	Cells []matrixCell
}

type matrixCell struct {
	// Scenario is the worst run on the release, or nil.
	Scenario *scenarioView
	Changed  bool
}

func (p *page) html() ([]byte, error) {
	hash := sha256.Sum256([]byte(pageJS))
	tmpl, err := template.New("page").Funcs(template.FuncMap{
		"css":      func() template.CSS { return template.CSS(pageCSS) },
		"js":       func() template.JS { return template.JS(pageJS) },
		"jsHash":   func() string { return base64.StdEncoding.EncodeToString(hash[:]) },
		"headline": Headline,
		"tally":    Tally,
		"seconds":  history.Seconds,
		"clip":     clip,
	}).Parse(lineBreaks.ReplaceAllString(pageHTML, ""))
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = tmpl.Execute(&text, p)
	// Browsers accept invalid UTF-8, but other programs that read the file do not.
	return bytes.ToValidUTF8(text.Bytes(), []byte("\uFFFD")), err
}

var (
	// lineBreaks matches the template's indentation, which we remove because it would be repeated for every bar.
	lineBreaks = regexp.MustCompile(`\n\s*`)
	notInID    = regexp.MustCompile(`[^\w./-]+`)
)

func newPage(out string, runs []*verdict.Run, loadErr error) *page {
	p := &page{LoadErr: loadErr}
	var scenarios []*scenarioView
	var results []verdict.Result
	ids := map[string]int{}
	for _, run := range runs {
		release := &releaseView{Run: run}
		for _, group := range families(run.Results) {
			family := familyView{Name: group[0].Family(), Tally: Tally(group)}
			for _, r := range group {
				id := notInID.ReplaceAllString(run.Label()+"/"+r.Name, "_")
				if ids[id]++; ids[id] > 1 {
					id += fmt.Sprint("~", ids[id])
				}
				family.Scenarios = append(family.Scenarios, newScenarioView(id, run, r))
			}
			release.Families, scenarios = append(release.Families, family), append(scenarios, family.Scenarios...)
		}
		p.Releases, results = append(p.Releases, release), append(results, run.Results...)
	}
	p.Tally = Tally(results)
	for _, run := range runs {
		if run.Repeats != nil {
			p.Changes = append(p.Changes, newChangesView(storedComparison(run), len(p.Changes)))
		}
	}

	slices.SortStableFunc(scenarios, func(a, b *scenarioView) int { return worstFirst(a.Result, b.Result) })
	room := maxPieces
	for i, s := range scenarios {
		if p.First == nil && s.Verdict == verdict.Fail {
			p.First = s
		}
		s.Open = s == p.First || i < maxOpen && (s.Verdict == verdict.Fail || s.Verdict == verdict.Error)
		room -= s.readFolder(out, room > 0)
	}
	if len(runs) > 1 {
		p.Matrix = newMatrixViews(NewMatrix(runs), scenarios)
	}
	return p
}

// newMatrixViews links a matrix to scenarios, which must be sorted worst first.
func newMatrixViews(m Matrix, scenarios []*scenarioView) []matrixView {
	worst := map[[2]string]*scenarioView{}
	for _, s := range slices.Backward(scenarios) {
		worst[[2]string{s.Run.Label(), s.Name}] = s
	}
	var views []matrixView
	for _, row := range m.Rows {
		view := matrixView{MatrixRow: row}
		for _, release := range m.Releases {
			changed := slices.ContainsFunc(row.Changes, func(c Change) bool { return c.Release == release })
			view.Cells = append(view.Cells, matrixCell{worst[[2]string{release, row.Name}], changed})
		}
		views = append(views, view)
	}
	return views
}
