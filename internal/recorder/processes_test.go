package recorder

import (
	"errors"
	"io"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

type fakeHost struct {
	host.Files
	processes []host.Process
	err       error
}

func (h *fakeHost) Processes() ([]host.Process, error) { return h.processes, h.err }

func watch(h *fakeHost) (*watcher, *history.Log) {
	w := &watcher{journal: history.NewJournal(io.Discard, history.Header{}, nil), host: "c1", Client: Client{Host: h}, alive: map[int]*seenProcess{}}
	return w, history.Ask(w.journal, func(l *history.Log) *history.Log { return l })
}

func TestWatcher(t *testing.T) {
	h := &fakeHost{processes: []host.Process{{
		PID: 7, AllocID: "a", Task: "t", ReadOnly: map[string]bool{"/data": true},
		Env: map[string]string{"COLOUR": "blue", "NOMAD_META_team": "db", "NOMAD_TOKEN": "s3cret", "FROM_TEMPLATE": "s3cret"},
	}}}
	w, log := watch(h)
	w.look()
	must.SliceEmpty(t, log.Processes, must.Sprint("only the job says which variables are safe"))

	announced := w.journal.Add(
		history.Record{Job: &history.Job{JobKey: web, Spec: &api.Job{
			Meta:       map[string]string{"team": "db"},
			TaskGroups: []*api.TaskGroup{{Name: new("g"), Tasks: []*api.Task{{Name: "t", Env: map[string]string{"COLOUR": "red"}}}}},
		}}},
		history.Record{Alloc: &history.Alloc{ID: "a", Namespace: web.Namespace, JobID: web.ID, TaskGroup: "g"}},
	)
	w.look()
	w.look()
	must.Len(t, 1, log.Processes)
	life := log.Processes[0]
	must.Eq(t, map[string]string{"COLOUR": "blue", "NOMAD_META_team": "db"}, life.Env)
	must.Eq(t, []history.Mount{{Path: "/data", ReadOnly: true}}, life.Mounts)
	must.LessEq(t, announced, life.Since)
	must.Eq(t, history.Forever, life.GoneBy)

	died := w.journal.Now()
	h.processes = nil
	w.look()
	must.Between(t, announced, life.LastSeen, died)
	must.Between(t, died, life.GoneBy, w.journal.Now())
}

func TestHostThatCannotBeListedIsOneGap(t *testing.T) {
	w, log := watch(&fakeHost{err: errors.New("no answer")})
	w.look()
	w.look()
	must.ErrorContains(t, log.Gap, "c1 cannot be listed: no answer")
	must.Len(t, 1, log.MarksOf(history.Gap))
}
