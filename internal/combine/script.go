package combine

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// move is a step in two forms. A run makes the call, since starting the CLI for every job would take more time than
// Nomad does. A repro file has the lines.
type move struct {
	lines []repro.Action
	call  func(*step.Runner) error
	// job is the one that the move is about, if any.
	job *job
	// mayFail is set if Nomad may refuse it.
	mayFail bool
}

// text is the move in the history. It names the job, also where the command has only what was picked.
func (m move) text() string {
	text := m.lines[len(m.lines)-1].String()
	if len(m.lines) > 1 {
		text += " # " + m.job.Name
	}
	return text
}

// take makes no audit, which would cost more than the call. A move that reads the history comes after a settle.
func (m move) take(steps *step.Runner) error {
	if m.job != nil {
		step.Pace()
	}
	return steps.Do(step.Step{Text: m.text(), NoAudit: true, Act: func() error { return m.call(steps) }})
}

// script is a scenario as it is written for one release.
type script struct {
	nomad   release.Version
	cluster repro.Cluster
	jobs    []*job
	moves   []move
	files   []txtar.File
	// colour counts the writes to the jobs' variables.
	colour int
}

// The victim is the client that jobs prefer, and that faults and drains hit. Its work moves to the second.
// The third is in another datacenter, and the fourth in another pool.
const victim, second = "c1", "c2"

// oldestRelease is the first that has release.GeneratedJobs.
const oldestRelease = "1.7.0"

var (
	datacenters  = []string{"dc1", "dc1", "dc2", "dc1"}
	everyNode    = []string{"roomy", "few statistics"}
	nodeSettings = map[string][]string{
		victim: {"first rack", "volumes", "host network", "reserved", "port range", "quick kills"},
		second: {"second rack", "volumes", "host network"},
		"c3":   nil,
		"c4":   {"spare pool"},
	}
)

// usualConfigs has each client's configuration. It is written once, since every start of the program needs that of each scenario.
var usualConfigs = sync.OnceValue(func() map[string][]byte {
	configs := map[string][]byte{}
	for host, settings := range nodeSettings {
		configs[host] = jobfeature.NodeHCL(slices.Concat(everyNode, settings)...)
	}
	return configs
})

func (s scenario) write(nomad release.Version, jobs []job) *script {
	w := &script{nomad: nomad, cluster: repro.Cluster{Servers: 1, Clients: datacenters, Releases: release.GeneratedJobs.Releases.String()}}
	if !s.silences {
		w.cluster.With = append(w.cluster.With, "long-heartbeats")
	}
	if s.runtimes {
		w.cluster.Clients, w.cluster.With = datacenters[:2], append(w.cluster.With, "docker", "bridge", "csi")
	}
	if s.upgrades {
		w.cluster.With, w.cluster.Releases = append(w.cluster.With, "older-release"), release.GeneratedUpgrades.Releases.String()
	}
	for _, setting := range jobfeature.NodeSettings {
		if slices.Contains(s.victimSettings, setting.Name) && !setting.OfferedBy(oldestRelease) {
			w.cluster.Releases = setting.Needs.Releases.String()
		}
	}
	for _, host := range slices.Sorted(maps.Keys(nodeSettings))[:len(w.cluster.Clients)] {
		config := usualConfigs()[host]
		if host == victim && len(s.victimSettings) > 0 {
			config = jobfeature.NodeHCL(slices.Concat(everyNode, nodeSettings[host], s.victimSettings)...)
		}
		w.attach("agent/"+host+".hcl", config)
	}
	for _, j := range jobs {
		if written, ok := s.jobOn(j, nomad); ok {
			w.jobs = append(w.jobs, &written)
		}
	}
	w.prepare()
	s.steps(w)
	return w
}

func (w *script) file() repro.File {
	file := repro.File{Cluster: w.cluster, Files: w.files}
	for _, m := range w.moves {
		for _, line := range m.lines {
			file.Steps = append(file.Steps, repro.Step{Action: line})
		}
	}
	return file
}

// attach adds a file, and returns its name. A file that is there already keeps its first name.
func (w *script) attach(name string, content []byte) string {
	if i := slices.IndexFunc(w.files, func(f txtar.File) bool { return bytes.Equal(f.Data, content) }); i >= 0 && !strings.HasPrefix(name, "agent/") {
		return w.files[i].Name
	}
	w.files = append(w.files, txtar.File{Name: name, Data: content})
	return name
}

// command adds a nomad command. Its words must hold no spaces.
func (w *script) command(words string, call func(*step.Runner, *api.Client) error) *move {
	w.moves = append(w.moves, move{
		lines: []repro.Action{repro.Nomad{Args: repro.Words(strings.Fields(words)...)}},
		call:  func(steps *step.Runner) error { return call(steps, steps.Cluster.API()) },
	})
	return &w.moves[len(w.moves)-1]
}

// orNot lets Nomad refuse a command. Whether it does is a part of the outcome.
func (m *move) orNot() *move {
	last := m.lines[len(m.lines)-1].(repro.Nomad)
	last.Outcome = repro.Either
	m.lines[len(m.lines)-1], m.mayFail = last, true
	return m
}

func (w *script) settle() {
	if n := len(w.moves); n > 0 && w.moves[n-1].lines[0] != (repro.Settle{}) {
		w.moves = append(w.moves, move{lines: []repro.Action{repro.Settle{}}, call: (*step.Runner).Settle})
	}
}

// outlast lets a timer run out that must have no effect, and so sends no event that could be awaited.
func (w *script) outlast(timer time.Duration) {
	w.moves = append(w.moves, move{lines: []repro.Action{repro.Sleep{For: timer}}, call: func(steps *step.Runner) error { return steps.Sleep(timer) }})
	w.settle()
}

// each does something to every job, and settles.
func (w *script) each(do func(*job)) {
	for _, j := range w.jobs {
		do(j)
	}
	w.settle()
}

// only is each for the jobs whose names begin with one of some words.
func (w *script) only(prefixes string, do func(*job)) {
	w.each(func(j *job) {
		if slices.ContainsFunc(strings.Fields(prefixes), func(prefix string) bool { return strings.HasPrefix(j.Name, prefix) }) {
			do(j)
		}
	})
}

func (w *script) inject(verb *fault.Verb, host string) {
	w.moves = append(w.moves, move{
		lines: []repro.Action{repro.Do{Verb: verb, Host: repro.Word(host)}},
		call: func(steps *step.Runner) error {
			// A fault must not begin before the history has all that came before it.
			if err := steps.Audit(); err != nil {
				return err
			}
			options, _ := verb.Read(nil) // a test reads the line
			options.Binary = steps.Nomad
			return steps.Fault(verb, steps.Cluster.Agent(host), options).Act()
		},
	})
}

// killTasks kills the main task of every job on some hosts, with its children. They are frozen first, so that none forks
// meanwhile: with logs disabled, Nomad takes a task to run for as long as any child has its output open.
func (w *script) killTasks(hosts ...string) {
	command := "for signal in STOP KILL; do kill -$signal $(grep -lsxz NOMAD_TASK_NAME=" + jobfeature.MainTask + " /proc/[0-9]*/environ | cut -d/ -f3); done; true"
	for _, host := range hosts {
		w.moves = append(w.moves, move{
			lines: []repro.Action{repro.On{Host: repro.Word(host), Command: command}},
			call: func(steps *step.Runner) error {
				return errorOf2(steps.Cluster.Agent(host).Shell(steps.Context(), command))
			},
		})
	}
	w.settle()
}
