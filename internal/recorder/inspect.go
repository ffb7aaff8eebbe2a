package recorder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-envparse"
	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/redact"
)

// InspectTasks records what the hosts now show of each running task, where that has changed.
func (r *Recorder) InspectTasks(ctx context.Context) error {
	errs := make([]error, len(r.watchers))
	var inspecting sync.WaitGroup
	for i, w := range r.watchers {
		inspecting.Go(func() { errs[i] = w.inspect(ctx, r.merger().itemsOf) })
	}
	inspecting.Wait()
	return errors.Join(errs...)
}

func (w *watcher) inspect(ctx context.Context, itemsOf func(history.VariableKey) map[string]string) error {
	mappings := sync.OnceValues(func() ([]string, error) { return w.Runtimes.Mappings(ctx) })
	for _, p := range w.mainProcesses() {
		t := inspectedTask{seenProcess: p, itemsOf: itemsOf}
		var last *history.Inspection
		var bridged bool
		w.journal.View(func(l *history.Log) {
			if t.alloc = l.Allocs.Get(p.AllocID).At(history.Forever); t.alloc != nil && l.SpecOf(t.alloc) != nil {
				t.spec, bridged = history.TaskOf(l.SpecOf(t.alloc), t.alloc.TaskGroup, p.Task), history.IsBridged(l.GroupOf(t.alloc))
			}
			last = l.Inspections.Get(history.TaskKey{AllocID: p.AllocID, Task: p.Task}).At(history.Forever)
		})
		if t.spec == nil || !t.alloc.Live() {
			continue
		}
		found, err := t.inspect(w.Host)
		if found != nil && err == nil && bridged && w.Runtimes != nil {
			found.Network, err = t.inspectNetwork(w.Host, mappings)
		}
		if err != nil {
			return fmt.Errorf("inspecting the task %s on %s: %w", p.Task, w.host, err)
		} else if found == nil {
			continue
		}
		if found.LogsReadable = w.logsReadable(ctx, t); !reflect.DeepEqual(found, last) {
			w.journal.Add(history.Record{Inspection: found})
		}
	}
	w.inspectWaiting(itemsOf)
	if err := w.inspectRemains(ctx); err != nil {
		return fmt.Errorf("looking for what ended allocations have left on %s: %w", w.host, err)
	}
	return nil
}

// inspectWaiting records which templates have all that they need, in each task that has yet to start.
func (w *watcher) inspectWaiting(itemsOf func(history.VariableKey) map[string]string) {
	var waiting []inspectedTask
	w.journal.View(func(l *history.Log) {
		for _, s := range l.AllocsOn(history.Value(l.NodeNamed(w.host)).ID) {
			if a := s.At(history.Forever); a != nil && !a.Ended() {
				for _, task := range history.Value(l.GroupOf(a)).Tasks {
					if state := a.TaskStates[task.Name]; len(task.Templates) > 0 && state.State == history.TaskPending && state.StartedAt.IsZero() {
						waiting = append(waiting, inspectedTask{seenProcess: &seenProcess{}, alloc: a, spec: task})
					}
				}
			}
		}
	})
	for _, t := range waiting {
		// With ACLs, a task may read no other variables unless a policy says so.
		own := path.Join("nomad/jobs", t.alloc.JobID, t.alloc.TaskGroup, t.spec.Name)
		t.itemsOf = func(key history.VariableKey) map[string]string {
			if !strings.HasPrefix(key.Path, "nomad/jobs") || !strings.HasPrefix(own+"/", key.Path+"/") {
				return nil
			}
			return itemsOf(key)
		}
		found := &history.Inspection{TaskKey: history.TaskKey{AllocID: t.alloc.ID, Task: t.spec.Name}, Version: *t.alloc.Version}
		for _, template := range t.spec.Templates {
			var file history.File
			if text, ok := t.render(template); ok {
				file.Rendered = contentDigest(text)
			}
			found.Templates = append(found.Templates, file)
		}
		if !reflect.DeepEqual(found, history.Ask(w.journal, func(l *history.Log) *history.Inspection { return l.Inspections.Get(found.TaskKey).At(history.Forever) })) {
			w.journal.Add(history.Record{Inspection: found})
		}
	}
}

