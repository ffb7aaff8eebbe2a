package e2eutil

import (
	"io"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/runner"
)

func TestUnknownVersionProvesNothing(t *testing.T) {
	journal := history.NewJournal(io.Discard, history.Header{})
	alloc := &Alloc{ID: "a", c: &Cluster{trial: &runner.Trial{Journal: journal}}}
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
