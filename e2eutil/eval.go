package e2eutil

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// EvalState is what the servers say of an evaluation.
type EvalState = history.Eval

// Eval returns the evaluation that the scenario's latest step on the job made.
func (j *Job) Eval() EvalState {
	return history.Value(ask(j.c, func(l *history.Log) *history.Eval { return l.Evals.Get(history.Value(j.evalID.Load())).Last() }))
}

// EvalIs says something of [Job.Eval], once the scheduler is done with it.
func (j *Job) EvalIs(want string, match func(EvalState) bool) Condition {
	return Condition{want: fmt.Sprintf("the evaluation of %s %s", j.ID, want), kind: "wrong-evaluation", subject: j.subject(), about: j.Allocs, probe: func() (bool, string) {
		e := j.Eval()
		return e.ID != "" && e.Status != api.EvalStatusPending && match(e), e.String() + ", with " + describe(j.Allocs())
	}}
}

// IsEvaluated says that the scheduler is done with [Job.Eval].
func (j *Job) IsEvaluated() Condition {
	return j.EvalIs("to be done", func(EvalState) bool { return true })
}

// AwaitEvaluated waits until the scheduler is done with [Job.Eval].
func (j *Job) AwaitEvaluated() { j.c.Await(j.IsEvaluated()) }

// IsBlocked says that [Job.Eval] could not place everything, and left a blocked evaluation.
func (j *Job) IsBlocked() Condition {
	return j.EvalIs("to leave a blocked evaluation", func(e EvalState) bool { return e.BlockedEval != "" })
}

// PlacedAll says that [Job.Eval] is complete, with no placement failure.
func (j *Job) PlacedAll() Condition {
	return j.EvalIs("to be complete with no placement failure", func(e EvalState) bool {
		return e.Status == api.EvalStatusComplete && len(e.FailedTGAllocs) == 0
	})
}

// IsWaiting says that the job has a blocked evaluation.
func (j *Job) IsWaiting() Condition {
	condition := That(j.ID+" to have a blocked evaluation", func() (waiting bool, seen string) {
		j.c.steps.Journal.View(func(l *history.Log) {
			for _, s := range l.WorkOf(j.key()).Evals {
				waiting, seen = waiting || s.Last().Status == api.EvalStatusBlocked, "none, the latest being "+s.Last().String()
			}
		})
		return waiting, seen
	})
	condition.subject = j.subject()
	return condition.as("not-waiting")
}

// EvaluateUntil keeps the scheduler busy with the job until a condition holds.
func (j *Job) EvaluateUntil(condition Condition) {
	j.c.require(j.c.steps.Needs.Disruptive(), "Disturbs", "keeps the scheduler busy")
	j.c.t.do(func() error {
		ctx, deadline := j.c.steps.Context(), time.Now().Add(2*step.Timeouts.SetUp)
		for missing := unmet([]Condition{condition}); missing != ""; missing = unmet([]Condition{condition}) {
			if time.Now().After(deadline) {
				return errors.New("gave up waiting for " + missing)
			}
			// One evaluation waits while another is under way. More would only be cancelled.
			next, _, err := j.c.API().Jobs().ForceEvaluate(j.ID, new(api.WriteOptions).WithContext(ctx))
			if err != nil {
				return err
			}
			j.AwaitEvaluated()
			j.evalID.Store(&next)
		}
		return nil
	}, "evaluate %s again and again", j.ID)
}
