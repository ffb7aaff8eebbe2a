// Package combine generates scenarios from the tables of job features and faults. It uses no randomness, so a scenario's
// name stands for the same steps in every run.
package combine

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// acceptedCheck is the scenarios' only check of their own. All else is left to the invariants and to the comparison.
const acceptedCheck = "command-accepted"

// scenario is some jobs on one cluster, and what happens to them.
type scenario struct {
	name, rule string
	operation
	// jobs is called only for a scenario that runs, since packing takes a moment.
	jobs func() []job
	// tasks is about how many it runs at once, if that is more than a few.
	tasks int
	// runtimes gives it Docker, bridges and CSI, and only the first two clients, since each then costs a second to start.
	runtimes bool
}

// job is a job of a scenario. Its name is made final when it is written for a release.
type job struct {
	jobfeature.Job
	// changed, if set, is what the job is updated to.
	changed *jobfeature.Job
	// needs and root are what it cannot do without. Features that it can do without are just left out.
	needs *release.Feature
	root  bool
	// volumeModes, if set, are the only access modes that its dynamic volume offers.
	volumeModes []string
	// revision counts the updates that replace its allocations.
	revision int
}

func scenarios() (all []scenario) {
	for _, s := range sequences() {
		if all = append(all, forTypes(s.joined(), "services", lasting)); !s.servicesOnly {
			all = append(all, forTypes(s.joined(), "batches", finishing))
		}
	}
	return slices.Concat(
		all, pairScenarios(), fieldScenarios(), aloneScenarios(), decisionScenarios, evictionScenarios, planScenarios, refusalScenarios,
		lifeScenarios, clientScenarios, repeatScenarios, doubleScenarios, waitScenarios, runtimeScenarios(),
	)
}

var (
	lasting   = []string{api.JobTypeService, api.JobTypeSystem}
	finishing = []string{api.JobTypeBatch, api.JobTypeSysbatch}
)

// forTypes puts two types of job on one cluster, which halves the clusters and has the types meet.
func forTypes(op operation, name string, types []string) scenario {
	return scenario{
		name: name + "_" + op.name, operation: op, tasks: packedTasks,
		rule: fmt.Sprintf("Nomad keeps its promises to %s jobs with every feature when %s.", strings.Join(types, " and "), op.story),
		jobs: func() []job {
			return slices.Concat(packed()[packKey{op.name, types[0]}], packed()[packKey{op.name, types[1]}])
		},
	}
}

// Cases returns the family Generated.
func Cases() (cases []runner.Case) {
	for _, s := range scenarios() {
		cases = append(cases, runner.Case{
			Name: verdict.GeneratedFamily + "/" + s.name, Rule: s.rule, Needs: s.needs(), Run: s.run,
			Repro: func(log *history.Log, jobs ...string) (runner.Repro, error) { return s.cut(log, jobs) },
		})
	}
	return cases
}

// packedTasks is about how many tasks two types of job with every feature have.
const packedTasks = 45

// aloneScenarios give each feature that would disturb its neighbours clusters to itself. Their job has
// a static port too, which some sequences keep from their packed jobs.
func aloneScenarios() (all []scenario) {
	for _, f := range jobfeature.All {
		for _, s := range sequences() {
			if op := s.joined(); f.Alone && !op.upgrades && !s.servicesOnly {
				all = append(all, scenario{
					name: f.Name + "_" + op.name, operation: op,
					rule: fmt.Sprintf("Nomad keeps its promises to a job with %s and a static port when %s.", f.Name, op.story),
					jobs: listed(job{Job: jobfeature.Job{Name: f.Name, Type: api.JobTypeService}.With(f.Name, f.Choices[0]).With("port", "static"), root: f.Root}),
				})
			}
		}
	}
	return all
}

func listed(jobs ...job) func() []job { return func() []job { return jobs } }

// needs come of the steps, which have the same faults whatever the jobs are.
func (s scenario) needs() runner.Needs {
	needs := s.write(release.Default, nil).file().Needs()
	needs.Tasks = s.tasks
	return needs
}

func (s scenario) run(steps *step.Runner) {
	if os.Geteuid() != 0 {
		steps.Unchecked(acceptedCheck, "without root, no job has the exec driver, a mount, a user or cores")
	}
	steps.Made(acceptedCheck)
	written := s.write(steps.Cluster.SteadyServer().Binary().Version, s.jobs())
	if len(written.jobs) == 0 {
		if needs := s.jobs()[0].needs; needs != nil && !written.nomad.Has(*needs) {
			steps.Unsupported(verdict.ReleaseLacks, "its jobs need Nomad "+needs.Releases.String())
		}
		steps.Unsupported(verdict.TargetLacks, "its jobs need root")
	}
	for _, file := range written.files {
		steps.Text.Allow(string(file.Data)) // they are ours, and hold no secret
	}
	for _, m := range written.moves {
		err := m.take(steps)
		// An answer that refuses one job's command must not keep the other jobs from their turn.
		if refusal, answered := errors.AsType[api.UnexpectedResponseError](err); answered && m.job != nil {
			if !m.mayFail {
				steps.Broke(acceptedCheck, "refused", history.Subject{Namespace: m.job.Namespace(), Job: m.job.Name}, fmt.Sprintf("%s: %s", m.text(), refusal.Body()))
			}
			continue
		}
		steps.Must(err)
	}
}

// cut returns the steps of a recorded run as a repro file, for only the named jobs, or with no names for all.
func (s scenario) cut(log *history.Log, names []string) (runner.Repro, error) {
	nomad := release.Version(cmp.Or(log.OlderRelease(), log.Nomad))
	jobs := slices.DeleteFunc(slices.Clone(s.jobs()), func(j job) bool {
		written, ok := s.jobOn(j, nomad)
		// A launched job's name begins with its parent's.
		return !ok || len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return strings.Split(name, "/")[0] == written.Name })
	})
	file := s.write(nomad, jobs).file()
	file.Comment = s.rule
	script, err := file.Script(s.name)
	if err != nil {
		return runner.Repro{}, err
	}
	return runner.Repro{Text: file.Format(), Case: script.Case(s.name, repro.Options{})}, nil
}

// jobOn returns a job as a release can run it on this machine. Its name ends in a digest of its jobspec, so that
// outcomes are compared only where the jobs were the same.
func (op operation) jobOn(j job, nomad release.Version) (_ job, ok bool) {
	// After such an upgrade a check crashes its client, and so ends the run of the other jobs. Repro/check_crashes_after_upgrade has that.
	if op.upgrades && !nomad.Has(release.CheckIDs) {
		j.Job = j.With("check", "")
	}
	isRoot := os.Geteuid() == 0
	if j.needs != nil && !nomad.Has(*j.needs) || j.root && !isRoot {
		return j, false
	}
	for name := range maps.Clone(j.Features) {
		if f := jobfeature.Named(name); !f.OfferedBy(nomad) || f.Root && !isRoot {
			j.Job = j.With(name, "")
		}
	}
	j.Name = fmt.Sprintf("%s-%.2x", j.Name, sha256.Sum256(j.HCL(setting(nomad))))
	if j.changed != nil {
		changed := *j.changed
		changed.Name, changed.Slot, j.changed = j.Name, j.Slot, &changed
	}
	return j, true
}

func setting(nomad release.Version) jobfeature.Setting {
	return jobfeature.Setting{Nomad: nomad, PreferC1: true, Packed: true}
}
