package repro

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Family is the first part of the name of every repro file's results.
const Family = "Repro"

// StepMark begins the note that each step leaves in the history.
const StepMark = "line "

// What a run leaves beside its history, whatever the verdict.
const (
	CopyName       = "repro.txtar"
	TranscriptName = "commands.txt"
)

// Options are the choices that are not in the file.
type Options struct {
	// StandIn replaces what a job needs and local hosts lack. Without it such a job is an error.
	StandIn bool
	// Dropped, if set, is told of each thing that a stand-in leaves out, from any goroutine.
	Dropped func(note string)
	// Patience is how long await and pick wait on an idle, silent cluster. The default is 30 s.
	Patience time.Duration
}

// Name is the name of a file's results within the family.
func Name(path string) string { return cmp.Or(strings.TrimSuffix(filepath.Base(path), ".txtar"), "_") }

// Needs returns what a file's cluster line, faults and agent files ask for.
func (f File) Needs() runner.Needs {
	// Whether or not it injects faults, a file is promised short heartbeats.
	needs := runner.Needs{Servers: f.Cluster.Servers, Datacenters: f.Cluster.Clients, Partitions: true, Restarts: true, Fresh: true, Config: map[string]string{}}
	_ = needs.With(f.Cluster.With) // Parse has checked it
	if releases, err := release.ParseRange(f.Cluster.Releases); err == nil && f.Cluster.Releases != "" {
		needs.Features = append(needs.Features, release.Feature{Name: "a release that the file is for", Releases: releases})
	}
	for _, s := range f.Steps {
		if do, ok := s.Action.(Do); ok {
			*do.Verb.Need.In(&needs) = true
		}
	}
	for _, file := range f.Files {
		if host, ok := agentOf(file.Name); ok {
			needs.Config[host] = string(file.Data)
		}
	}
	return needs
}

// Case returns the script as a scenario that is called Repro/name.
func (s *Script) Case(name string, options Options) runner.Case {
	return runner.Case{Name: Family + "/" + name, Rule: s.rule(), Needs: s.Needs(), Run: func(steps *step.Runner) {
		p := &interpreter{Runner: steps, Options: options, script: s, picked: pickedBy(s.Steps), values: map[string]string{}, transcript: &transcript{}}
		s.hide(&steps.Text)
		err := p.run()
		if lack, ok := errors.AsType[targetLacks](err); ok {
			steps.Unsupported(verdict.TargetLacks, string(lack))
		} else if errors.Is(err, errAllSkipped) {
			steps.Unsupported(verdict.ReleaseLacks, err.Error())
		} else if !errors.Is(err, errUnmet) {
			steps.Must(err)
		}
	}}
}

// Prepare gets the releases that start lines name, so that a missing one is known before a cluster starts.
func (s *Script) Prepare(session *runner.Session) error {
	for _, step := range s.Steps {
		if step.release() != "" && slices.ContainsFunc(session.Runs, func(run *verdict.Run) bool { return step.appliesTo(run.Nomad.Version) }) {
			if _, err := session.Resolve(step.release()); err != nil {
				return s.errorAt(step.Line, err)
			}
		}
	}
	return nil
}

// CommandFiles returns the archive's files, apart from the agents' configuration.
func (f File) CommandFiles() []txtar.File {
	return slices.DeleteFunc(slices.Clone(f.Files), func(file txtar.File) bool {
		_, configures := agentOf(file.Name)
		return configures
	})
}

// Releases returns the versions and paths that start lines name.
func (f File) Releases() (names []string) {
	for _, step := range f.Steps {
		if step.release() != "" {
			names = append(names, step.release())
		}
	}
	return names
}

// release returns the version or the path that a start line names, or "".
func (s Step) release() string {
	do, ok := s.Action.(Do)
	if !ok {
		return ""
	}
	o, _ := do.options() // Parse has checked them
	return o.Release
}

func (s Step) appliesTo(v release.Version) bool {
	return !slices.ContainsFunc(s.When, func(constraint string) bool {
		versions, _ := release.ParseRange(constraint) // Parse has checked it
		return !versions.Contains(v)
	})
}

