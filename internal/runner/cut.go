package runner

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// CutDown returns the steps of a recorded run for the named jobs alone, or with no names for all its jobs.
type CutDown func(log *history.Log, jobs ...string) (Repro, error)

// Repro is a repro file, and the case that runs it.
type Repro struct {
	Text []byte
	Case Case
}

// cutDown writes a repro file for each job that broke a rule, beside the history. It runs the first that is no known
// defect. If that does not show it, or a violation is about no one job, it adds a file with all the jobs.
func (s *Session) cutDown(run *verdict.Run, c Case, result verdict.Result, log *history.Log) (repros []verdict.Repro) {
	violations := slices.Clone(result.Violations)
	slices.SortStableFunc(violations, func(a, b verdict.Violation) int {
		return cmp.Compare(history.Value(a.Known).Reason, history.Value(b.Known).Reason) // the unlisted come first
	})
	add := func(job string, try *verdict.Violation) {
		if slices.ContainsFunc(repros, func(r verdict.Repro) bool { return r.Job == job }) {
			return
		}
		repro := verdict.Repro{Job: job, File: fileName(cmp.Or(job, "all")) + ".txtar"}
		cut, err := c.Repro(log, strings.Fields(job)...)
		if err == nil {
			err = os.WriteFile(filepath.Join(run.Path(result), repro.File), cut.Text, 0o644)
		}
		if err != nil {
			s.fail("writing a repro file", err)
			return
		}
		if try != nil {
			again, _ := s.Attempt(run, cut.Case, nil)
			s.Discard(run, again)
			repro.Shows = slices.ContainsFunc(again.Violations, func(v verdict.Violation) bool { return v.Check == try.Check })
			repro.Tried = repro.Shows || again.Verdict.Judged()
		}
		repros = append(repros, repro)
	}
	for i, v := range violations {
		parent, _, _ := strings.Cut(v.Job, "/")
		if i > 0 || !v.Unlisted() || result.Verdict != verdict.Fail || parent == "" || v.Own() {
			add(parent, nil)
		} else if add(parent, &v); len(repros) > 0 && !repros[0].Shows {
			add("", nil)
		}
	}
	return repros
}
