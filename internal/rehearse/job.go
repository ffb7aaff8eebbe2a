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
}

func (j *job) id() string { return *j.local.ID }

func namespaceOf(spec *api.Job) string {
	return cmp.Or(history.Value(spec.Namespace), api.DefaultNamespace)
}

func (r *rehearsal) read(ctx context.Context, file jobspec.File) (j *job, err error) {
	j = &job{file: file.Name}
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
	for _, spec := range slices.Compact([]*api.Job{j.before, j.after}) {
		if spec != nil {
			mask(spec)
		}
	}
	if j.local, err = jobspec.Clone(j.before); err != nil {
		return nil, err
	}
	j.dropped = standin.ReplaceAll(j.local)
	j.adapt()
	for _, lines := range [][]string{j.dropped, j.adapted} {
		for i := range lines {
			lines[i] = redact.String(lines[i])
		}
	}
	return j, nil
}
