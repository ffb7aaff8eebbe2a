package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// saveEvidence writes, beside the history, what a Nomad maintainer would ask for.
func (a *attempt) saveEvidence() error {
	var errs error
	save := func(content string, name ...string) {
		if content == "" {
			return
		}
		for i := range name {
			name[i] = fileName(name[i])
		}
		file := filepath.Join(a.Dir, filepath.Join(name...))
		errs = errors.Join(errs, os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o644))
	}
	saveJSON := func(value any, name ...string) {
		text, err := json.MarshalIndent(value, "", "  ")
		errs = errors.Join(errs, err)
		save(string(text), name...)
	}

	// A client that hangs must not hold up the clean-up.
	ctx, cancel := context.WithTimeout(context.Background(), step.Timeouts.SetUp)
	defer cancel()
	allocs := map[string][]*history.Alloc{}
	a.Journal.View(func(l *history.Log) {
		for _, series := range l.Allocs.All {
			allocs[series.Last().NodeName] = append(allocs[series.Last().NodeName], series.Last())
		}
	})
	for _, agent := range a.Cluster.Agents() {
		logs, err := a.taskLogs(ctx, agent, allocs[agent.Name])
		errs = errors.Join(errs, err)
		for name, content := range logs {
			save(a.Text.Skeleton(string(content)), "tasks", history.Short(name), path.Base(name))
		}
		if agent.Host == nil {
			continue
		}
		save(a.Text.Scrub(string(agent.Log())), "hosts", agent.Name, "agent.log")
		save(a.Text.Scrub(string(agent.EngineLog())), "hosts", agent.Name, "docker.log")
		save(agent.Host.Firewall().Log(), "hosts", agent.Name, "firewall.txt")
		configs, err := agent.Host.ReadFiles(agent.ConfigDir, "*.hcl", "*.json")
		errs = errors.Join(errs, err)
		for name, content := range configs {
			text := &a.Text
			if agent.ForeignConfig {
				text = new(redact.Text)
				text.HideFile(name, content)
			}
			save(text.ScrubHCL(content), "hosts", agent.Name, "config", name)
		}
	}

	a.Journal.View(func(l *history.Log) {
		saved := map[*api.Job]bool{}
		for _, series := range l.Jobs.All {
			for _, state := range series.States {
				if job := state.Value; job != nil && !saved[job.Spec] {
					saved[job.Spec] = true
					// In this shape, "nomad job run -json" takes it.
					saveJSON(struct{ Job *api.Job }{a.Text.Job(job.Spec)}, "jobs", fmt.Sprintf("%d-v%d-%s.json", job.CreateIndex, job.Version, job.ID))
				}
			}
		}
		evals := []*history.Eval{}
		for _, series := range l.Evals.All {
			eval := *series.Last()
			eval.StatusDescription = a.Text.Scrub(eval.StatusDescription)
			evals = append(evals, &eval)
		}
		saveJSON(evals, "evaluations.json")
	})
	return errs
}

// taskLogs returns the logs of some allocations on a node, by their paths from the allocation's ID on.
func (a *attempt) taskLogs(ctx context.Context, node *cluster.Agent, allocs []*history.Alloc) (map[string][]byte, error) {
	if node.Host != nil && len(allocs) > 0 {
		var patterns []string
		for _, alloc := range allocs {
			patterns = append(patterns, fileName(alloc.ID)+"/alloc/logs/*")
		}
		return node.Host.ReadFiles(node.DataDir+"/alloc", patterns...)
	}
	logs := map[string][]byte{}
	for _, alloc := range allocs {
		for task := range alloc.TaskStates {
			for _, name := range []string{task + ".stdout.0", task + ".stderr.0"} {
				logs[alloc.ID+"/"+name], _ = a.Cluster.TaskLog(ctx, alloc.ID, name) // the client may have collected it
			}
		}
	}
	return logs, nil
}