// interpreter runs a script once. Steps that run together each get a copy.
type interpreter struct {
	*step.Runner
	Options
	script *Script
	// step is the one being taken.
	step Step

	picked map[string]bool
	values map[string]string

	folder     string
	transcript *transcript
	// beforeWrite is called before each request of the CLI that is not a read.
	beforeWrite func()
}

var errAllSkipped = errors.New("the constraints of the file skip all that it does on this release")

// onlyWaits reports whether a step neither does anything to the cluster nor checks anything.
func onlyWaits(action Action) bool {
	switch action.(type) {
	case Settle, Sleep, AwaitNode, Pick, Together, End:
		return true
	}
	return false
}

func (p *interpreter) run() error {
	if err := cmp.Or(p.save(CopyName, p.script.redacted(&p.Text)), p.unpack()); err != nil {
		return err
	}
	skipped, acted := false, false
	// together has the steps since that line, and is nil outside of one.
	var together []Step
	for _, s := range p.script.Steps {
		if !s.appliesTo(p.Cluster.SteadyServer().Binary().Version) {
			skipped = true
			continue
		}
		acted = acted || !onlyWaits(s.Action)
		var err error
		switch {
		case s.Action == Together{}:
			together = []Step{}
		case s.Action == End{}:
			together, err = nil, p.takeTogether(together)
		case together != nil:
			together = append(together, s)
			continue
		}
		if err == nil {
			p.At(fmt.Sprintf("%s: %s: ", p.script.Path, s.mark()))
			err = p.take(s)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.script.Path, err)
		}
	}
	if skipped && !acted {
		return errAllSkipped
	}
	p.At(fmt.Sprintf("%s: after line %d: ", p.script.Path, max(1, p.step.Line)))
	return nil
}

func (s Step) mark() string { return fmt.Sprintf(StepMark+"%d: %s", s.Line, s.Action) }

func (p *interpreter) take(s Step) error {
	p.step = s
	_, isFault := s.Action.(Do)
	return p.Do(step.Step{Text: s.mark(), Act: func() error { return s.Action.run(p) }, NoAudit: isFault || onlyWaits(s.Action)})
}

func (p *interpreter) save(name, content string) error {
	return os.WriteFile(filepath.Join(p.Dir, name), []byte(content), 0o644)
}

// unpack makes the folder that the CLI runs in.
func (p *interpreter) unpack() error {
	p.folder = filepath.Join(p.Cluster.Dir, "repro")
	err := os.Mkdir(p.folder, 0o755)
	for _, file := range p.script.Files {
		path := filepath.Join(p.folder, file.Name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file.Data, 0o644))
	}
	return err
}

// fill puts in the values of the file's variables. They are IDs and names of hosts, so they need no escaping.
func (p *interpreter) fill(text string) (filled string, err error) {
	filled = substitute(text, func(name string) (string, bool) {
		node := history.Ask(p.Journal, func(l *history.Log) *history.Node { return l.NodeNamed(name) })
		if node != nil {
			return node.ID, true
		}
		value, ok := p.values[name]
		if !ok && p.picked[name] {
			err = fmt.Errorf("$%s has no value, since a constraint skipped its pick", name)
		}
		return value, ok
	})
	return filled, err
}

func (p *interpreter) expand(word Word) (text string, err error) {
	text = word.rewrite(func(part string, _ bool) string {
		filled, unset := p.fill(part)
		err = cmp.Or(err, unset)
		return filled
	})
	return text, err
}

// agent returns the agent of a HOST.
func (p *interpreter) agent(host Word) (*cluster.Agent, error) {
	name, err := p.expand(host)
	if err != nil {
		return nil, err
	}
	if a := p.Cluster.Agent(name); a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("%s is not a host", name)
}

func (Settle) run(p *interpreter) error { return p.Settle() }

func (a Sleep) run(p *interpreter) error { return p.Sleep(a.For) }
