package recorder

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// ProcessLister is a host that can list its tasks.
type ProcessLister interface {
	Processes() ([]host.Process, error)
}

type watcher struct {
	journal *history.Journal
	host    string
	lister  ProcessLister

	mu     sync.Mutex
	alive  map[int]*seenProcess
	failed bool
}

type seenProcess struct {
	host.Process
	since, lastSeen history.Time
	recorded        bool
}

func (r *Recorder) watch(ctx context.Context) {
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			r.Look()
		}
	}
}

// Look brings the history's processes up to date.
func (r *Recorder) Look() {
	var looking sync.WaitGroup
	for _, w := range r.watchers {
		looking.Go(w.look)
	}
	looking.Wait()
}

func (w *watcher) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Take the later time as the start and the earlier as the end, so that a recorded overlap of two tasks is real.
	before := w.journal.Now()
	processes, err := w.lister.Processes()
	after := w.journal.Now()
	if err != nil {
		if !w.failed {
			w.journal.Mark(history.Gap, "the processes on %s cannot be listed: %v", w.host, err)
		}
		w.failed = true
		return
	}

	for _, p := range processes {
		if w.alive[p.PID] == nil {
			w.alive[p.PID] = &seenProcess{Process: p, since: after}
		}
		w.alive[p.PID].lastSeen = before
	}
	var records []history.Record
	for _, pid := range slices.Sorted(maps.Keys(w.alive)) {
		s := w.alive[pid]
		if !s.recorded {
			if process := history.Ask(w.journal, func(l *history.Log) *history.Process { return w.describe(l, s) }); process != nil {
				records, s.recorded = append(records, history.Record{Process: process}), true
			}
		}
		if s.lastSeen != before {
			delete(w.alive, pid)
			if s.recorded {
				records = append(records, history.Record{Exit: &history.Exit{Host: w.host, PID: pid, LastSeen: s.lastSeen}})
			}
		}
	}
	w.journal.Add(records...)
}

// describe returns nil until the allocation is in the log, whose job says which variables are safe to keep.
func (w *watcher) describe(l *history.Log, s *seenProcess) *history.Process {
	alloc := l.Allocs.Get(s.AllocID).Last()
	if alloc == nil {
		return nil
	}
	p := &history.Process{
		Host: w.host, PID: s.PID, AllocID: s.AllocID, Task: s.Task, Since: s.since, Isolated: s.Isolated, Env: map[string]string{},
		Command: s.Command[:min(len(s.Command), 60)], // enough to tell a task from an "alloc exec" beside it
	}
	for _, state := range l.Jobs.Get(alloc.Job()).Between(0, history.Forever) {
		if state.Value == nil {
			continue
		}
		for name := range history.DeclaredEnv(state.Value.Spec, alloc.TaskGroup, s.Task) {
			if value, ok := s.Env[name]; ok {
				p.Env[name] = value
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.ReadOnly)) {
		p.Mounts = append(p.Mounts, history.Mount{Path: path, ReadOnly: s.ReadOnly[path]})
	}
	return p
}
