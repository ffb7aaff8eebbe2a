package rehearse

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/redact"
)

// mask replaces the free text of a job, where variables put their secrets, so that none
// reaches a server or the results. Nothing that is rehearsed depends on that text.
func mask(spec *api.Job) {
	hide := func(text string) string { return "masked-" + redact.Hash(text) }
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
