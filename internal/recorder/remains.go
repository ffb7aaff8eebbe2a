package recorder

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// executorOf finds the allocation in an executor's command line, which names a log file in the task's folder.
var executorOf = regexp.MustCompile(`\x00executor\x00.*/([0-9a-f-]{36})/[^/]+/executor\.out`)

// inspectRemains records what the host still has of each allocation that has ended or been deleted, where that has changed.
func (w *watcher) inspectRemains(ctx context.Context) error {
	var dir string
	last := map[string]*history.Remains{}
	w.journal.View(func(l *history.Log) {
		dir = history.Value(l.Settings.Get(w.host).At(history.Forever)).AllocDir
		for _, s := range l.AllocsOn(history.Value(l.NodeNamed(w.host)).ID) {
			id := s.First().ID
			before := l.Remains.Get(id).At(history.Forever)
			if a := s.At(history.Forever); (a == nil || a.Ended()) && (before == nil || before.Any()) {
				last[id] = before
			}
		}
	})
	if dir == "" || len(last) == 0 {
		return nil
	}
	folders, err := w.Host.Entries(dir)
	if err != nil {
		return err
	}
	executors, err := w.executors()
	if err != nil {
		return err
	}
	var held map[string]history.Holdings
	if w.Runtimes != nil {
		if held, err = w.Runtimes.Holdings(ctx); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(last)) {
		_, hasFolder := folders[id]
		if found := (history.Remains{AllocID: id, Folder: hasFolder, Executor: executors[id], Holdings: held[id]}); last[id] == nil || *last[id] != found {
			w.journal.Add(history.Record{Remains: &found})
		}
	}
	return nil
}

// executors returns the allocations that have an executor on the host.
func (w *watcher) executors() (map[string]bool, error) {
	entries, err := w.Host.Entries("/proc")
	if err != nil {
		return nil, err
	}
	var paths []string
	for name := range entries {
		if name[0] <= '9' {
			paths = append(paths, path.Join("/proc", name, "cmdline"))
		}
	}
	commands, err := w.Host.Peek(paths...)
	found := map[string]bool{}
	for _, command := range commands {
		if match := executorOf.FindSubmatch(command.Content); match != nil {
			found[string(match[1])] = true
		}
	}
	return found, err
}
