package recorder

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/csi"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
)

// Client is a client's agent, and its host.
type Client struct {
	Host TaskHost
	API  *api.Client
	// Runtimes is nil unless the harness has given the host some.
	Runtimes *runtimes.Host
}

// TaskHost is a host whose tasks can be looked at.
type TaskHost interface {
	Processes() ([]host.Process, error)
	host.Files
}

type watcher struct {
	journal *history.Journal
	host    string
	Client

	mu     sync.Mutex
	alive  map[int]*seenProcess
	failed bool
}

type seenProcess struct {
	host.Process
	since, lastSeen history.Time
	recorded        bool
	// logsReadAt is when its logs were last found readable.
	logsReadAt atomic.Int64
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
	processes, err := w.Host.Processes()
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

// runtimeVariable matches the variables that Nomad sets for every task, and that hold only names and numbers.
var runtimeVariable = regexp.MustCompile(`^NOMAD_(ALLOC_NAME|ALLOC_INDEX|GROUP_NAME|TASK_NAME|JOB_NAME|REGION|JOB_ID|JOB_PARENT_ID|NAMESPACE|DC|CPU_LIMIT|CPU_CORES|MEMORY_LIMIT|MEMORY_MAX_LIMIT|(HOST_|ALLOC_)?(PORT|IP|ADDR)_.+)$`)

// standardName matches the variables that Nomad or a login sets. Any other name may have been rendered from a secret.
var standardName = regexp.MustCompile(`^(NOMAD_\w+|HOME|USER|LOGNAME|PATH|TMPDIR|LANG)$`)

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
	p.EnvNames = slices.DeleteFunc(slices.Sorted(maps.Keys(s.Env)), func(name string) bool { return !standardName.MatchString(name) })
	p.RuntimeEnv = maps.Clone(s.Env)
	maps.DeleteFunc(p.RuntimeEnv, func(name, _ string) bool { return !runtimeVariable.MatchString(name) })
	for _, path := range slices.Sorted(maps.Keys(s.ReadOnly)) {
		p.Mounts = append(p.Mounts, history.Mount{Path: path, ReadOnly: s.ReadOnly[path], Storage: csi.VolumeAt(s.Sources[path])})
	}
	return p
}
