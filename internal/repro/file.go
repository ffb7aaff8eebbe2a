// Package repro reads, prints and runs repro files: the steps of a bug report
// and its job files, in one txtar archive. docs/repro.md describes the format.
package repro

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// The limits of one file.
const (
	MaxHosts = 32
	MaxSteps = 500
	MaxSleep = 10 * time.Minute
)

// File is what a repro file says. One that is built in code is checked by [File.Script].
type File struct {
	// Comment is the comment above the first step, without its # signs.
	Comment string
	Cluster Cluster
	Steps   []Step
	Files   []txtar.File
}

// Cluster is the first step.
type Cluster struct {
	Servers int
	// Clients has a datacenter for each.
	Clients []string
	// With names what else the cluster has, such as "acl".
	With []string
	// Releases is the range of versions that the whole file is for, or empty for all.
	Releases string
}

// Step is a line after the cluster's.
type Step struct {
	// Line is where Parse found the step. Format ignores it.
	Line int
	// When has ranges of versions, such as ">=1.8". The step is taken only if all hold the servers'.
	When   []string
	Action Action
}

// Action is what a step does: one of the types below.
type Action interface {
	fmt.Stringer
	check(*checker) error
	run(*interpreter) error
}

// Outcome is the exit status that a command must have.
type Outcome string

// The outcomes, as they are written before a command.
const (
	Succeeds Outcome = ""
	Fails    Outcome = "!"
	Either   Outcome = "?"
)

// Nomad runs the CLI.
type Nomad struct {
	Outcome Outcome
	Args    []Word
}

// Expect runs a command until its output matches or, with Not, until it does not.
type Expect struct {
	Not     bool
	Pattern Word
	// Command is a [Nomad] or an [On], whose Outcome does not count.
	Command Command
}

// Command is an action that runs a program.
type Command interface {
	Action
	execute(*interpreter) (commandResult, error)
}

// Together and End enclose Nomad steps that start at once.
type (
	Together struct{}
	End      struct{}
)

// On runs a shell command on a host.
type On struct {
	Outcome Outcome
	Host    Word
	// Command is the rest of the line, as it is written.
	Command string
}

// Do injects or undoes a fault on a host.
type Do struct {
	Verb *fault.Verb
	Host Word
	// Args are the words after the host.
	Args []Word
}

// AwaitNode waits until a node has a status.
type AwaitNode struct {
	Host   Word
	Status string
}

// AwaitAllocs waits until exactly so many of a job's allocations have a client status.
type AwaitAllocs struct {
	Job    Word
	Count  int
	Status string
}

// Kind is what a variable stands for.
type Kind string

const (
	Alloc      Kind = "alloc"
	Node       Kind = "node"
	Deployment Kind = "deployment"
	Volume     Kind = "volume"
	Leader     Kind = "leader"
	Follower   Kind = "follower"
)

func (k Kind) isServer() bool { return k == Leader || k == Follower }

// Pick sets a variable.
type Pick struct {
	Name string
	Kind Kind
	// Of is a job or a volume, and empty for a server.
	Of Word
}

// Settle waits until no work is pending, and has the invariants checked.
type Settle struct{}

// Sleep lets time pass.
type Sleep struct{ For time.Duration }

// Format prints the file so that Parse reads the same.
func (f File) Format() []byte {
	var lines []string
	if f.Comment != "" {
		for text := range strings.SplitSeq(f.Comment, "\n") {
			lines = append(lines, joinWords("#", text))
		}
	}
	lines = append(lines, f.Cluster.String())
	for _, step := range f.Steps {
		lines = append(lines, step.String())
	}
	if len(f.Files) > 0 {
		lines = append(lines, "")
	}
	return txtar.Format(&txtar.Archive{Comment: []byte(strings.Join(lines, "\n") + "\n"), Files: f.Files})
}

func (c Cluster) String() string {
	servers := wording.Either(c.Servers == 1, "", fmt.Sprint("servers=", c.Servers))
	return joinWords(wording.Either(c.Releases == "", "", "["+c.Releases+"]"), "cluster", servers, "clients="+strings.Join(c.Clients, ","), wording.Either(c.With == nil, "", "with="+strings.Join(c.With, ",")))
}

func (s Step) String() string {
	if len(s.When) == 0 {
		return s.Action.String()
	}
	return "[" + strings.Join(s.When, "] [") + "] " + s.Action.String()
}

func (a Nomad) String() string { return joinWords(string(a.Outcome), "nomad", joinWords(a.Args...)) }

func (a Expect) String() string {
	return joinWords(wording.Either(a.Not, string(Fails), ""), "expect", string(a.Pattern), a.Command.String())
}

func (a On) String() string { return joinWords(string(a.Outcome), "on", string(a.Host), a.Command) }

func (a Do) String() string        { return joinWords(a.Verb.Name, string(a.Host), joinWords(a.Args...)) }
func (a AwaitNode) String() string { return joinWords("await node", string(a.Host), a.Status) }
func (a AwaitAllocs) String() string {
	return joinWords("await allocs", string(a.Job), strconv.Itoa(a.Count), a.Status)
}
func (a Pick) String() string   { return joinWords("pick", a.Name, string(a.Kind), string(a.Of)) }
func (Settle) String() string   { return "settle" }
func (Together) String() string { return "together" }
func (End) String() string      { return "end" }
func (a Sleep) String() string  { return joinWords("sleep", a.For.String()) }

// joinWords joins the parts that are not empty.
func joinWords[S ~string](parts ...S) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, string(part))
		}
	}
	return strings.Join(kept, " ")
}
