package invariant

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var volumeCallsSafe = Invariant{
	Check: "volume-calls-safe",
	Rule: "A CSI plugin gets its calls for a volume one at a time and in the specification's order, a volume for one node or one writer never has two, " +
		"and none is taken from a task that runs on a connected node.",
	Docs: "docs/architecture/storage/csi#volume-lifecycle",
	Kinds: []string{
		"attached-twice", "two-writers", "concurrent-calls", "staged-before-attached", "published-before-staged",
		"unpublished-in-use", "unstaged-while-published", "detached-while-mounted", "deleted-while-attached",
	},
	always: func(j *judge) {
		for _, s := range j.StorageCalls.All {
			if call := s.First(); j.storageInDoubt(call.Volume, s.Born()) {
				j.unchecked("it is not known what became of an earlier call about the volume %s", call.Volume)
			} else {
				c := judgedCall{j, call, s.Born(), j.storageAt(call.Volume, call.ID, s.Born())}
				c.judgeConcurrency()
				c.judgeOrder()
			}
		}
	},
}

// judgedCall is a call, with the state of its volume as it began.
type judgedCall struct {
	j *judge
	*history.StorageCall
	t     history.Time
	state storageState
}

func (c judgedCall) violate(kind, format string, args ...any) {
	subject := ofAgent(c.Host)
	if a := c.j.userOf(c.StorageCall, c.t); a != nil {
		subject = ofAllocs(a)
	}
	subject.Volume = c.Volume
	c.j.violate(kind, c.t, subject, "%s of the volume %s for %s came %s", c.Method, c.Volume, c.Host, fmt.Sprintf(format, args...))
}

// userOf returns the allocation that a call names, or else the latest on its host that asks for its volume, or nil.
func (ix *queries) userOf(call *history.StorageCall, t history.Time) *history.Alloc {
	if call.AllocID != "" {
		return ix.Allocs.Get(call.AllocID).Known(t)
	}
	for _, s := range slices.Backward(ix.Allocs.All) {
		if a := s.Known(t); a != nil && a.NodeName == call.Host && slices.Contains(ix.storageOf(a, t), call.Volume) {
			return a
		}
	}
	return nil
}

// storageOf returns the plugin's IDs of the volumes that an allocation asks for.
func (ix *queries) storageOf(a *history.Alloc, t history.Time) (ids []string) {
	for _, request := range history.CSIRequests(ix.GroupOf(a)) {
		if v := ix.CSIVolumes.Get(history.CSIVolumeOf(a.Namespace, a.Name, request)).Known(t); v != nil {
			ids = append(ids, v.ExternalID)
		}
	}
	return ids
}

// judgeConcurrency lets a caller that may have lost track of a call make another, as the specification does.
func (c judgedCall) judgeConcurrency() {
	for _, s := range c.state.underWay {
		other := s.First()
		sameService := other.OnNode() == c.OnNode() && (!c.OnNode() || other.Host == c.Host)
		// Old releases undo a call from two places at once. The second asks for nothing that the first does not.
		repeated := other.Method == c.Method && other.Host == c.Host && other.AllocID == c.AllocID && undoneBy[c.Method] == ""
		// A client hangs up on a node plugin that has been replaced, which goes on with its call all the same.
		lostTrack := c.OnNode() && other.Plugin != c.Plugin || other.Trouble == "die" || len(c.j.faults.during(s.Born(), c.t)) > 0
		if sameService && !repeated && !lostTrack && followsLifecycle(other.Method) && followsLifecycle(c.Method) {
			c.violate("concurrent-calls", "while its %s was under way", other.Method)
			return
		}
	}
}

func followsLifecycle(method string) bool {
	return strings.Contains(method, "ublish") || strings.Contains(method, "tage")
}

