package compare

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

// shown returns a confirmed difference of a batch job, whose value begins with its sign.
func shown(job string, at time.Duration, aspect, value string) Difference {
	return Difference{Shift: Shift{aspect, value[1:], value[0] == '+'}, Scenario: "A/a", Job: job, JobType: "batch", New: Sample{At: at}, Runs: Runs}
}

func TestGroup(t *testing.T) {
	service := shown("c", 2, allocations, "-running")
	service.JobType = "service"
	for name, c := range map[string]struct {
		differences []Difference
		want        string
	}{
		"what follows from another allocation is its effect": {
			[]Difference{shown("a", 2, allocations, "-running"), shown("a", 2, "task events", "-Started"), shown("a", 3, "job status", "+dead"), shown("b", 5, allocations, "-running")},
			"[{allocations [running] []} [a b] [{job status [] [dead]} {task events [Started] []}]]",
		},
		"what comes before it is not": {
			[]Difference{shown("a", 1, "task mounts", "+/logs"), shown("a", 2, allocations, "-running")},
			"[{allocations [running] []} [a] [] {task mounts [] [/logs]} [a] []]",
		},
		"another type of job is another change": {
			[]Difference{shown("a", 2, allocations, "-running"), service},
			"[{allocations [running] []} [a] [] {allocations [running] []} [c] []]",
		},
		"a reworded message takes in nothing else": {
			[]Difference{
				shown("a", 1, "deployments", "-done"), shown("a", 1, "deployments", "+Done"), shown("b", 1, "deployments", "-done"), shown("b", 1, "deployments", "+Done"),
				shown("b", 2, "task events", "+Killed"),
			},
			"[{deployments [done] [Done]} [a b] [] {task events [] [Killed]} [b] []]",
		},
		"a status goes from one value to another": {
			[]Difference{shown("a", 1, "job status", "-pending"), shown("a", 1, "job status", "+running"), shown("b", 1, "job status", "-dead"), shown("b", 1, "job status", "+running")},
			"[{job status [dead] [running]} [b] [] {job status [pending] [running]} [a] []]",
		},
	} {
		var got []any
		for _, change := range Group(c.differences) {
			got = append(got, change.Shifts, change.Jobs(), change.Effects)
		}
		test.Eq(t, c.want, fmt.Sprint(got), test.Sprint(name))
	}
}

func TestAnEffectThatIsConfirmedElsewhereConfirmsNoOtherChange(t *testing.T) {
	once := shown("b", 1, "ended allocations", "+failed")
	once.Runs = 1
	changes := Group([]Difference{shown("a", 1, allocations, "-running"), shown("a", 2, "ended allocations", "+failed"), once})
	must.Len(t, 2, changes)
	must.True(t, changes[0].Confirmed)
	must.False(t, changes[1].Confirmed)
}

func TestAMissingAllocationDoesNotDifferInEachDetail(t *testing.T) {
	missing := shown("a", 1, allocations, "-running")
	missing.Old.Count = 1
	kept := []Difference{missing, shown("a", 1, "task events", "-Started"), shown("a", 2, "task mounts", "-/logs"), shown("b", 1, "task mounts", "-/logs")}
	must.Eq(t, kept, withoutDetailsOfOthers(append([]Difference{shown("a", 1, "task mounts", "-/logs")}, kept...)))
}
