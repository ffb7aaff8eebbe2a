package verdict

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/invariant"
)

const scenario = "Drain/a"

var (
	panicked  = history.Record{Agent: &history.AgentEvent{Host: "s1", Kind: history.AgentPanicked, Detail: "panic: boom"}}
	died      = history.Record{Agent: &history.AgentEvent{Host: "s1", Kind: history.AgentExited, Detail: "gone"}}
	recovered = history.Record{Agent: &history.AgentEvent{Host: "s1", Kind: history.AgentPanicked, Detail: "[ERROR] worker: panicked scheduler: job_id=web", Function: "scheduler.(*Stack).Select"}}
	gaveUp    = history.Record{Mark: &history.Mark{Kind: history.Abandoned, Text: "a step failed"}}
	gap       = history.Record{Mark: &history.Mark{Kind: history.Gap, Text: "missed"}}
)

// recorded returns a finished history of the scenario on 1.11.3.
func recorded(t *testing.T, records ...history.Record) []byte {
	t.Helper()
	var file bytes.Buffer
	journal := history.NewJournal(&file, history.Header{Scenario: scenario, Rule: "It holds.", Nomad: "1.11.3", Witnessed: true, Hosts: []history.Host{{Name: "s1", Server: true}}}, nil)
	journal.Add(records...)
	must.NoError(t, journal.Finish())
	return file.Bytes()
}

func cutShort(file []byte) []byte { return file[:len(file)-5] }

func broken(checks ...string) (violations []Violation) {
	for _, check := range checks {
		violations = append(violations, Violation{Violation: invariant.Violation{Check: check, Message: "it broke"}})
	}
	return violations
}

// entry parses the keys of one entry, which is about the scenario unless it says otherwise.
func entry(t *testing.T, keys string) Defects {
	t.Helper()
	if keys == "" {
		return nil
	}
	if !strings.Contains(keys, "scenario:") {
		keys += ", scenario: " + scenario
	}
	defects, err := ParseDefects([]byte("defects: [{reason: because, "+keys+"}]"), nil)
	must.NoError(t, err)
	return defects
}

// folder writes files into a new folder.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

// minimal is results.json with no more than the documented fields.
func minimal(version string, entries ...string) string {
	return `{"format": 1, "nomad": {"version": "` + version + `", "sha256": "of-` + version + `"}, "results": [` + strings.Join(entries, ",") + `]}`
}

func minimalEntry(name string, v Verdict) string {
	return `{"name": "` + name + `", "verdict": "` + string(v) + `", "rule_verdict": "` + string(v) + `", "seconds": 4.1, "violations": []}`
}
