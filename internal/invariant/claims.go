package invariant

import (
	"fmt"
	"math"
	"path"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var volumesFollowAllocs = Invariant{
	Check: "volumes-follow-allocs",
	Rule: "A CSI volume's claim, attachment and mounts end with their allocation, an allocation that waits for a free volume gets it, " +
		"and a task sees the data of the volume that it asks for, on a node that can reach it.",
	Docs:  "docs/architecture/storage/csi#volume-lifecycle",
	Kinds: []string{"claim-left", "claim-missing", "still-attached", "still-mounted", "volume-not-given", "wrong-data", "wrong-topology", "plugin-not-registered"},
	due: func(ix deadlines, t history.Time) []Pending {
		return slices.Concat(ix.duePlugins(t), ix.dueReleases(t), ix.dueClaims(t))
	},
	placement: (*judge).judgeTopology,
	settled: func(j *judge, t history.Time) {
		if len(j.CSIVolumes.All) == 0 {
			return
		}
		for _, task := range j.inspectedTasks(t) {
			if j.connectedOrSkip(task.alloc, t) {
				task.judgeVolumes(j)
			}
		}
	},
}

const (
	// nodeUpdateLag is the longest that a client waits before it tells the servers of a change to its node.
	nodeUpdateLag = 10 * time.Second
	// pluginProbeInterval is how often a client tries to reach a plugin that has just started.
	pluginProbeInterval = 5 * time.Second
	// maxClaimBackOff is the longest that a client waits before it tries a claim or an unmount again.
	maxClaimBackOff = time.Minute
)

// duePlugins waits for the servers to hear of each running task of our plugin.
func (ix deadlines) duePlugins(t history.Time) (due []Pending) {
	for _, p := range ix.processes.during(t, t) {
		a := ix.Allocs.Get(p.AllocID).At(t)
		if a == nil || !a.Live() || ix.SpecOf(a) == nil || !ix.connected(a.NodeID, t, t) {
			continue
		}
		config := history.Value(history.Value(history.TaskOf(ix.SpecOf(a), a.TaskGroup, p.Task)).CSIPluginConfig)
		node := ix.Nodes.Get(a.NodeID).At(t)
		plugins := map[api.CSIPluginType]map[string]history.CSIPlugin{api.CSIPluginTypeNode: node.CSINodePlugins, api.CSIPluginTypeController: node.CSIControllerPlugins}
		if known := plugins[config.Type][config.ID]; config.ID == history.StoragePlugin && config.Type != api.CSIPluginTypeMonolith && (!known.Healthy || known.AllocID != a.ID) {
			due = append(due, Pending{
				What: "the CSI plugin " + a.Label() + " to be healthy", By: max(p.Since, ix.connectedSince(a.NodeID, t)) + pluginProbeInterval + nodeUpdateLag + startGrace,
				owed: true, kind: "plugin-not-registered", subject: ofAllocs(a),
			})
		}
	}
	return due
}

// pluginSince returns since when a connected node has run a healthy part of our plugin, if it does at t.
func (ix *queries) pluginSince(nodeID string, part func(*history.Node) map[string]history.CSIPlugin, t history.Time) (history.Time, bool) {
	healthy := func(n *history.Node) bool { return part(n)[history.StoragePlugin].Healthy }
	node := ix.Nodes.Get(nodeID)
	if !node.Ever(t, t, healthy) || !ix.connected(nodeID, t, t) {
		return 0, false
	}
	for _, p := range ix.ProcessesOf(part(node.At(t))[history.StoragePlugin].AllocID) {
		if p.AliveAt(t) {
			return max(node.Since(t, healthy), p.Since, ix.connectedSince(nodeID, t)), true
		}
	}
	return 0, false
}

func nodePlugins(n *history.Node) map[string]history.CSIPlugin { return n.CSINodePlugins }
func controllers(n *history.Node) map[string]history.CSIPlugin { return n.CSIControllerPlugins }

// controllerSince returns since when a controller has been in reach. A node that the servers have yet to miss does not
// count, and keeps any other from counting, since they may send it the call.
func (ix *queries) controllerSince(t history.Time) (since history.Time, ok bool) {
	since = history.Forever
	for _, s := range ix.nodes.during(t, t) {
		node := s.At(t)
		if from, runs := ix.pluginSince(s.First().ID, controllers, t); runs {
			since, ok = min(since, from), true
		} else if node != nil && node.Ready() && node.CSIControllerPlugins[history.StoragePlugin].Healthy && !ix.connected(node.ID, t, t) {
			return 0, false
		}
	}
	return since, ok
}

// overSince returns since when an allocation has had no use for its volumes, if it has none at t.
func (ix *queries) overSince(allocID string, t history.Time) (since history.Time, over bool) {
	s := ix.Allocs.Get(allocID)
	a := s.Known(t)
	if a == nil || s.At(t) != nil && !a.Ended() {
		return 0, false
	}
	ended, exit := until(s, notEnded), ix.lastExit(allocID)
	cutOff := exit > 0 && slices.ContainsFunc(ix.faults.during(exit, exit+staleness), func(f *history.FaultSpan) bool { return ix.Affects(f, a.NodeName) })
	if ix.connected(a.NodeID, t, t) {
		var hasPlugin bool
		if since, hasPlugin = ix.pluginSince(a.NodeID, nodePlugins, t); !hasPlugin || ix.stillRuns(s, t) {
			return 0, false
		}
		// A client that found no plugin tries again after a pause that doubles.
		ended = max(ended, exit)
		if since = max(since+min(max(0, since-ended), maxClaimBackOff), s.Changed(t), ended); !cutOff {
			return since, true
		}
	} else if ix.Nodes.Get(a.NodeID).Ever(t, t, func(n *history.Node) bool { return n.Status != api.NodeStatusDown }) {
		return 0, false
	}
	// A client that is away when its tasks end never gives their claims up. That is left to the garbage collector, whose
	// next run is minutes away unless a user asks for one. A run goes by the state in which it began, so it keeps the claim
	// of an allocation that had not ended by then, even if it deletes that allocation.
	for _, c := range ix.commands[history.CollectGarbage].during(s.Born(), t) {
		if c.Acknowledged && c.answered <= t && c.Sent > ended && (a.Lost() || !cutOff || c.Sent > exit) {
			return max(since, c.answered), true
		}
	}
	return 0, false
}

// dueReleases expects what an allocation has had of a volume to be given up once it is over.
func (ix deadlines) dueReleases(t history.Time) (due []Pending) {
	if len(ix.CSIVolumes.All) == 0 || !ix.hasQuorum(t, t) {
		return nil
	}
	controllerSince, hasController := ix.controllerSince(t)
	for _, s := range ix.CSIVolumes.All {
		v := s.At(t)
		if v == nil || v.PluginID != history.StoragePlugin {
			continue
		}
		state := ix.storageAt(v.ExternalID, math.MaxInt, t)
		for _, call := range state.underWay {
			due = append(due, Pending{What: fmt.Sprintf("the plugin to answer %s of the volume %s", call.First().Method, v.ID), By: call.Born() + horizon})
		}
		// After a call has failed, the next try can be up to the garbage collector, which is minutes away.
		owed := !ix.storageInDoubt(v.ExternalID, t) && (!ix.hasTrouble(v.ExternalID, t) || history.Value(ix.storageCalls[v.ExternalID][len(ix.storageCalls[v.ExternalID])-1].Known(t)).Error == "")
		expect := func(kind, what string, a *history.Alloc) {
			if since, over := ix.overSince(a.ID, t); over && hasController {
				subject := ofAllocs(a)
				subject.Volume = v.ExternalID
				due = append(due, Pending{
					What: fmt.Sprintf(what, v.ID) + " of " + a.Label() + ", which has ended", By: max(since, controllerSince, state.last, ix.lastFault(a.NodeName, t)) + grace,
					owed: owed, kind: kind, subject: subject, silent: true,
				})
			}
		}
		claimed := map[string]bool{}
		for _, id := range v.Claims() {
			if a := ix.Allocs.Get(id).Known(t); a != nil {
				claimed[a.NodeName] = true
				expect("claim-left", "the release of the claim on the volume %s", a)
			}
		}
		for _, series := range state.inEffect {
			call := series.First()
			switch a := ix.userOf(call, t); {
			case a == nil || claimed[call.Host] && call.Method != history.NodePublish || slices.Contains(v.Claims(), a.ID) || ix.mayHaveForgotten(call, t):
			case call.Method == history.ControllerPublish:
				expect("still-attached", "the detachment of the volume %s from the host", a)
			case ix.connected(a.NodeID, t, t) && (call.AllocID != "" || state.find(history.NodePublish, call.Host) == nil):
				expect("still-mounted", "the unmounting of the volume %s on the host", a)
			}
		}
	}
	return due
}

// waitsForVolumes reports whether an allocation has yet to start, and asks for a CSI volume, which another may hold for any time.
func waitsForVolumes(a *history.Alloc, v version) bool {
	return a.Pending() && len(history.CSIRequests(v.group)) > 0 && !a.HasStartedATask()
}

// dueClaims expects an allocation to start once each of its volumes is free.
func (ix deadlines) dueClaims(t history.Time) (due []Pending) {
	if len(ix.CSIVolumes.All) == 0 {
		return nil
	}
	controllerSince, hasController := ix.controllerSince(t)
allocs:
	for _, a := range allocsAt(&ix.allocs, t, (*history.Alloc).Live) {
		v, known := ix.versionOf(a)
		since, hasPlugin := ix.pluginSince(a.NodeID, nodePlugins, t)
		if !known || !waitsForVolumes(a, v) || !hasPlugin || !hasController {
			continue
		}
		born, owed, unclaimed := ix.Allocs.Get(a.ID).Born(), true, false
		since = max(since, born, controllerSince)
		for _, request := range history.CSIRequests(v.group) {
			s := ix.CSIVolumes.Get(history.CSIVolumeOf(a.Namespace, a.Name, request))
			volume := s.At(t)
			if volume == nil || !isFreeFor(volume, request, a.ID) {
				continue allocs
			}
			since = max(since, s.Changed(t), ix.storageAt(volume.ExternalID, math.MaxInt, t).last)
			owed, unclaimed = owed && !ix.storageInDoubt(volume.ExternalID, t), unclaimed || !slices.Contains(volume.Claims(), a.ID)
		}
		// A client also waits for the allocations that the new one replaces.
		for _, s := range ix.nodeAllocs[a.NodeID].during(t, t) {
			owed = owed && s.Known(t).Wanted()
		}
		previous := ix.Allocs.Get(a.PreviousAllocation)
		owed = owed && !previous.Ever(t, t, notEnded) && len(ix.faults.during(born, t)) == 0
		// The pause between its tries doubles, so it can be as long as all that it has waited.
		by := since + min(since-born+2*time.Second, maxClaimBackOff) + grace
		if history.IsBridged(v.group) {
			// The client sets the network up before it asks for a volume, and reports nothing in between.
			by = max(by, born+startGrace)
		}
		due = append(due, Pending{What: a.Label() + " to get its volumes, which are free", By: by, owed: owed && unclaimed, kind: "volume-not-given", subject: ofAllocs(a)})
	}
	return due
}

// isFreeFor reports whether no other allocation's claim can stand in the way of a request.
func isFreeFor(volume *history.CSIVolume, request *api.VolumeRequest, allocID string) bool {
	others := slices.DeleteFunc(volume.Claims(), func(id string) bool { return id == allocID })
	mode := api.CSIVolumeAccessMode(request.AccessMode)
	return len(others) == 0 || len(volume.RequestedCapabilities) == 1 && (mode == api.CSIVolumeAccessModeMultiNodeMultiWriter || request.ReadOnly && !isSingleNode(mode))
}

func reaches(node *history.Node, volume *history.CSIVolume) bool {
	return len(volume.Topologies) == 0 || slices.ContainsFunc(volume.Topologies, node.CSINodePlugins[volume.PluginID].NodeInfo.AccessibleTopology.Within)
}

// fitCSI says yes only for a volume of our plugin that is free, offers what is asked, and can be reached from a node.
func (ix *queries) fitCSI(f *fit, node *history.Node, v version, t history.Time) {
	for _, request := range history.CSIRequests(v.group) {
		volume := ix.CSIVolumes.Get(history.CSIVolumeOf(*v.job.Namespace, "", request)).At(t)
		if volume == nil || request.PerAlloc || volume.PluginID != history.StoragePlugin {
			f.lower(maybe, "the volume %s cannot be followed", request.Source)
			continue
		}
		asked := api.CSIVolumeCapability{AccessMode: api.CSIVolumeAccessMode(request.AccessMode), AttachmentMode: api.CSIVolumeAttachmentMode(request.AttachmentMode)}
		_, hasPlugin := ix.pluginSince(node.ID, nodePlugins, t)
		if !hasPlugin || !volume.Schedulable || !reaches(node, volume) || !isFreeFor(volume, request, "") || !slices.Contains(volume.RequestedCapabilities, asked) {
			f.lower(no, "it cannot have the volume %s", request.Source)
		}
	}
}

func (j *judge) judgeTopology(s *allocSeries) {
	if len(j.CSIVolumes.All) == 0 {
		return
	}
	a := s.First()
	for _, request := range history.CSIRequests(j.GroupOf(a)) {
		volume := j.CSIVolumes.Get(history.CSIVolumeOf(a.Namespace, a.Name, request)).At(s.Born())
		if volume != nil && j.Nodes.Get(a.NodeID).Always(j.placedFrom(s), s.Born(), func(n *history.Node) bool { return !reaches(n, volume) }) {
			j.violate("wrong-topology", s.Born(), ofAllocs(a), "%s was placed on a node that cannot reach its volume %s", a.Label(), volume.ID)
		}
	}
}

// judgeVolumes expects a running task to have each of its volumes, and its allocation a claim on it.
func (task inspectedTask) judgeVolumes(j *judge) {
	for _, mount := range task.spec.VolumeMounts {
		request := task.group.Volumes[history.Value(mount.Volume)]
		if history.Value(request).Type != "csi" {
			continue
		}
		s := j.CSIVolumes.Get(history.CSIVolumeOf(task.alloc.Namespace, task.alloc.Name, request))
		// A user can deregister a volume that is in use, and register another under its ID.
		if s == nil || !s.Always(max(s.Born(), task.process.Since), task.t, func(v *history.CSIVolume) bool { return v.PluginID == history.StoragePlugin }) {
			continue
		}
		volume, at := s.At(task.t), path.Join("/", history.Value(mount.Destination))
		if slices.ContainsFunc(task.process.Mounts, func(m history.Mount) bool { return m.Path == at && m.Storage != volume.ExternalID }) {
			task.violate(j, "wrong-data", "has something else at %s than the volume %s", at, volume.ID)
		}
		if !slices.Contains(volume.Claims(), task.AllocID) && !j.mayHaveDoneAnything(0, task.t) && !j.mayHave(history.DetachVolume, 0, task.t) && j.ReplacedAt == 0 {
			task.violate(j, "claim-missing", "uses the volume %s, on which its allocation has no claim", volume.ID)
		}
	}
}
