package invariant

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// lifetime is a stretch for which a task was certainly alive, on the history's clock.
type lifetime struct {
	alloc    *allocSeries
	task     string
	from, to history.Time
}

// lifetimes returns the lives of the tasks on a node, by their start.
//
// The client's reports give exact starts, even of a task that dies before the
// host is next looked at. The host gives ends that the client does not report,
// as after a purge or a reboot.
func (ix *facts) lifetimes(nodeID string) []lifetime {
	allocs := ix.AllocsOn(nodeID)
	offset := ix.ClockOffset(nodeID)
	onOurClock := func(t time.Time) history.Time { return history.Time(t.UnixNano()) + offset }
	var lives []lifetime
	for _, s := range allocs {
		byTask := map[string]lifetime{}
		for _, state := range s.States {
			for name, task := range history.Value(state.Value).TaskStates {
				if task.StartedAt.IsZero() {
					continue
				}
				life, known := byTask[name]
				if !known {
					life = lifetime{s, name, onOurClock(task.StartedAt), onOurClock(task.StartedAt)}
				}
				for _, event := range task.Events {
					if event.Type == api.TaskStarted || event.Type == api.TaskTerminated {
						life.to = max(life.to, onOurClock(time.Unix(0, event.Time)))
					}
				}
				byTask[name] = life
			}
		}
		for name, life := range byTask {
			last := s.Last()
			if !ix.Witnessed && last.TaskStates[name].State == history.TaskRunning && last.Running() && !ix.purged(last, ix.End) {
				life.to = history.Forever
				byTask[name] = life
			}
		}
		witnessed := map[string]bool{}
		for _, p := range ix.ProcessesOf(s.First().ID) {
			life, reported := byTask[p.Task]
			if !reported {
				life = lifetime{s, p.Task, p.Since, p.LastSeen}
			}
			if !witnessed[p.Task] || p.LastSeen > life.to {
				life.to = max(life.from, p.LastSeen)
			}
			byTask[p.Task], witnessed[p.Task] = life, true
		}
		for _, name := range slices.Sorted(maps.Keys(byTask)) {
			lives = append(lives, byTask[name])
		}
	}
	slices.SortStableFunc(lives, func(a, b lifetime) int { return cmp.Compare(a.from, b.from) })
	return lives
}
