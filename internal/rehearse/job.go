package rehearse

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/standin"
)

type job struct {
	file string
	// before and after are the job as each release's CLI parses it. Only a cluster with no clients gets them.
	before, after *api.Job
	// refusal is the error of the release under test, if it rejects a file that the older release accepts.
	refusal error
	// local is the job that runs, with stand-ins for its tasks.
	local            *api.Job
	demands          []*demand
	dropped, adapted []string
	// without has what is left out and can change a figure, by group, or by "" for the whole job.
	without map[string][]string
	// sharedVolumes are the host volumes that the user has on every client.
	sharedVolumes []string
	// readsConsul has the tasks whose templates do, as a field's block names them.
	readsConsul map[string]bool
}

func (j *job) id() string { return *j.local.ID }

func namespaceOf(spec *api.Job) string {
	return cmp.Or(history.Value(spec.Namespace), api.DefaultNamespace)
}

func (r *rehearsal) read(ctx context.Context, file jobspec.File) (j *job, err error) {
	j = &job{file: file.Name, sharedVolumes: r.SharedVolumes}
	j.before, err = jobspec.Render(ctx, r.first.Path, file, r.Variables, r.Files)
	j.after = j.before
	if r.upgrades() {
		j.after, j.refusal = jobspec.Render(ctx, r.last.Path, file, r.Variables, r.Files)
		if err != nil && j.refusal == nil {
			err = fmt.Errorf("the release to upgrade from, %s, refuses %w", r.first.Version, err)
		}
	}
	if err != nil {
		return nil, err
	}
	has := runtimes.Set{CSI: runtimes.Set{CSI: true}.Lacks() == "" && r.first.Version.Has(release.CSIPluginOnHost)}
	j.noteWhatIsLeftOut(has)
	for _, spec := range slices.Compact([]*api.Job{j.before, j.after}) {
		if spec != nil {
			mask(spec)
		}
	}
	if j.local, err = jobspec.Clone(j.before); err != nil {
		return nil, err
	}
	j.dropped = standin.ReplaceAll(j.local, has)
	j.adapt()
	for _, lines := range [][]string{j.dropped, j.adapted} {
		for i := range lines {
			lines[i] = redact.String(lines[i])
		}
	}
	return j, nil
}

// leaveOut notes that the figures of a group, or with no name those of all, are without something.
func (j *job) leaveOut(group, what string) {
	if j.without == nil {
		j.without = map[string][]string{}
	}
	if what = redact.String(what); !slices.Contains(j.without[group], what) {
		j.without[group] = append(j.without[group], what)
	}
}

// noteWhatIsLeftOut looks for what stand-ins drop, and what decides where an instance can run or when it counts as healthy.
func (j *job) noteWhatIsLeftOut(has runtimes.Set) {
	j.readsConsul = map[string]bool{}
	for _, group := range j.before.TaskGroups {
		for _, request := range history.CSIRequests(group) {
			if !has.CSI {
				j.leaveOut(*group.Name, "the CSI volume "+request.Source+", which takes root")
			}
		}
		if slices.ContainsFunc(history.ServicesOf(group), func(s *api.Service) bool { return len(s.Checks) > 0 }) {
			j.leaveOut(*group.Name, "health checks")
		}
		for _, task := range group.Tasks {
			for _, device := range history.Value(task.Resources).Devices {
				j.leaveOut(*group.Name, "the device "+device.Name)
			}
			j.readsConsul[taskBlock(group, task)] = slices.ContainsFunc(task.Templates, func(t *api.Template) bool { return standin.ServiceReadBy(t) == "Consul" })
		}
	}
}
