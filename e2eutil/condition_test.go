package e2eutil

import (
	"fmt"
	"io"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/target"
)

func TestUnknownVersionProvesNothing(t *testing.T) {
	journal := history.NewJournal(io.Discard, history.Header{}, nil)
	alloc := &Alloc{ID: "a", c: &Cluster{steps: &step.Runner{Journal: journal, Fit: target.AsWritten{}}}}
	record := func(version *history.JobVersion) {
		journal.Add(history.Record{Alloc: &history.Alloc{ID: "a", DesiredStatus: "run", ClientStatus: "running", Version: version}})
	}

	record(nil)
	for _, condition := range []Condition{alloc.IsAtVersion(1), Not(alloc.IsAtVersion(1))} {
		met, _, doubt := condition.look()
		must.False(t, met)
		must.ErrorContains(t, doubt, "could not be looked up")
	}

	record(&history.JobVersion{Version: 1})
	for version, want := range []bool{false, true} {
		met, _, doubt := alloc.IsAtVersion(uint64(version)).look()
		must.Eq(t, want, met)
		must.NoError(t, doubt)
	}
}

func TestABrokenConditionSaysWhatAndHow(t *testing.T) {
	journal := history.NewJournal(io.Discard, history.Header{}, nil)
	job := &Job{ID: "web", c: &Cluster{steps: &step.Runner{Journal: journal, Fit: target.AsWritten{}}}}
	journal.Add(history.Record{Alloc: &history.Alloc{ID: "a", Namespace: "default", JobID: "web", NodeName: "c1", DesiredStatus: "run", ClientStatus: "pending"}})
	for want, condition := range map[string]Condition{
		"too-few 2  ":        job.HasPlaced(3),
		"too-many 1  ":       job.Runs(0),
		"wrong-allocs 0  ":   job.Runs(1),
		"unwanted 0  ":       Not(job.HasPlaced(1)),
		"wrong-status 0 c1 ": job.Allocs()[0].Is("failed"),
	} {
		kind, subject := condition.violation()
		must.Eq(t, want, fmt.Sprintf("%s %d %s ", kind, subject.OffBy, subject.Agent))
		must.Eq(t, job.key(), subject.JobKey())
		must.Eq(t, []string{"a"}, subject.Allocs)
	}
}
