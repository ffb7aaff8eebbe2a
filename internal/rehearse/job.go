package rehearse

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/standin"
)

// job is one jobspec.
type job struct {
	file string
	// before and after are the job as each release's CLI reads it. They go only to a cluster with no clients.
	before, after *api.Job
	// refusal is why the release under test does not take a file that the older one does.
	refusal error
	// local is what runs.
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

var maskKey = []byte(rand.Text())

// mask replaces the free text of a job, where variables put their secrets, so that none
// reaches a server or the results. Nothing that is rehearsed depends on that text.
func mask(spec *api.Job) {
	hide := func(text string) string {
		mac := hmac.New(sha256.New, maskKey)
		mac.Write([]byte(text))
		return fmt.Sprintf("masked-%.4x", mac.Sum(nil))
	}
	hideValues := func(tables ...map[string]string) {
		for _, table := range tables {
			for key, value := range table {
				table[key] = hide(value)
			}
		}
	}
	hideAll := func(lists ...[]string) {
		for _, list := range lists {
			for i := range list {
				list[i] = hide(list[i])
			}
		}
	}
	hideConfig := func(config map[string]any) {
		for key, value := range config {
			if key != "image" {
				config[key] = hide(fmt.Sprint(value))
			}
		}
	}
	hideServices := func(services []*api.Service) {
		for _, service := range services {
			hideValues(service.Meta, service.CanaryMeta)
			hideAll(service.Tags, service.CanaryTags)
			for _, check := range service.Checks {
				hideAll(append(slices.Collect(maps.Values(check.Header)), check.Args)...)
			}
			if proxy := history.Value(service.Connect).SidecarTask; proxy != nil {
				hideValues(proxy.Env, proxy.Meta)
				hideConfig(proxy.Config)
			}
		}
	}

	hideValues(spec.Meta)
	spec.UI = nil
	for _, group := range spec.TaskGroups {
		hideValues(group.Meta)
		hideServices(group.Services)
		hideConfig(history.Value(group.Scaling).Policy)
		for _, task := range group.Tasks {
			hideValues(task.Env, task.Meta)
			hideConfig(task.Config)
			hideServices(task.Services)
			for _, template := range task.Templates {
				if template.EmbeddedTmpl != nil {
					template.EmbeddedTmpl = new(hide(*template.EmbeddedTmpl))
				}
			}
			for _, artifact := range task.Artifacts {
				hideValues(artifact.GetterOptions, artifact.GetterHeaders)
				delete(artifact.GetterOptions, "checksum") // a server checks its form
				if artifact.GetterSource != nil {
					artifact.GetterSource = new(hide(*artifact.GetterSource))
				}
			}
		}
	}
}
