package invariant

import (
	"cmp"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// This file works out from the calls of the harness's CSI plugin where each volume is attached, staged and published.

type callSeries = history.Series[history.StorageCall]

// storageState is the calls whose effect lasts at a moment, and those that are under way.
type storageState struct {
	inEffect, underWay []*callSeries
	// last is when a call last began or ended.
	last history.Time
}

var undoneBy = map[string]string{
	history.ControllerPublish: history.ControllerUnpublish, history.NodeStage: history.NodeUnstage, history.NodePublish: history.NodeUnpublish,
}

// storageAt returns the state of one volume just before the nth call of the history began, and not after t.
func (ix *queries) storageAt(volume string, n int, t history.Time) (state storageState) {
	var done []*callSeries
	for _, s := range ix.storageCalls[volume] {
		if call := s.At(t); call != nil && call.ID < n {
			if state.last = max(state.last, s.Changed(t)); !call.Done {
				state.underWay = append(state.underWay, s)
			} else if call.Succeeded() {
				done = append(done, s)
			}
		}
	}
	slices.SortStableFunc(done, func(a, b *callSeries) int { return cmp.Compare(a.Changed(t), b.Changed(t)) })
	for _, s := range done {
		call := s.First()
		state.inEffect = slices.DeleteFunc(state.inEffect, func(earlier *callSeries) bool {
			e := earlier.First()
			return (e.Method == call.Method || undoneBy[e.Method] == call.Method) && e.Host == call.Host && e.AllocID == call.AllocID && (e.Method != history.NodeStage || e.Staging == call.Staging)
		})
		if undoneBy[call.Method] != "" {
			state.inEffect = append(state.inEffect, s)
		}
	}
	// A reboot and a wipe remove a host's mounts.
	state.inEffect = slices.DeleteFunc(state.inEffect, func(s *callSeries) bool {
		return s.First().OnNode() && slices.ContainsFunc(ix.faults.during(s.Born(), t), func(f *history.FaultSpan) bool {
			return f.Host == s.First().Host && f.From > s.Born() && (f.TasksGone || f.DataGone)
		})
	})
	return state
}

// find returns the calls of a method that are in effect on a host, or with no host on any.
func (s storageState) find(method, host string) (calls []*history.StorageCall) {
	for _, series := range s.inEffect {
		if call := series.First(); call.Method == method && (host == "" || call.Host == host) {
			calls = append(calls, call)
		}
	}
	return calls
}

// storageInDoubt reports whether, by t, a plugin was ended during a call about a volume, or the servers' state was replaced.
func (ix *queries) storageInDoubt(volume string, t history.Time) bool {
	return ix.ReplacedAt != 0 || slices.ContainsFunc(ix.storageCalls[volume], func(s *callSeries) bool { return history.Value(s.At(t)).Lost })
}

// hasTrouble reports whether any call about a volume has failed by t.
func (ix *queries) hasTrouble(volume string, t history.Time) bool {
	return slices.ContainsFunc(ix.storageCalls[volume], func(s *callSeries) bool { return history.Value(s.At(t)).Error != "" })
}

// usesStorage reports whether a process of an allocation that has a volume mounted was alive all the time from from to to.
func (ix *queries) usesStorage(allocID, volume string, from, to history.Time) bool {
	return slices.ContainsFunc(ix.ProcessesOf(allocID), func(p *history.Life) bool {
		return p.AliveAt(from) && p.AliveAt(to) && slices.ContainsFunc(p.Mounts, func(m history.Mount) bool { return m.Storage == volume })
	})
}

// nodeOn returns the node that a host was at t, or nil.
func (ix *queries) nodeOn(host string, t history.Time) *nodeSeries {
	for _, s := range slices.Backward(ix.Nodes.All) {
		if s.First().Name == host && s.Born() <= t {
			return s
		}
	}
	return nil
}
