package invariant

import (
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var planForetells = Invariant{
	Check: "plan-foretells",
	Rule:  "On a quiet cluster, a plan's diff has each group that changes, and it says how many allocations the job's first evaluation places, updates in place and stops.",
	Docs:  "commands/job/plan",
	Kinds: []string{"counts-differ", "diff-omits-change"},
	needs: commands,
	always: func(j *judge) {
		for i, state := range j.Commands[:max(0, len(j.Commands)-1)] {
			plan, run := command{state.Value, state.At}, command{j.Commands[i+1].Value, j.Commands[i+1].At}
			if plan.Kind == history.PlanJob && run.Kind == history.RegisterJob && run.Acknowledged &&
				!run.KeepsCounts && !run.KeepsResources && reflect.DeepEqual(plan.Spec, run.Spec) {
				j.judgeDiff(plan, run)
				j.judgePlan(plan, run)
			}
		}
	},
}

func (j *judge) judgeDiff(plan, run command) {
	before, after := j.Jobs.Get(run.Job).At(plan.Sent), j.versionWrittenBy(run, history.Forever)
	if before == nil || after == nil || after.JobVersion != (history.JobVersion{CreateIndex: before.CreateIndex, Version: before.Version + 1}) {
		return
	}
	for _, name := range plan.Unchanged {
		if was, is := before.Spec.LookupTaskGroup(name), after.Spec.LookupTaskGroup(name); was != nil && is != nil && (!sameGroup(withoutStagger(was), withoutStagger(is)) || history.ScalingOf(was) != history.ScalingOf(is)) {
			j.violate("diff-omits-change", run.answered, ofGroup(groupKey{run.Job, name}, nil), "the plan of %s showed no change to the group %s, which version %d changes", run.Job.ID, name, after.Version)
		}
	}
}

// withoutStagger leaves out the one field that counts only for a job as a whole, and that is therefore in the job's part of a diff.
func withoutStagger(group *api.TaskGroup) *api.TaskGroup {
	plain, update := *group, history.Value(group.Update)
	update.Stagger, plain.Update = nil, &update
	return &plain
}

func (j *judge) judgePlan(plan, run command) {
	eval := j.Evals.Get(run.EvalID)
	if plan.Plan == nil || eval == nil || eval.Last().Status != api.EvalStatusComplete || len(eval.Last().FailedTGAllocs) > 0 {
		return
	}
	done, _ := eval.When(func(e *history.Eval) bool { return e.Status == api.EvalStatusComplete })
	job := j.Jobs.Get(run.Job).At(done)
	// A system job's plan counts all that its update will come to, and not its first step.
	if job == nil || job.Type() != api.JobTypeService && job.Type() != api.JobTypeBatch {
		return
	}
	from := plan.Sent - lateBy/2
	// Other jobs' placements can have the leader reject a part of this job's. They can also overfill a node for a moment,
	// which turns an update in place into a replacement.
	disturbed := len(j.faults.during(from, done)) > 0 || len(j.openEvals[run.Job].during(from, done)) > 1 || j.changesToRoom.during(from, eval.Born()) > 0
	for _, group := range slices.Sorted(maps.Keys(plan.Plan)) {
		var placed, inPlace, stopped int
		for _, s := range j.groupAllocs[groupKey{run.Job, group}].during(from, done) {
			switch before, after := s.At(from), s.Known(done); {
			case before == nil:
				placed++
			case !before.Live() || s.Known(eval.Born()) != before:
				return // releases differ in how they count what has failed or is moving
			case !after.Wanted():
				stopped++
			case after.EvalID == run.EvalID:
				inPlace++
			}
		}
		p := plan.Plan[group]
		want := [3]int{p.Place + p.Canary + p.Migrate + p.DestructiveUpdate, p.InPlaceUpdate, p.Stop + p.Migrate + p.DestructiveUpdate}
		switch got := [3]int{placed, inPlace, stopped}; {
		case got == want:
		case disturbed:
			j.unchecked("the cluster was not quiet when the job %s was planned", job.ID)
		default:
			j.violate("counts-differ", done, ofGroup(groupKey{run.Job, group}, nil), "the plan of %s foretold %d placed, %d updated in place and %d stopped in the group %s, and there were %d, %d and %d",
				job.ID, want[0], want[1], want[2], group, placed, inPlace, stopped)
		}
	}
}
