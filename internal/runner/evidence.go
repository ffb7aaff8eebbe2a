package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/redact"
)

// saveEvidence writes, beside the history, what a Nomad maintainer would ask for.
func (t *Trial) saveEvidence() error {
	var errs error
	save := func(content []byte, name ...string) {
		if len(content) == 0 {
			return
		}
		for i := range name {
			name[i] = fileName(name[i])
		}
		path := filepath.Join(t.Dir(), filepath.Join(name...))
		errs = errors.Join(errs, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, redact.Bytes(content), 0o644))
	}
	saveJSON := func(value any, name ...string) {
		text, err := json.MarshalIndent(value, "", "  ")
		errs = errors.Join(errs, err)
		save(text, name...)
	}

	for _, agent := range t.Cluster.Agents() {
		save(agent.Log(), "hosts", agent.Name, "agent.log")
		save([]byte(agent.Host.Firewall().Log()), "hosts", agent.Name, "firewall.txt")
		configs, err := agent.Host.ReadFiles("config/*")
		errs = errors.Join(errs, err)
		for name, content := range configs {
			save(content, "hosts", agent.Name, "config", filepath.Base(name))
		}
		logs, err := agent.Host.ReadFiles("data/alloc/*/alloc/logs/*")
		errs = errors.Join(errs, err)
		for name, content := range logs {
			save(content, "tasks", history.Short(strings.Split(name, "/")[2]), filepath.Base(name))
		}
	}

	t.Journal.View(func(l *history.Log) {
		saved := map[*api.Job]bool{}
		for _, series := range l.Jobs.All {
			for _, state := range series.States {
				if job := state.Value; job != nil && !saved[job.Spec] {
					saved[job.Spec] = true
					// In this shape, "nomad job run -json" takes it.
					saveJSON(struct{ Job *api.Job }{job.Spec}, "jobs", fmt.Sprintf("%d-v%d-%s.json", job.CreateIndex, job.Version, job.ID))
				}
			}
		}
		evals := []*history.Eval{}
		for _, series := range l.Evals.All {
			evals = append(evals, series.Last())
		}
		saveJSON(evals, "evaluations.json")
	})
	return errs
}