// mainProcesses returns the oldest process of each task. Any other is an "alloc exec" or a script.
func (w *watcher) mainProcesses() []*seenProcess {
	w.mu.Lock()
	defer w.mu.Unlock()
	oldest := map[history.TaskKey]*seenProcess{}
	for _, pid := range slices.Sorted(maps.Keys(w.alive)) {
		p := w.alive[pid]
		if key := (history.TaskKey{AllocID: p.AllocID, Task: p.Task}); oldest[key] == nil || p.since < oldest[key].since {
			oldest[key] = p
		}
	}
	return slices.Collect(maps.Values(oldest))
}

// inspectedTask is a running task, with its part of its allocation's job version.
type inspectedTask struct {
	*seenProcess
	alloc   *history.Alloc
	spec    *api.Task
	itemsOf func(history.VariableKey) map[string]string
}

const megabyte = 1 << 20

// inspect returns nil if the process has ended.
func (t inspectedTask) inspect(h TaskHost) (*history.Inspection, error) {
	c, err := host.Confine(h, t.Process)
	if c == nil {
		return nil, err
	}
	found := &history.Inspection{
		TaskKey: history.TaskKey{AllocID: t.AllocID, Task: t.Task}, PID: t.PID, Version: *t.alloc.Version,
		UID: c.UID, User: c.User, Cores: c.Cores, CPUShares: c.CPUShares, MemoryLimitMB: c.MemoryLimit, Listens: c.Listens,
	}
	if c.MemoryLimit > 0 {
		found.MemoryLimitMB /= megabyte
	}
	// A task can change its own environment before we first see it.
	if !path.IsAbs(t.Env["NOMAD_TASK_DIR"]) || !path.IsAbs(t.Env["NOMAD_ALLOC_DIR"]) || !path.IsAbs(t.Env["NOMAD_SECRETS_DIR"]) {
		return found, nil
	}
	found.Secrets = secretsFolder(c.Mounts, t.Env["NOMAD_SECRETS_DIR"])
	data, err := h.Entries(t.onHost(t.Env["NOMAD_ALLOC_DIR"] + "/data"))
	for name := range data {
		found.Data = append(found.Data, redact.Hash(name))
	}
	slices.Sort(found.Data)
	local, localErr := h.Entries(t.onHost(t.Env["NOMAD_TASK_DIR"]))
	found.LocalFiles = len(local)
	secrets, secretsErr := h.Entries(t.onHost(t.Env["NOMAD_SECRETS_DIR"]))
	_, found.TokenFile = secrets["nomad_token"]
	found.TokenEnv = t.Env["NOMAD_TOKEN"] != ""
	logs, logsErr := h.Entries(t.onHost(t.Env["NOMAD_ALLOC_DIR"] + "/logs"))
	for name := range logs {
		if strings.HasPrefix(name, t.Task+".stdout.") {
			found.LogFiles++
		}
	}
	return found, errors.Join(err, localErr, secretsErr, logsErr, t.readFiles(h, found))
}

// onHost returns where the host has a path that the task sees.
func (t inspectedTask) onHost(inTask string) string {
	return path.Join(fmt.Sprintf("/proc/%d/root", t.PID), path.Join("/", inTask))
}

// secretsFolder goes by the innermost mount that the folder is in. Being in a larger tmpfs, as every local host's data
// folder is, does not count.
func secretsFolder(mounts []host.Mount, dir string) *history.SecretsFolder {
	folder := &history.SecretsFolder{}
	for _, m := range mounts {
		if m.Path != dir {
			continue
		}
		folder.InMemory = m.Type == "tmpfs" && m.Root == "/"
		for _, option := range m.Options {
			var kilobytes int
			if _, err := fmt.Sscanf(option, "size=%dk", &kilobytes); err == nil {
				folder.SizeMB = kilobytes >> 10
			}
		}
	}
	return folder
}

