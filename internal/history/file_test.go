package history

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
)

var web = JobKey{"default", "web"}

// sample returns a finished history with every kind of record, as a file and as its writer saw it.
func sample(t *testing.T) ([]byte, *Log) {
	t.Helper()
	var file bytes.Buffer
	journal := NewJournal(&file, Header{Scenario: "Drain/a", Nomad: "1.11.3", Hosts: []Host{{Name: "s1", Server: true}, {Name: "c1"}}}, nil)
	spec := &api.Job{Name: new("the <spec> é")}
	journal.Add(
		Record{At: 1, Node: &Node{ID: "n", Name: "c1", Status: "ready"}},
		Record{At: 2, Job: &Job{JobKey: web, Status: "pending", Spec: spec}},
		Record{At: 3, Job: &Job{JobKey: web, Status: "running", Spec: spec}},
		Record{At: 3, Eval: &Eval{ID: "e", Namespace: "default", JobID: "web"}},
		Record{At: 3, Deployment: &Deployment{ID: "d", Namespace: "default", JobID: "web"}},
		Record{At: 3, Alloc: &Alloc{ID: "a", Namespace: "default", JobID: "web", NodeID: "n", Version: &JobVersion{}}},
		Record{At: 4, Service: &Service{ID: "s", AllocID: "a"}},
		Record{At: 4, Process: &Process{Host: "c1", PID: 7, AllocID: "a", Since: 4}},
		Record{At: 5, Fault: &Fault{ID: 1, Kind: "partition", Host: "c1"}},
		Record{At: 6, Exit: &Exit{Host: "c1", PID: 7, LastSeen: 5}},
		Record{At: 7, Fault: &Fault{ID: 1, Over: true}},
		Record{At: 8, Agent: &AgentEvent{Host: "s1", Kind: AgentExited}},
		Record{At: 8, Scheduler: &Scheduler{PauseEvalBroker: true}},
		Record{At: 9, Gone: &Gone{Kind: KindAlloc, ID: "a"}},
	)
	journal.Mark(Step, "two\nlines")
	must.NoError(t, journal.Finish())
	journal.Mark(Step, "too late")
	return file.Bytes(), Ask(journal, func(l *Log) *Log { return l })
}

func TestRoundTrip(t *testing.T) {
	file, written := sample(t)
	log, err := Read(bytes.NewReader(file))
	must.NoError(t, err)
	must.NoError(t, log.Incomplete())
	must.True(t, log.Started.Equal(written.Started))
	log.Started = written.Started
	must.True(t, reflect.DeepEqual(written, log))

	must.Eq(t, 1, bytes.Count(file, []byte("the <spec>")), must.Sprint("a spec is written once"))
	must.Eq(t, "the <spec> é", *log.Jobs.Get(web).Last().Spec.Name)
	must.Eq(t, log.Jobs.Get(web).Last().Spec, log.SpecOf(log.AllocsOn("n")[0].Last()))
	must.Nil(t, log.WorkOf(web).Allocs[0].At(9))
	life := log.ProcessesOf("a")[0]
	must.Eq(t, []Time{4, 5, 6}, []Time{life.Since, life.LastSeen, life.GoneBy})
	must.Eq(t, []Time{5, 7}, []Time{log.Faults[0].From, log.Faults[0].To})
	must.Len(t, 1, log.MarksOf(Step))
}

func TestCutAtAnyByte(t *testing.T) {
	file, _ := sample(t)
	for cut := range len(file) - 1 {
		log, err := Read(bytes.NewReader(file[:cut]))
		// A line that lacks only its newline is whole.
		lines := bytes.Count(file[:cut+1], []byte("\n"))
		if lines == 0 {
			must.ErrorContains(t, err, "not a history")
			continue
		}
		must.NoError(t, err)
		must.Eq(t, lines-1, log.Records)
		must.ErrorContains(t, log.Incomplete(), "cut short")
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`{"Format": 2}`:                          "format 2",
		`{"level": "info"}`:                      "format 0",
		"<html>":                                 "not a history",
		"{\"Format\": 1}\n{}\n{\"At\": ?}\n{}\n": "line 3",
	} {
		_, err := Read(strings.NewReader(text))
		must.ErrorContains(t, err, want)
	}
}

func TestGapMakesAFinishedHistoryIncomplete(t *testing.T) {
	journal := NewJournal(io.Discard, Header{}, nil)
	changed := journal.View(func(*Log) {})
	journal.Mark(Gap, "first")
	<-changed
	journal.Mark(Gap, "second")
	must.NoError(t, journal.Finish())
	must.EqError(t, Ask(journal, (*Log).Incomplete), "the history has a gap: first")
}

func TestFinishTellsOfAFailedWrite(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), FileName))
	must.NoError(t, err)
	journal := NewJournal(file, Header{}, nil)
	must.NoError(t, file.Close())
	must.ErrorIs(t, journal.Finish(), os.ErrClosed)
}
