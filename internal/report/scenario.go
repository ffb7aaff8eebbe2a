package report

import (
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

// The results folder has whatever is beyond these.
const (
	mostFindings = 50
	mostLinks    = 200
)

// scenarioView is one result on the page.
type scenarioView struct {
	verdict.Result
	ID   string
	Run  *verdict.Run
	Open bool

	Findings []*finding
	Timeline *timeline
	// Caveat says why the timeline is missing, or is not the whole story.
	Caveat   string
	Evidence []link
	// MoreFindings and MoreEvidence count what is not listed.
	MoreFindings, MoreEvidence int
}

// URL links to the scenario from elsewhere on the page.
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
			if (v.Known != nil) == known && len(s.Findings) < mostFindings {
				s.Findings = append(s.Findings, &finding{v, len(s.Findings) + 1})
			}
		}
	}
	s.MoreFindings = len(r.Violations) - len(s.Findings)
	return s
}

// readFolder lists the evidence and, if there is room, draws the history. It returns the room used, in pieces.
func (s *scenarioView) readFolder(out string, room bool) int {
	if s.Folder == "" {
		return 0
	}
	if !room {
		s.listEvidence(out, 1)
		s.Caveat = "The timeline is left out to keep this page small. To see it, run nomad-e2e report on this release's folder, or rerun the scenario alone."
		return 0
	}
	s.listEvidence(out, mostLinks)
	log, err := history.ReadFile(filepath.Join(s.Run.Path(s.Result), history.FileName))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.Caveat = "There is no timeline: the history is missing."
	case err != nil:
		// Unwrapping drops the path, which means nothing where the page is read.
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		s.Caveat = "There is no timeline: the history cannot be read: " + err.Error()
	default:
		if err := log.Incomplete(); err != nil {
			s.Caveat = "This is not the whole story: " + err.Error()
		}
		if s.Timeline = newTimeline(log, s.Findings); s.Timeline != nil {
			return len(s.Evidence) + s.Timeline.size
		}
	}
	return len(s.Evidence)
}

func (s *scenarioView) listEvidence(out string, most int) {
	dir := s.Run.Path(s.Result)
	base, err := filepath.Rel(out, dir)
	if err != nil {
		return
	}
	// What cannot be listed gets no link.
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
	s.MoreEvidence = max(0, len(s.Evidence)-most)
	s.Evidence = s.Evidence[:len(s.Evidence)-s.MoreEvidence]
}
