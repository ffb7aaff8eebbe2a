package runner

import (
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/bindiff"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

var someCases = []Case{
	{Name: "Drain/deadline", Rule: "At its deadline a drain moves all that is left."},
	{Name: "Drain/paced", Rule: "A drain moves no more allocations at once than the migrate block allows."},
	{Name: "Overlap/victims", Rule: "Only the allocations of lower priorities are evicted."},
	{Name: "Repro/csi_claims", Rule: "A claim on a volume ends with its allocation."},
	{Name: "Update/limit", Rule: "A failing task is restarted as often as its block allows."},
}

func TestTheCaseAboutAChangedFunctionIsLikeliest(t *testing.T) {
	for want, f := range map[string]bindiff.Function{
		"Drain/deadline":   {Name: "x/nomad/drainer.(*deadlineHeap).watch", File: "x/nomad/drainer/drain_heap.go"},
		"Overlap/victims":  {Name: "x/scheduler.filterAndGroupPreemptibleAllocs.func1", File: "x/scheduler/preemption.go"},
		"Repro/csi_claims": {Name: "x/nomad/state.(*StateStore).CSIVolumeClaim", File: "x/nomad/state/state_store.go"},
		"Update/limit":     {Name: "x/client/restarts.(*RestartTracker).GetState", File: "x/client/restarts/restarts.go"},
	} {
		chances := chancesToFail(someCases, nil, []bindiff.Function{f})
		for _, other := range someCases {
			test.True(t, other.Name == want || chances[other.Name] < chances[want], test.Sprint(f.Name, chances))
		}
	}
}

func TestWithNoChangeTasksAndOldBugsMakeACaseLikelier(t *testing.T) {
	cases := []Case{{Name: "A/plain"}, {Name: "A/had_a_bug"}, {Name: "A/packed", Needs: Needs{Tasks: 10 * Needs{}.Agents()}}}
	chances := chancesToFail(cases, verdict.Defects{{Scenario: "A/had_a_bug"}}, nil)
	must.InDelta(t, 2*chances["A/plain"], chances["A/had_a_bug"], 1e-9)
	must.InDelta(t, 10*chances["A/plain"], chances["A/packed"], 1e-9)
}
