package e2eutil

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// T is a running scenario. What fails through T itself is a set-up step, and
// makes the verdict error. What fails through a [Check] is Nomad's doing.
type T struct{ steps *step.Runner }

// Helper does nothing; with Fatalf it lets the must package take a T.
func (*T) Helper() {}

// Fatalf ends the scenario with no verdict.
func (t *T) Fatalf(format string, args ...any) { t.steps.Must(fmt.Errorf(format, args...)) }

// Logf notes a step in the history.
func (t *T) Logf(format string, args ...any) { t.steps.Note(format, args...) }

// Has reports whether the release under test has a feature. Use it to choose among documented rules or syntaxes, never
// to choose an outcome.
func (t *T) Has(feature Feature) bool { return t.steps.Nomad.Version.Has(feature) }

// do takes a step that changes nothing through the API, and ends the scenario if it fails.
func (t *T) do(action func() error, format string, args ...any) {
	t.steps.Must(t.steps.Do(step.Step{Text: fmt.Sprintf(format, args...), Act: action, NoAudit: true}))
}

// Check is one of a scenario's own checks. The must and test packages take it
// in place of a *testing.T.
type Check struct {
	t    *T
	name string
}

// Check begins a check. Its name is stable, since known defects are listed by it.
func (t *T) Check(name string) *Check {
	t.steps.Made(name)
	return &Check{t, name}
}

// Helper does nothing.
func (*Check) Helper() {}

// Errorf says that the check is broken.
func (c *Check) Errorf(format string, args ...any) {
	c.t.steps.Broke(c.name, "assertion", history.Subject{}, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

// Fatalf says that the check is broken, and ends the scenario.
func (c *Check) Fatalf(format string, args ...any) {
	c.Errorf(format, args...)
	runtime.Goexit()
}

// Holds checks conditions now. To show that something has not happened, call [Cluster.Settle] first.
func (c *Check) Holds(conditions ...Condition) bool {
	c.noteUnseen(conditions)
	c.t.steps.Cluster.Recorder.Look()
	held := true
	for _, condition := range conditions {
		met, seen, doubt := condition.look()
		c.t.steps.Must(doubt)
		if !met {
			kind, subject := condition.violation()
			c.t.steps.Broke(c.name, kind, subject, fmt.Sprintf("expected %s; saw %s", condition.want, seen))
			held = false
		}
	}
	return held
}

// Eventually waits for conditions to hold together. The check is broken if the cluster runs out of things to do first.
func (c *Check) Eventually(conditions ...Condition) bool { return c.Within(0, conditions...) }

// Within is Eventually for what depends on a client's timer, which the servers do not know about.
func (c *Check) Within(timer time.Duration, conditions ...Condition) bool {
	c.noteUnseen(conditions)
	return c.t.wait(timer+step.Timeouts.Patience, conditions) || c.Holds(conditions...)
}

func (c *Check) noteUnseen(conditions []Condition) {
	if len(conditions) == 0 {
		c.t.Fatalf("the check %s has no condition", c.name)
	}
	for _, condition := range conditions {
		if condition.unseen != "" {
			c.t.steps.Unchecked(c.name, condition.unseen)
		}
	}
}

func (t *T) wait(patience time.Duration, conditions []Condition) bool {
	met, err := t.steps.Await(conditions[0].want, patience, func() bool { return unmet(conditions) == "" })
	t.steps.Must(err)
	return met
}
