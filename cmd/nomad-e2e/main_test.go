package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "nomad-e2e-test")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "nomad-e2e")
	status := 1
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-X main.version=v9.8.7", "-o", binary, ".").CombinedOutput(); err != nil {
		log.Printf("%v: %s", err, output)
	} else {
		status = m.Run()
	}
	_ = os.RemoveAll(dir) // it is a temporary folder
	os.Exit(status)
}

type outcome struct {
	status         int
	stdout, stderr string
}

// invoke runs a line such as "NOMAD_E2E_STRICT=1 gate out" in the working folder. There is
// nothing else in the environment, so no line can find a cached release, or the tools for a cluster.
func invoke(t *testing.T, line string) outcome {
	t.Helper()
	args, env := strings.Fields(line), []string{}
	for len(args) > 0 && strings.HasPrefix(args[0], "NOMAD") {
		args, env = args[1:], append(env, args[0])
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &stdout, &stderr
	err := cmd.Run()
	must.NotNil(t, cmd.ProcessState, must.Sprint(err))
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func put(t *testing.T, path, content string) {
	t.Helper()
	must.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}

type listed struct {
	Name, Rule string
	Needs      []string
}

func list(t *testing.T, flags string) (scenarios []listed) {
	t.Helper()
	must.NoError(t, json.Unmarshal([]byte(invoke(t, "list --json "+flags).stdout), &scenarios))
	return scenarios
}

func TestList(t *testing.T) {
	text, seen := invoke(t, "list").stdout, map[string]bool{}
	for _, s := range list(t, "") {
		family, name, _ := strings.Cut(s.Name, "/")
		if family == "Repro" {
			name = s.Name // a repro file may be named after a scenario
		}
		must.False(t, name == "" || s.Rule == "" || len(s.Needs) == 0 || seen[name], must.Sprint(s))
		seen[name] = true
		must.StrContains(t, text, fmt.Sprintf("%s\n    %s\n    Needs: %s", s.Name, s.Rule, s.Needs[0]))
	}
	must.Len(t, 6, list(t, "--profile core"))
	must.Len(t, 2, list(t, "--profile core --run ^Drain/"))
}

func TestVersion(t *testing.T) {
	must.Eq(t, outcome{0, "nomad-e2e version v9.8.7\n", ""}, invoke(t, "--version"))
}

func TestNoCommandIsNotSuccess(t *testing.T) {
	got := invoke(t, "")
	must.Eq(t, 2, got.status)
	must.StrContains(t, got.stdout, "Usage:")
}

func TestBadUsageIsOneLine(t *testing.T) {
	t.Chdir(t.TempDir())
	put(t, "known.yaml", "defects:\n  - scenario: Drain/misspelt\n    reason: r\n")
	put(t, "damaged/1.9.7/results.json", "{")
	put(t, "damaged/1.11.3/results.json", "{")
	must.NoError(t, syscall.Mkfifo("fifo", 0o600))
	for line, want := range map[string]string{
		"run --known /dev/zero": "too large",
		"run --known fifo":      "nothing writes to",
		"run --inventory fifo":  "nothing writes to",
		"repro fifo":            "nothing writes to",
		"rehearse fifo":         "nothing writes to",
		"check fifo":            "nothing writes to",
		"NOMAD_ADDR=https://127.0.0.1:1 NOMAD_CACERT=fifo run --existing": "nothing writes to",
		"NOMAD_ADDR=ops:Zq81mm@127.0.0.1:1 run --existing":                "NOMAD_ADDR is not valid",
		"NOMAD_ADDR=http://Zq81mm:Zq81mm@127.0.0.1:1 run --existing":      "is http://127.0.0.1:1, where no Nomad answers",
		"gaet":                              "Did you mean this? gate",
		"run --profiel core":                "unknown flag",
		"run Drain":                         `"Drain"`,
		"run --profile quick":               `unknown profile "quick"`,
		"run --run (":                       "--run: error parsing regexp",
		"run --run nothing_has_this_name":   "no scenario",
		"run --count 0":                     "at least 1",
		"run --timers slow":                 `unknown timers "slow"`,
		"run --source brew":                 `unknown source "brew"`,
		"run --nomad ,":                     "no release",
		"run --known known.yaml":            "known.yaml: line 2",
		"run --known missing.yaml":          "missing.yaml",
		"NOMAD_E2E_TIMERS=slow run":         "unknown timers",
		"NOMAD_E2E_STRICT=maybe list":       "use 1 or 0",
		"up --clients 3":                    "a datacenter for each client",
		"list --run nothing_has_this_name":  "no scenario",
		"gate":                              "at least 1 arg",
		"gate . --profile quick":            "unknown profile",
		"gate . --baseline=":                "names no folder",
		"gate . --nomad=":                   "names no release",
		"gate . --nomad known.yaml":         "not a Nomad binary",
		"NOMAD_E2E_KNOWN=known.yaml gate .": "known.yaml: line 2",
		"check missing":                     "no such file",
		"check known.yaml":                  "not a history",
		"check damaged":                     "truncated",
		"report .":                          "holds no results",
		"report damaged":                    "truncated",
	} {
		t.Run(line, func(t *testing.T) {
			got := invoke(t, line)
			must.Eq(t, 2, got.status)
			must.StrContains(t, got.stderr, want)
			must.StrNotContains(t, got.stderr, "Zq81mm")
			must.Eq(t, 1, strings.Count(got.stdout+got.stderr, "\n"))
		})
	}
	must.DirNotExists(t, "results")
}
