package report

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The page lists at most this many for each scenario. The results folder has the rest.
const (
	maxFindings = 50
	maxLinks    = 200
)

type scenarioView struct {
	verdict.Result
	ID   string
	Run  *verdict.Run
	Open bool

	Findings []*finding
	Timeline *timeline
	// Warning says why the timeline is missing, or incomplete.
	Warning                    string
	Evidence                   []link
	MoreFindings, MoreEvidence int
}

func (s *scenarioView) URL() string { return "#" + s.ID }

// finding is a violation with the number that marks it on the timeline.
type finding struct {
	verdict.Violation
	Number int
}

type link struct{ Name, URL string }

func newScenarioView(id string, run *verdict.Run, r verdict.Result) *scenarioView {
	s := &scenarioView{Result: r, ID: id, Run: run}
	for _, known := range []bool{false, true} {
		for _, v := range r.Violations {
			if (v.Known != nil) == known && len(s.Findings) < maxFindings {
				s.Findings = append(s.Findings, &finding{v, len(s.Findings) + 1})
			}
		}
	}
	s.MoreFindings = len(r.Violations) - len(s.Findings)
	return s
}

// readFolder lists the evidence and, if the page has room, draws the history. It returns the number of elements added.
func (s *scenarioView) readFolder(out string, room bool) int {
	if s.Folder == "" {
		return 0
	}
	if !room {
		s.listEvidence(out, 1)
		s.Warning = "The timeline is left out to keep this page small. To see it, run nomad-e2e report on this release's folder, or rerun the scenario alone."
		return 0
	}
	s.listEvidence(out, maxLinks)
	log, err := history.ReadFile(s.Run.HistoryPath(s.Result))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.Warning = "There is no timeline: the history is missing."
	case err != nil:
		// Unwrap to drop the path, since the page may be read on another machine.
		s.Warning = "There is no timeline: the history cannot be read: " + cmp.Or(errors.Unwrap(err), err).Error()
	default:
		if err := log.Incomplete(); err != nil {
			s.Warning = "This is not the whole story: " + err.Error()
		}
		if s.Timeline = newTimeline(log, s.Findings); s.Timeline != nil {
			return len(s.Evidence) + s.Timeline.size
		}
	}
	return len(s.Evidence)
}

func (s *scenarioView) listEvidence(out string, limit int) {
	dir := s.Run.Path(s.Result)
	base, err := filepath.Rel(out, dir)
	if err != nil {
		return
	}
	// Errors are ignored: a file that cannot be listed just gets no link.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			at := len(s.Evidence)
			if name == history.FileName {
				at = 0
			}
			target := url.URL{Path: "./" + path.Join(filepath.ToSlash(base), name)}
			s.Evidence = slices.Insert(s.Evidence, at, link{name, target.EscapedPath()})
		}
		return nil
	})
	s.MoreEvidence = max(0, len(s.Evidence)-limit)
	s.Evidence = s.Evidence[:len(s.Evidence)-s.MoreEvidence]
}
