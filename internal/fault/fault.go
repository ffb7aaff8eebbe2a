// Package fault is the table of faults: what each is called, what it needs, and how it is injected, confirmed and undone.
// The verbs of e2eutil, the lines of repro files, the explorer's moves and the rehearsal's cases are all made from it.
package fault

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Verb is a fault, or the undoing of one.
type Verb struct {
	// Name is the first word of its line in a repro file. The second is the host.
	Name string
	Need cluster.Need
	// Syntax shows the words that may follow the host, and Parse reads them. Most verbs have neither.
	Syntax string
	Parse  func(words []string) (o Options, ok bool)
	// Shell does the same to HOST in an exported report, whose set-up defines what it uses. The report writes a partition's rules itself.
	Shell string
	// do returns once the verb has been seen to take effect.
	do func(context.Context, call) error

	// The rest is set for faults only.

	// Story completes "... when" in a rehearsal's rule.
	Story string
	// Effects is what the history records, and all that the invariants know of the fault.
	Effects history.Effects
	// Undo ends the fault, unless that is over at once. With UndoAtOnce, a scenario's step does both.
	Undo       *Verb
	UndoAtOnce bool
	// After is a fault that must be in force first.
	After *Verb
	// Weight is how often the explorer chooses the fault, with one of the Variants after the host, if it has any.
	Weight   float64
	Variants []string
}

// Options are the choices that some verbs take.
type Options struct {
	// ID names the fault that is injected, or the only one that is undone. Zero is a new one, or all on the host.
	ID int
	// Peers are the hosts to cut off from. None means all the other servers.
	Peers []string
	// Outbound drops what the host sends in place of what it receives, and BothWays drops both.
	Outbound, BothWays bool
	Port               history.PortName
	Loss               float64
	// Release is a version or a path, which the caller resolves to the Binary to start. By default that stays the same.
	Release string
	Binary  release.Binary
}

var table []*Verb

func register(v Verb) *Verb {
	table = append(table, &v)
	slices.SortFunc(table, func(a, b *Verb) int { return strings.Compare(a.Name, b.Name) })
	return &v
}

// Verbs returns the faults and their undoings, by name.
func Verbs() []*Verb { return slices.Clone(table) }

// All returns the faults, by name.
func All() []*Verb { return slices.DeleteFunc(Verbs(), func(v *Verb) bool { return v.Story == "" }) }

// Named returns a verb, or nil.
func Named(name string) *Verb {
	if i := slices.IndexFunc(table, func(v *Verb) bool { return v.Name == name }); i >= 0 {
		return table[i]
	}
	return nil
}

// Read returns the options that the words after the host give.
func (v *Verb) Read(words []string) (Options, bool) {
	if len(words) == 0 || v.Parse == nil {
		return Options{}, len(words) == 0
	}
	return v.Parse(words)
}

// Apply does the verb to an agent's host, and returns once it has been seen to take effect.
func (v *Verb) Apply(ctx context.Context, agent *cluster.Agent, o Options) error {
	if v.Effects.StopsAgent() {
		agent.AwaitHeartbeat(ctx)
	}
	err := v.do(ctx, call{agent, o, v})
	if err == nil && v.UndoAtOnce {
		return v.Undo.Apply(ctx, agent, Options{})
	}
	return err
}

// call is one use of a verb.
type call struct {
	*cluster.Agent
	options Options
	verb    *Verb
}

// fault is the record of the verb's fault on the host.
func (c call) fault() history.Fault {
	return history.Fault{ID: cmp.Or(c.options.ID, c.Cluster.NewFaultID()), Kind: c.verb.Name, Host: c.Name, Effects: c.verb.Effects}
}

// record writes that a fault is about to be injected.
func (c call) record(f history.Fault) { c.Cluster.Journal.Add(history.Record{Fault: &f}) }

// end writes that some faults are gone.
func (c call) end(faults ...history.Fault) {
	for _, f := range faults {
		f.Over = true
		c.record(f)
	}
}

// inForce returns the faults on the host that have some effect.
func (c call) inForce(effect func(history.Effects) bool) (faults []history.Fault) {
	for _, f := range c.Cluster.OpenFaults() {
		if f.Host == c.Name && effect(f.Effects) {
			faults = append(faults, f.Fault)
		}
	}
	return faults
}

// Steps has a method for each verb that takes no options. e2eutil's Agent embeds it, so that a fault's own file gives scenarios the step.
type Steps struct{ take func(*Verb) }

// NewSteps returns steps that a function takes.
func NewSteps(take func(*Verb)) Steps { return Steps{take} }
