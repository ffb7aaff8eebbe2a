// Package rehearse puts an operator's own jobs through faults and an upgrade, on local clusters made to fit them.
package rehearse

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
)

// tasksPerCore bounds the faults that run side by side. Their tasks all start at
// once, and too many of them keep clients on short heartbeats from the servers.
const tasksPerCore = 20

// Input is what the operator gives.
type Input struct {
	Files     []jobspec.File
	Variables jobspec.Variables
	// SharedVolumes names the host volumes that every client has, and not just one.
	SharedVolumes []string
	// Command is the arguments of nomad-e2e that repeat this rehearsal.
	Command string
}

// Run rehearses the jobs on a session's release. It prints what it finds, and
// saves it beside the results. An error says that the jobs cannot be rehearsed.
func Run(session *runner.Session, input Input, console *os.File) error {
	run := session.Runs[0]
	r := &rehearsal{Input: input, session: session, first: run.Nomad, last: run.Nomad}
	r.report.Nomad = run.Nomad.Version
	if session.UpgradeFrom != "" {
		old, err := session.Resolve(session.UpgradeFrom)
		if err != nil {
			return err
		}
		if old.Same(run.Nomad) || old.Version.Compare(run.Nomad.Version) > 0 {
			return fmt.Errorf("the release to upgrade from, %s, is not older than %s", old.Version, run.Nomad.Version)
		}
		r.first, r.report.UpgradeFrom = old, old.Version
	}
	if err := r.prepare(session.Context()); err != nil {
		return err
	}
	fmt.Fprint(console, r.report.Opening())

	for cases := range slices.Chunk(r.cases(), r.atOnce()) {
		session.RunAll(session.Everywhere(cases, 1), console)
	}
	for _, name := range Names() {
		for _, result := range run.Of(name) {
			if result.Folder == "" || result.Untrusted {
				continue
			}
			log, err := history.ReadFile(filepath.Join(run.Path(result), history.FileName))
			if err != nil {
				return err
			}
			r.report.Phases = append(r.report.Phases, r.measure(log)...)
		}
	}
	if r.upgrades() && !r.refused() && session.Context().Err() == nil {
		fmt.Fprintf(console, "\nRunning each fault on %s too, to see what the upgrade changes\n", r.first.Version)
		if err := r.compareReleases(); err != nil {
			return err
		}
	}
	if err := r.judgeNotices(); err != nil {
		return err
	}
	fmt.Fprint(console, r.report.Closing())
	if err := r.report.Save(run.Dir); err != nil {
		return err
	}
	fmt.Fprintln(console, "\nRehearsal:", filepath.Join(run.Dir, MarkdownName))
	return nil
}

type rehearsal struct {
	Input
	session *runner.Session
	// first is the release that an upgrade starts from. With no upgrade it is the same as last.
	first, last release.Binary
	jobs        []*job
	layout      layout
	report      Report
}

// atOnce is how many cases run side by side.
func (r *rehearsal) atOnce() int {
	return max(1, tasksPerCore*runtime.GOMAXPROCS(0)/max(1, r.layout.tasks))
}

// refused reports whether the release under test refuses some file.
func (r *rehearsal) refused() bool {
	return slices.ContainsFunc(r.jobs, func(j *job) bool { return j.refusal != nil })
}

// measure marks each figure that rests on something which the rehearsal has left out.
func (r *rehearsal) measure(log *history.Log) []Phase {
	phases := Measure(log)
	for _, phase := range phases {
		for i, g := range phase.Groups {
			for _, j := range r.jobs {
				if j.id() == g.Job {
					phase.Groups[i].Without = slices.Concat(j.without[""], j.without[g.Group])
				}
			}
		}
	}
	return phases
}

func (r *rehearsal) upgrades() bool { return r.first != r.last }

func (r *rehearsal) prepare(ctx context.Context) (err error) {
	var demands []*demand
	for _, file := range r.Files {
		j, err := r.read(ctx, file)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(r.jobs, func(other *job) bool { return other.id() == j.id() }); i >= 0 {
			return fmt.Errorf("%s and %s are both the job %s", r.jobs[i].file, file.Name, j.id())
		}
		r.jobs = append(r.jobs, j)
		demands = append(demands, j.demands...)
		r.report.Jobs = append(r.report.Jobs, Job{ID: j.id(), File: j.file, Dropped: j.dropped, Adapted: j.adapted})
	}
	for _, name := range r.SharedVolumes {
		if !slices.ContainsFunc(demands, func(d *demand) bool { return slices.Contains(d.volumes, name) }) {
			return fmt.Errorf("--shared-volume: no job asks for a host volume named %q", name)
		}
	}
	if r.layout, err = layOut(demands); err != nil {
		return err
	}
	r.report.Clients = r.layout.clients()
	return r.survey()
}
