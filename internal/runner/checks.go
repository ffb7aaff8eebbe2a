package runner

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// RecordChecks records a result for checks that need no cluster of their own. It gets a history like any other, so that
// known defects, the reports and "check" apply to it.
func (s *Session) RecordChecks(run *verdict.Run, c Case, checks history.Checks) error {
	folder, err := makeScenarioFolder(run, c.Name)
	if err != nil {
		return err
	}
	result := verdict.Result{Name: c.Name, Rule: c.Rule, Folder: folder, Rerun: s.rerun(run, c.Name, c.Command)}
	file, err := os.Create(filepath.Join(run.Path(result), history.FileName))
	if err != nil {
		return err
	}
	journal := history.NewJournal(file, history.Header{Scenario: c.Name, Rule: c.Rule, Nomad: string(run.Nomad.Version), SHA256: run.Nomad.SHA256, NoCluster: true}, nil)
	journal.Add(history.Record{Checks: &checks})
	if err := errors.Join(journal.Finish(), file.Close()); err != nil {
		return err
	}
	journal.View(func(log *history.Log) { s.Record(run, s.judge.Decide(result, run.Nomad.Version, log)) })
	return nil
}
