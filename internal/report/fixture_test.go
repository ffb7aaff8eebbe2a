package report

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const hostile = `"'></script><script>window.injected=1</script><img src=x onerror="window.injected=1">]]> | [a](b) ` + "`c`\x00\x1b[2J\xff\n# d"

func ms(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func result(name string, v verdict.Verdict, violations ...verdict.Violation) verdict.Result {
	return verdict.Result{Name: name, Rule: "The rule of " + name + ".", Verdict: v, Seconds: 1.5, Violations: violations, Folder: name}
}

func violation(check, message string, allocs ...string) verdict.Violation {
	return verdict.Violation{Violation: invariant.Violation{Check: check, Message: message, At: ms(5400), Subject: history.Subject{Allocs: allocs}}}
}

func known(v verdict.Violation, reason string) verdict.Violation {
	v.Known = &verdict.Note{Reason: reason}
	return v
}

func newRun(out, version string, results ...verdict.Result) *verdict.Run {
	return &verdict.Run{Dir: filepath.Join(out, version), Nomad: release.Binary{Version: release.Version(version), SHA256: "abc"}, Results: results}
}

// saveRun writes a release's results, each with the given history unless that is nil.
func saveRun(t *testing.T, out, version string, log []byte, results ...verdict.Result) *verdict.Run {
	t.Helper()
	run := newRun(out, version, results...)
	must.NoError(t, os.MkdirAll(run.Dir, 0o755))
	must.NoError(t, run.Save())
	for _, r := range results {
		if log != nil && r.Folder != "" {
			put(t, filepath.Join(run.Path(r), history.FileName), log)
		}
	}
	return run
}

func put(t *testing.T, path string, content []byte) {
	t.Helper()
	must.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must.NoError(t, os.WriteFile(path, content, 0o644))
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	must.NoError(t, err)
	return string(content)
}

func record(t *testing.T, records ...history.Record) []byte {
	t.Helper()
	var file bytes.Buffer
	journal := history.NewJournal(&file, history.Header{Witnessed: true, Hosts: []history.Host{{Name: "s1", Server: true}, {Name: "s2", Server: true}}}, nil)
	journal.Add(records...)
	must.NoError(t, journal.Finish())
	return file.Bytes()
}

func node(at int, name, status string) history.Record {
	return history.Record{At: ms(at), Node: &history.Node{ID: name, Name: name, Status: status}}
}

func alloc(at int, id, name, node, desired, client string) history.Record {
	a := &history.Alloc{ID: id, Name: name, NodeID: node, NodeName: node, DesiredStatus: desired, ClientStatus: client}
	a.AllocatedResources.Shared.Ports = []history.Port{{Value: 80}}
	return history.Record{At: ms(at), Alloc: a}
}

// overlap is a history in which taker runs briefly, unseen by its host, with holder's port. Whatever users name is called text.
func overlap(t *testing.T, text string) []byte {
	failed := alloc(5500, "taker", text, "c1", "run", "failed")
	clientClock := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	failed.Alloc.TaskStates = map[string]history.TaskState{text: {Events: []history.TaskEvent{
		{Type: "Started", Time: clientClock.UnixNano()},
		{Type: "Terminated", Time: clientClock.Add(ms(100)).UnixNano(), DisplayMessage: text},
	}}}
	draining := node(6100, "c2", "disconnected")
	draining.Node.DrainStrategy = &history.Drain{}
	return record(t,
		history.Record{At: ms(1), Agent: &history.AgentEvent{Host: "s2", Kind: history.AgentStarted}},
		node(100, "c1", "initializing"), node(200, "c1", "ready"), node(200, "c2", "ready"),
		history.Record{At: ms(5000), Mark: &history.Mark{Kind: history.Step, Text: text}},
		alloc(5000, "holder", text, "c1", "run", "running"),
		alloc(5000, "bystander", text, "c2", "run", "running"),
		history.Record{At: ms(5100), Process: &history.Process{Host: "c1", PID: 7, AllocID: "holder", Task: text, Since: ms(5100)}},
		alloc(5200, "holder", text, "c1", "stop", "running"),
		alloc(5300, "taker", text, "c1", "run", "pending"), failed,
		history.Record{At: ms(6000), Fault: &history.Fault{ID: 1, Kind: "partition", Host: "c2", Peers: []string{"s1"}}},
		draining,
		history.Record{At: ms(60_000), Agent: &history.AgentEvent{Host: "s1", Kind: history.AgentPanicked, Detail: text}},
	)
}

// crowd is a history of many nodes, with allocations a0, a1...
func crowd(t *testing.T, nodes, allocs int) []byte {
	var records []history.Record
	for i := range nodes {
		records = append(records, node(1, fmt.Sprint("c", i), "ready"))
	}
	for i := range allocs {
		id, on, at := fmt.Sprint("a", i), fmt.Sprint("c", i%nodes), 1000+50*i
		records = append(records, alloc(at, id, "web.app[0]", on, "run", "pending"), alloc(at+300, id, "web.app[0]", on, "run", "running"),
			history.Record{At: ms(at + 200), Process: &history.Process{Host: on, PID: i, AllocID: id, Task: "main", Since: ms(at + 200)}})
	}
	return record(t, records...)
}

// hostileResult has hostile text in every field.
func hostileResult() verdict.Result {
	v := violation(hostile, hostile, "holder", "taker")
	v.Rule = hostile
	return verdict.Result{
		Name: "Z/" + hostile, Rule: hostile, Verdict: verdict.Fail, Reason: hostile, Rerun: hostile, Folder: "Z/z",
		Violations: []verdict.Violation{known(violation("listed", hostile, "bystander"), hostile), v},
		Unchecked:  []invariant.Unchecked{{Check: hostile, Reason: hostile}},
		Fixed:      []verdict.Note{{Reason: hostile, Upstream: "javascript:" + hostile}},
	}
}