func (c judgedCall) judgeOrder() {
	published := c.state.find(history.NodePublish, c.Host)
	switch c.Method {
	case history.ControllerPublish:
		for _, other := range c.state.find(history.ControllerPublish, "") {
			if other.Host != c.Host && (isSingleNode(c.Mode) || isSingleNode(other.Mode)) && !c.j.mayHaveForgotten(other, c.t) {
				c.violate("attached-twice", "while it was attached to %s, and its mode allows one node", other.Host)
			}
		}
	case history.NodeStage:
		if c.state.find(history.ControllerPublish, c.Host) == nil && !c.wasFenced() {
			c.violate("staged-before-attached", "while it was not attached there")
		}
	case history.NodePublish:
		if !slices.ContainsFunc(c.state.find(history.NodeStage, c.Host), func(stage *history.StorageCall) bool { return stage.Staging == c.Staging }) {
			c.violate("published-before-staged", "while it was not staged there")
		}
		c.judgeWriters()
	case history.NodeUnpublish:
		// A process that was last seen just now may have ended before the call. The claim of a lost allocation is over, and
		// to take its volume as soon as the node is back is how it is fenced.
		if c.j.usesStorage(c.AllocID, c.Volume, c.t, c.t+lateBy/5) && !c.j.Allocs.Get(c.AllocID).Ever(0, c.t+lateBy, (*history.Alloc).Lost) {
			c.violate("unpublished-in-use", "while a task of the allocation still ran")
		}
	case history.NodeUnstage:
		if slices.ContainsFunc(published, func(publish *history.StorageCall) bool { return publish.Staging == c.Staging }) {
			c.violate("unstaged-while-published", "while it was still published there")
		}
	case history.ControllerUnpublish:
		// To detach a volume from a node that is out of touch is how it is fenced.
		if node := c.j.nodeOn(c.Host, c.t); len(published)+len(c.state.find(history.NodeStage, c.Host)) > 0 && node != nil && c.j.connected(node.First().ID, c.t-staleness, c.t) &&
			!c.wasFenced() && !c.racesLastUnmount() {
			c.violate("detached-while-mounted", "while it was still mounted there")
		}
	case history.DeleteStorage:
		if attached := c.state.find(history.ControllerPublish, ""); len(attached) > 0 && !c.j.mayHaveForgotten(attached[0], c.t) {
			c.violate("deleted-while-attached", "while it was attached to %s", attached[0].Host)
		}
	}
}

func isSingleNode(mode api.CSIVolumeAccessMode) bool {
	return strings.HasPrefix(string(mode), "single-node")
}

// judgeWriters does not count a writer that has been fenced.
func (c judgedCall) judgeWriters() {
	for _, other := range c.state.find(history.NodePublish, "") {
		if c.Writes() && other.Writes() && c.Mode != api.CSIVolumeAccessModeMultiNodeMultiWriter && other.AllocID != c.AllocID &&
			c.state.find(history.ControllerPublish, other.Host) != nil && !c.j.mayHaveForgotten(other, c.t) && c.j.usesStorage(other.AllocID, c.Volume, c.t, c.t+lateBy/5) {
			c.violate("two-writers", "while a task of %s wrote to it on %s, and its mode allows one writer", history.Short(other.AllocID), other.Host)
		}
	}
}

// racesLastUnmount reports whether allocations that shared the volume on the host are ending together. The first to have
// unmounted it then has it detached, a moment before the last has unmounted it too.
func (c judgedCall) racesLastUnmount() bool {
	justUnpublished := slices.ContainsFunc(c.j.storageCalls[c.Volume], func(s *callSeries) bool {
		call := s.At(c.t)
		return call != nil && call.Method == history.NodeUnpublish && call.Host == c.Host && call.Succeeded() && s.Changed(c.t) > c.t-lateBy
	})
	soon := c.j.storageAt(c.Volume, math.MaxInt, c.t+lateBy)
	return justUnpublished && soon.find(history.NodePublish, c.Host) == nil && soon.find(history.NodeStage, c.Host) == nil
}

// wasFenced reports whether the volume was last detached from the call's host while a fault kept that host from hearing of it.
func (c judgedCall) wasFenced() (fenced bool) {
	for _, s := range c.j.storageCalls[c.Volume] {
		if call := s.First(); call.ID < c.ID && call.Host == c.Host && call.Method == history.ControllerUnpublish {
			node := c.j.nodeOn(c.Host, s.Born())
			fenced = node == nil || !c.j.connected(node.First().ID, s.Born()-staleness, s.Born())
		}
	}
	return fenced
}

// mayHaveForgotten reports whether the servers may have lost, by t, what they need to undo a call: its node was
// collected, purged or wiped, or a user has deregistered its volume.
func (ix *queries) mayHaveForgotten(call *history.StorageCall, t history.Time) bool {
	since := ix.StorageCalls.Get(call.ID).Born()
	node := ix.nodeOn(call.Host, since)
	// Deletions are recorded only at the audit that follows them.
	return node.At(t+staleness) == nil || slices.ContainsFunc(ix.CSIVolumes.All, func(s *history.Series[history.CSIVolume]) bool {
		return s.First().ExternalID == call.Volume && !s.Always(max(since, s.Born()), t+staleness, func(*history.CSIVolume) bool { return true })
	})
}
