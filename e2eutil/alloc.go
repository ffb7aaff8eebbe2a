package e2eutil

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// Alloc is an allocation.
type Alloc struct {
	ID string
	c  *Cluster
}

// AllocState is what the servers say of an allocation.
type AllocState = history.Alloc

// IDs returns the allocations' IDs.
func IDs(allocs []*Alloc) []string {
	return mapSlice(allocs, func(a *Alloc) string { return a.ID })
}

func describe(allocs []*Alloc) string {
	rows := mapSlice(allocs, func(a *Alloc) string { return new(a.State()).String() })
	return cmp.Or(strings.Join(rows, "; "), "no allocation")
}

// State is what the servers last said of the allocation.
func (a *Alloc) State() AllocState {
	return *ask(a.c, func(l *history.Log) *history.Alloc { return l.Allocs.Get(a.ID).Last() })
}

// Node is the client that the allocation is on.
func (a *Alloc) Node() *Agent { return a.c.agent(a.State().NodeID) }

func (a *Alloc) handle() *api.Allocation {
	return &api.Allocation{ID: a.ID, NodeID: a.State().NodeID, Namespace: a.State().Namespace}
}

func hasStatus(a *AllocState, status string) bool {
	return status == a.Status() || status == a.ClientStatus || status == a.DesiredStatus
}

func atVersion(a *AllocState, version uint64) bool {
	return a.Version != nil && a.Version.Version == version
}

// onVersions marks a condition that goes by its allocations' job versions, which the recorder can fail to look up.
func onVersions(c Condition) Condition {
	allocs := c.about
	c.doubt = func() error {
		for _, a := range allocs() {
			if state := a.State(); state.Live() && state.Version == nil {
				return fmt.Errorf("the job version of %s could not be looked up", state.Label())
			}
		}
		return nil
	}
	return c
}

func (a *Alloc) is(want string, probe func() (bool, string)) Condition {
	state := a.State()
	return Condition{
		want: state.Label() + " " + want, kind: "wrong-state", probe: probe, about: func() []*Alloc { return []*Alloc{a} },
		subject: history.Subject{Namespace: state.Namespace, Job: state.JobID, Group: state.TaskGroup, Agent: state.NodeName},
	}
}

// Satisfies says something of the allocation's state. want completes "expected the allocation ...".
func (a *Alloc) Satisfies(want string, match func(AllocState) bool) Condition {
	return a.is(want, func() (bool, string) {
		state := a.State()
		return match(state), state.String()
	})
}

// Is says that the allocation has one of some statuses: a client status such as
// "running", a desired status such as "stop", or both, as in "stop/running".
func (a *Alloc) Is(statuses ...string) Condition {
	return a.Satisfies("to be "+or(statuses), func(state AllocState) bool {
		return slices.ContainsFunc(statuses, func(status string) bool { return hasStatus(&state, status) })
	}).as("wrong-status")
}

// Await waits until the allocation has one of some statuses.
func (a *Alloc) Await(statuses ...string) { a.c.Await(a.Is(statuses...)) }

// IsStopping says that the allocation was told to stop while it ran, and has yet to end.
// That is stop/running, which from 1.11 turns into stop/pending during a shutdown delay.
func (a *Alloc) IsStopping() Condition {
	return a.Satisfies("to have been seen at stop/running, and not to have ended", func(state AllocState) bool {
		return !state.Ended() && ask(a.c, func(l *history.Log) bool {
			return l.Allocs.Get(a.ID).Ever(0, history.Forever, func(s *AllocState) bool { return !s.Wanted() && s.Running() })
		})
	}).as("wrong-status")
}

// IsAtVersion says that the allocation runs at a job version.
func (a *Alloc) IsAtVersion(version uint64) Condition {
	return onVersions(a.Satisfies(fmt.Sprint("to run at version ", version), func(state AllocState) bool {
		return state.Wanted() && state.Running() && atVersion(&state, version)
	})).as("not-at-version")
}

// Replacement returns the allocation that names this one as its predecessor, or nil.
func (a *Alloc) Replacement() *Alloc {
	job := new(a.State()).Job()
	return ask(a.c, func(l *history.Log) *Alloc {
		for _, s := range slices.Backward(l.WorkOf(job).Allocs) {
			if s.First().PreviousAllocation == a.ID {
				return &Alloc{ID: s.First().ID, c: a.c}
			}
		}
		return nil
	})
}

// IsReplaced says that the allocation has a replacement with a status.
func (a *Alloc) IsReplaced(status string) Condition {
	return a.is("to have a replacement that is "+status, func() (bool, string) {
		next := a.Replacement()
		if next == nil {
			return false, "none, with " + describe([]*Alloc{a})
		}
		return hasStatus(new(next.State()), status), describe([]*Alloc{next})
	}).as("not-replaced")
}

// AwaitReplacement waits until the allocation has a replacement with a status, and returns it.
func (a *Alloc) AwaitReplacement(status string) *Alloc {
	a.c.Await(a.IsReplaced(status))
	return a.Replacement()
}

// Stop is "nomad alloc stop".
func (a *Alloc) Stop() {
	a.c.change(func() error {
		_, err := a.c.API().Allocations().Stop(a.handle(), nil)
		return err
	}, "stop the allocation %s", history.Short(a.ID))
}

// ChecksPass says that the allocation has Nomad service checks, and that all succeed.
func (a *Alloc) ChecksPass() Condition {
	return a.is("to pass its checks", func() (bool, string) {
		checks, err := a.c.API().Allocations().Checks(a.ID, nil)
		if err != nil {
			a.c.t.Fatalf("reading the checks of %s: %w", a.ID, err)
		}
		for _, check := range checks {
			if check.Status != "success" {
				return false, fmt.Sprintf("%s: %s, HTTP status %d", check.Check, check.Status, check.StatusCode)
			}
		}
		return len(checks) > 0, "no check"
	}).as("check-failing")
}
