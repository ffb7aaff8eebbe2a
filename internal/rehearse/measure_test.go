package rehearse

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// story is the history of the group web/app, with times in seconds. A fault begins at 10, and it ends at 100.
type story struct {
	*history.Log
	pids int
}

const never = 0

func newStory(kind string, tasks ...*api.Task) *story {
	s := &story{Log: history.NewLog(history.Header{Hosts: []history.Host{{Name: "c1"}, {Name: "c2"}, {Name: "c3"}}})}
	group := &api.TaskGroup{Name: new("app"), Count: new(2), Tasks: append(tasks, &api.Task{Name: "main"})}
	s.Add(history.Record{Job: &history.Job{JobKey: history.JobKey{Namespace: "default", ID: "web"}, Spec: &api.Job{Type: &kind, TaskGroups: []*api.TaskGroup{group}}}})
	s.step(1, "submit the jobs")
	s.step(10, phaseMark+"fault")
	s.Add(history.Record{At: 100 * time.Second, Mark: &history.Mark{Kind: history.Finished}})
	return s
}

func (s *story) step(at time.Duration, text string) {
	s.Add(history.Record{At: at * time.Second, Mark: &history.Mark{Kind: history.Step, Text: text}})
}

func (s *story) run(index int, host, task string, from, to time.Duration) {
	id := fmt.Sprint(index, host)
	s.pids++
	s.Add(history.Record{Alloc: &history.Alloc{ID: id, Namespace: "default", JobID: "web", TaskGroup: "app", Name: fmt.Sprintf("web.app[%d]", index), NodeName: host}})
	s.Add(history.Record{Process: &history.Process{Host: host, PID: s.pids, AllocID: id, Task: task, Since: from * time.Second}})
	if to != never {
		s.Add(history.Record{At: to * time.Second, Exit: &history.Exit{Host: host, PID: s.pids, LastSeen: to * time.Second}})
	}
}

func (s *story) words() string {
	impact := Measure(s.Log)[0].Groups[0]
	return impact.availability() + " | " + impact.doubling()
}

func TestMeasure(t *testing.T) {
	for want, tell := range map[string]func(*story){
		"2 of 2 | no": func(s *story) {
			s.run(0, "c3", "main", 1, 5) // what came before the fault does not count
			s.run(0, "c1", "main", 4, 20)
			s.run(0, "c2", "main", 20, never)
			s.run(1, "c2", "main", 2, never)
		},
		"0 of 2 for 3.0s, under 2 for 12.0s | no": func(s *story) {
			s.run(0, "c1", "main", 2, 20)
			s.run(1, "c1", "main", 2, 22)
			s.run(0, "c2", "main", 25, never)
			s.run(1, "c1", "main", 32, never)
		},
		"1 of 2 for 70.0s, and only 1 at the end | yes, for 15.0s: web.app[0]": func(s *story) {
			// Two copies of one instance do not make up for another.
			s.run(0, "c1", "main", 2, 40)
			s.run(0, "c2", "main", 25, never)
			s.run(1, "c3", "main", 2, 30)
		},
		"2 of 2 | yes, for 12.0s: web.app[0], web.app[1]": func(s *story) {
			s.run(0, "c1", "main", 2, 30)
			s.run(1, "c1", "main", 2, 32)
			s.run(0, "c2", "main", 20, never)
			s.run(1, "c3", "main", 21, never)
		},
	} {
		s := newStory(api.JobTypeService)
		tell(s)
		must.Eq(t, want, s.words())
	}
}

func TestAnInstanceIsAllItsMainTasks(t *testing.T) {
	s := newStory(api.JobTypeService, &api.Task{Name: "second"}, &api.Task{Name: "proxy", Lifecycle: &api.TaskLifecycle{Hook: "prestart", Sidecar: true}})
	s.run(0, "c1", "main", 2, 22)
	s.run(0, "c1", "second", 2, 20)
	s.run(0, "c1", "proxy", 2, 50)
	s.run(0, "c2", "proxy", 21, never)
	s.run(0, "c2", "main", 23, never)
	s.run(0, "c2", "second", 24, never)
	must.Eq(t, "0 of 1 for 4.0s | no", s.words())
}

func TestASystemJobHasAnInstanceOnEachNode(t *testing.T) {
	s := newStory(api.JobTypeSystem)
	s.run(0, "c1", "main", 2, 20)
	s.run(0, "c2", "main", 2, never)
	s.run(0, "c1", "main", 26, never)
	must.Eq(t, "1 of 2 for 6.0s | no", s.words())
}

func TestPhases(t *testing.T) {
	s := newStory(api.JobTypeService)
	s.step(12, "upgrade s1")
	s.step(50, phaseMark+"resubmit")
	s.run(0, "c1", "main", 2, 60)
	phases := Measure(s.Log)
	must.Eq(t, []Step{{2, "upgrade s1"}}, phases[0].Steps)
	must.Eq(t, "resubmit", phases[1].Fault)
	must.Eq(t, [2]int{1, 0}, [2]int{phases[0].Groups[0].Fewest, phases[1].Groups[0].Fewest})
}

func TestNextVictim(t *testing.T) {
	s := newStory(api.JobTypeService)
	s.run(0, "c1", "main", 2, never)
	s.run(1, "c2", "main", 2, never)
	s.run(2, "c2", "main", 2, never)
	host, groups := nextVictim(s.Log, s.End, nil)
	must.Eq(t, "c2", host)
	host, _ = nextVictim(s.Log, s.End, map[groupKey]bool{groups[0]: true})
	must.Eq(t, "", host)
}
