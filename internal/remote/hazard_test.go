package remote

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

func TestWhatCanCrashAnAgentTakesDisruption(t *testing.T) {
	system := &api.Job{Type: new(api.JobTypeSystem)}
	checked := func(path string) *api.Job {
		return &api.Job{TaskGroups: []*api.TaskGroup{{Services: []*api.Service{{Provider: "nomad", Checks: []api.ServiceCheck{{Path: path}}}}}}}
	}
	for name, c := range map[string]struct {
		hazard       func(*Fit) string
		unsafe, safe []release.Version
	}{
		"a purge":               {(*Fit).PurgeHazard, []release.Version{"1.11.2", "1.11.3", "1.11.9+ent", "2.0.2"}, []release.Version{"1.9.7", "2.0.5"}},
		"a system job":          {func(f *Fit) string { return f.JobHazard(system) }, []release.Version{"1.2.1"}, []release.Version{"1.1.5", "1.11.3"}},
		"an interpolated check": {func(f *Fit) string { return f.JobHazard(checked("/${NOMAD_JOB_NAME}")) }, []release.Version{"1.9.7"}, []release.Version{"1.11.3"}},
		"a plain check":         {func(f *Fit) string { return f.JobHazard(checked("/")) }, nil, []release.Version{"1.9.7"}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, v := range c.unsafe {
				must.StrContains(t, c.hazard(&Fit{nomad: v}), "--allow-disruption")
				must.Eq(t, "", c.hazard(&Fit{nomad: v, disrupt: true}))
			}
			for _, v := range c.safe {
				must.Eq(t, "", c.hazard(&Fit{nomad: v}))
			}
		})
	}
}