// readFiles adds the templates and the payload.
func (t inspectedTask) readFiles(h TaskHost, found *history.Inspection) error {
	var paths []string
	for _, template := range t.spec.Templates {
		paths = append(paths, t.locate(history.Value(template.DestPath)))
	}
	if payload := t.spec.DispatchPayload; payload != nil {
		paths = append(paths, t.locate("local/"+payload.File))
	}
	if len(paths) == 0 {
		return nil
	}
	read, err := h.Peek(paths...)
	describe := func(path string) history.File {
		file, exists := read[path]
		if !exists {
			return history.File{Missing: path != ""}
		}
		return history.File{Digest: contentDigest(file.Content), Perms: file.Perms, UID: file.UID, GID: file.GID, Modified: file.Modified.UnixNano()}
	}
	for i, template := range t.spec.Templates {
		file := describe(paths[i])
		if text, ok := t.render(template); ok && paths[i] != "" {
			file.Rendered = contentDigest(text)
		}
		if history.Value(template.Envvars) {
			file.Sets, file.Has = t.variablesOf(read[paths[i]].Content)
		}
		found.Templates = append(found.Templates, file)
	}
	if t.spec.DispatchPayload != nil {
		found.Payload = new(describe(paths[len(paths)-1]))
	}
	return err
}

// variablesOf returns the digests of the variables that a file sets, and of the task's own values for them.
func (t inspectedTask) variablesOf(content []byte) (sets, has string) {
	inFile, err := envparse.Parse(bytes.NewReader(content))
	if err != nil || len(inFile) == 0 {
		return "", ""
	}
	inTask := map[string]string{}
	for name := range inFile {
		inTask[name] = t.Env[name]
	}
	return itemsDigest(inFile), itemsDigest(inTask)
}

func contentDigest(content []byte) string {
	return redact.Hash(string(content[:min(len(content), host.MaxPeek)]))
}

// locate returns where the host has a file of the task's, or nothing if that cannot be told.
func (t inspectedTask) locate(destination string) string {
	for _, name := range []string{"NOMAD_TASK_DIR", "NOMAD_ALLOC_DIR", "NOMAD_SECRETS_DIR"} {
		if rest, ok := strings.CutPrefix(destination, "${"+name+"}"); ok && !strings.Contains(rest, "${") {
			return t.onHost(t.Env[name] + rest)
		}
	}
	// A container has only these two of the task's folders, and so has no other file.
	shared := strings.HasPrefix(destination, "local/") || strings.HasPrefix(destination, "secrets/")
	if strings.Contains(destination, "${") || path.IsAbs(destination) || !shared && t.spec.Driver != "raw_exec" && t.spec.Driver != "exec" {
		return ""
	}
	return t.onHost(path.Join(path.Dir(t.Env["NOMAD_TASK_DIR"]), destination))
}

const logsTimeout = 2 * time.Second

// logsReadable asks the client for the end of a task's output, once for each start of the task or the agent.
// It returns nil if the client cannot be asked.
func (w *watcher) logsReadable(ctx context.Context, t inspectedTask) *bool {
	logs := history.Value(t.spec.LogConfig)
	var disturbed bool
	var agentStarted history.Time
	w.journal.View(func(l *history.Log) {
		disturbed, agentStarted = len(l.OpenFaults()) > 0, l.LastStart(w.host, history.Forever)
	})
	if history.Value(logs.Disabled) || w.API == nil || disturbed {
		return nil
	}
	if history.Time(t.logsReadAt.Load()) > agentStarted {
		return new(true)
	}
	ctx, cancel := context.WithTimeout(ctx, logsTimeout)
	defer cancel()
	query := &api.QueryOptions{Namespace: t.alloc.Namespace, Params: map[string]string{"task": t.Task, "type": "stdout", "origin": "end", "offset": "1", "plain": "true"}}
	body, err := w.API.Raw().Response("/v1/client/fs/logs/"+t.AllocID, query.WithContext(ctx))
	if _, answered := errorAnswer(err); answered && !IsDenial(err) {
		return new(false)
	} else if err != nil {
		return nil
	}
	defer body.Close()
	_, _ = io.Copy(io.Discard, body) // so that the connection is used again
	t.logsReadAt.Store(int64(w.journal.Now()))
	return new(true)
}
