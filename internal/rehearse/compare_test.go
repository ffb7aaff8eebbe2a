package rehearse

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

func TestOnlyWhatEveryRunAgreesOnIsAChange(t *testing.T) {
	runs := func(impacts ...Impact) (phases []Phase) {
		for _, impact := range impacts {
			impact.Job, impact.Group, impact.Before = "a", "g", 1
			phases = append(phases, Phase{Fault: "drain", Groups: []Impact{impact}})
		}
		return phases
	}
	replaced, gone := Impact{After: 1, SecondsShort: 1}, Impact{SecondsShort: 6}
	for want, c := range map[string][2][]Phase{
		"[{drain a g 1 of 1 alive at the end 0 of 1 alive at the end}]": {runs(replaced, replaced), runs(gone, gone)},
		"[{drain a g no outage over 5 s an outage of over 20 s}]":       {runs(replaced), runs(Impact{After: 1, SecondsShort: 31})},
		"[{drain a g no second copy two copies at once}]":               {runs(replaced), runs(Impact{After: 1, Doubled: []string{"a.g[0]"}, SecondsDoubled: 2})},
	} {
		test.Eq(t, want, fmt.Sprint(changes(c[0], c[1])))
	}
	must.SliceEmpty(t, changes(runs(replaced, gone), runs(gone, gone)))
	must.SliceEmpty(t, changes(runs(Impact{After: 1, SecondsShort: 4.9}), runs(Impact{After: 1, SecondsShort: 5.1})))
}

func TestAnIdentityThatIsNoLongerAddedMattersOnlyToATaskThatUsesIt(t *testing.T) {
	written := spec("a", 1)
	given := with(spec("a", 1), func(_ *api.Job, g *api.TaskGroup) {
		g.Tasks[0].Identities = []*api.WorkloadIdentity{{Name: "consul_default"}}
	})
	for reads, want := range map[bool]int{true: 1, false: 0} {
		r, group := &rehearsal{}, written.TaskGroups[0]
		r.tellAdditions(&job{before: written, local: written, readsConsul: map[string]bool{taskBlock(group, group.Tasks[0]): reads}}, given, written)
		must.Len(t, want, r.report.Notices)
	}
}

func TestAHostVolumeIsOnOneClient(t *testing.T) {
	mounting := func(job *api.Job, perAlloc bool) *api.Job {
		job.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"data": {Type: "host", Source: "data", PerAlloc: perAlloc}}
		return job
	}
	for want, specs := range map[string][]*api.Job{
		"[[data] [] []]":           {mounting(spec("a", 2), false), mounting(spec("b", 1), false)},
		"[[data[0]] [data[1]] []]": {mounting(spec("a", 2), true)},
		"[[data] [data] []]":       {mounting(with(spec("a", 2), onPort80), false)},
		"[[data] [data]]":          {with(mounting(spec("a", 1), false), func(job *api.Job, _ *api.TaskGroup) { job.Type = new("system") })},
	} {
		l, _, err := fit(specs...)
		must.NoError(t, err)
		var got [][]string
		for _, c := range l.clients() {
			got = append(got, c.Volumes)
		}
		test.Eq(t, want, fmt.Sprint(got))
	}
}
