package history

import "sort"

// Replaced says that the servers' whole state was replaced, as by a restored snapshot or the loss of every server's data.
// All earlier objects are gone. The records with the same time that follow it are what the new state holds.
type Replaced struct {
	// By says how, for people.
	By string `json:"By"`
}

func (l *Log) replace(at Time) {
	l.ReplacedAt = at
	l.Jobs.removeAll(at)
	l.Allocs.removeAll(at)
	l.Evals.removeAll(at)
	l.Deployments.removeAll(at)
	l.Nodes.removeAll(at)
	l.Services.removeAll(at)
	l.Volumes.removeAll(at)
	l.CSIVolumes.removeAll(at)
	l.Variables.removeAll(at)
	l.Summaries.removeAll(at)
	l.Inspections.removeAll(at)
	// The numbers of job versions are given out again.
	clear(l.specs)
}

func (t *Table[K, T]) removeAll(at Time) {
	for _, series := range t.All {
		if series.At(Forever) != nil {
			series.add(at, nil)
		}
	}
}

// Epochs splits a history where the servers' state was replaced, since no rule about Nomad's objects holds across
// that moment. Each epoch has only its own objects and marks, and all the faults, starts and processes so far.
func (l *Log) Epochs() []*Log {
	if l.ReplacedAt == 0 {
		return []*Log{l}
	}
	epoch := NewLog(l.Header)
	epochs := []*Log{epoch}
	var lasting []Record
	for _, r := range l.records {
		if r.Replaced != nil {
			previous := epoch
			epoch = NewLog(l.Header)
			for _, earlier := range lasting {
				epoch.Add(earlier)
			}
			epoch.previous, epochs = previous, append(epochs, epoch)
		}
		epoch.Add(r)
		if r.Fault != nil || r.Process != nil || r.Exit != nil || r.Scheduler != nil || r.Settings != nil || r.Agent != nil && r.Agent.Kind != AgentPanicked {
			lasting = append(lasting, r)
		}
	}
	return epochs
}

// EpochAt returns the epoch that a moment is in.
func (l *Log) EpochAt(t Time) *Log {
	epochs := l.Epochs()
	return epochs[sort.Search(len(epochs)-1, func(i int) bool { return epochs[i+1].ReplacedAt > t })]
}

// Previous returns the epoch before this one, or nil.
func (l *Log) Previous() *Log { return l.previous }

// Inherited reports whether an object of an epoch came with the new state, so that its past is not known.
func Inherited[T any](epoch *Log, s *Series[T]) bool {
	return epoch.ReplacedAt != 0 && s.Born() == epoch.ReplacedAt
}

// Rewound reports whether an epoch began with another state of an allocation than the last one ended with.
// The allocation's client has moved on, and Nomad does not promise that the two come to agree.
func (l *Log) Rewound(allocID string) bool {
	if l.previous == nil {
		return false
	}
	s := l.Allocs.Get(allocID)
	if s == nil || !Inherited(l, s) {
		return false
	}
	// Wiped servers with which the client never registered have told it nothing.
	previous := l.previous
	for previous.Nodes.Get(s.First().NodeID) == nil && previous.previous != nil {
		previous = previous.previous
	}
	before := previous.Allocs.Get(allocID).At(Forever)
	return before == nil || before.ModifyIndex != s.First().ModifyIndex || previous.Rewound(allocID)
}

// FirstSeen returns when a node first registered, in this epoch or an earlier one.
func (l *Log) FirstSeen(nodeID string) (first Time) {
	for epoch := l; epoch != nil; epoch = epoch.previous {
		if s := epoch.Nodes.Get(nodeID); s != nil {
			first = s.Born()
		}
	}
	return first
}

// Forgot reports whether the servers have not had an allocation since their state was replaced.
func (l *Log) Forgot(s *Series[Alloc]) bool {
	return s.At(Forever) == nil && s.Changed(Forever) <= l.ReplacedAt
}
