package cause

import (
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

type callSeries = history.Series[history.StorageCall]

// recently is how long before a call another can have led to it.
const recently = 10 * time.Second

var runtimeCauses = map[string]explainer{
	// A blocked evaluation is woken by a change to a node or an allocation, and by none to a CSI volume.
	"volume-creation-wakes-nothing": onWantedVolume(func(_ search, volume *history.Series[history.CSIVolume], blocked history.Time) bool {
		return volume.Born() > blocked
	}),
	"claim-release-wakes-nothing": onWantedVolume(func(s search, volume *history.Series[history.CSIVolume], blocked history.Time) bool {
		return slices.ContainsFunc(s.StorageCalls.All, func(c *callSeries) bool {
			return c.First().Volume == volume.First().ExternalID && c.First().Method == history.ControllerUnpublish && c.Born() < s.v.At && c.Changed(s.v.At) > blocked-logLag
		})
	}),
	"topology-must-be-equal": onWantedVolume(func(s search, volume *history.Series[history.CSIVolume], _ history.Time) bool {
		topologies := volume.Last().Topologies
		return len(topologies) > 0 && !slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
			has := n.Last().CSINodePlugins[history.StoragePlugin].NodeInfo.AccessibleTopology
			return slices.ContainsFunc(topologies, func(t history.Topology) bool { return t.Within(has) && has.Within(t) })
		})
	}),

	// Each allocation mounts and unmounts by itself, and so does each claim at the controller.
	"node-calls-not-serialised":       func(s search) bool { return s.callsOverlap(true) },
	"controller-calls-not-serialised": func(s search) bool { return s.callsOverlap(false) },

	// A system job is evaluated when a node becomes ready or eligible, which is before the plugin has started there.
	"system-job-evaluated-before-plugin": onNode(func(s search, n *nodeSeries) bool {
		job := s.Jobs.Get(s.v.JobKey()).At(s.v.At)
		healthy := n.Since(s.v.At, func(n *history.Node) bool { return n.CSINodePlugins[history.StoragePlugin].Healthy })
		return job != nil && len(history.CSIRequests(job.Spec.LookupTaskGroup(s.v.Group))) > 0 &&
			!slices.ContainsFunc(s.WorkOf(job.JobKey).Evals, func(e *evalSeries) bool { return healthy <= e.Born() && e.Born() <= s.v.At })
	}),

	// The loop in which a client tries a claim again ends only with the claim, or with the agent.
	"claim-wait-ignores-stop": onAlloc(func(s search, a *allocSeries) bool {
		return len(history.CSIRequests(s.GroupOf(a.First()))) > 0 && !a.Ever(0, s.v.At, (*history.Alloc).Running) &&
			!slices.ContainsFunc(s.StorageCalls.All, func(c *callSeries) bool { return c.First().AllocID == a.First().ID && c.Born() < s.v.At })
	}),

	// A client counts the users of a staged volume in memory, and starts afresh with each start of the agent or the plugin.
	"volume-users-forgotten": onNode(func(s search, n *nodeSeries) bool {
		since := s.LastStart(n.First().Name, s.v.At)
		for _, p := range s.ProcessesOf(history.Value(n.Known(s.v.At)).CSINodePlugins[history.StoragePlugin].AllocID) {
			if p.Since < s.v.At {
				since = max(since, p.Since)
			}
		}
		return slices.ContainsFunc(s.StorageCalls.All, func(c *callSeries) bool {
			call := c.First()
			return call.Volume == s.v.Volume && call.Host == s.v.Agent && call.Method == history.NodePublish && c.Born() < since &&
				!slices.ContainsFunc(s.StorageCalls.All, func(undo *callSeries) bool {
					return undo.First().Method == history.NodeUnpublish && undo.First().AllocID == call.AllocID && history.Value(undo.At(s.v.At)).Done
				})
		})
	}),

	// A client saves an allocation's network status only with the allocation's next change, or as it shuts down. With none
	// it fails the allocation before it has restored its volumes, which then stay mounted.
	"network-status-not-saved": func(s search) bool {
		return slices.ContainsFunc(s.Allocs.All, func(a *allocSeries) bool {
			about := slices.Contains(s.v.Allocs, a.First().ID) || s.v.Volume != "" && a.First().NodeName == s.v.Agent && a.First().JobID == s.v.Job
			return about && a.Ever(0, s.v.At+logLag, (*history.Alloc).LostNetworkStatus)
		})
	},

	// The servers look the node up for its external ID, and give up if it is gone.
	"claim-on-collected-node": onAlloc(func(s search, a *allocSeries) bool { return s.node(a).At(s.v.At) == nil }),

	// The collector's request to release claims names no allocation, and is refused for that. The rest of the collection, in
	// which the node would have gone, is then left undone.
	"claim-collection-denied": onAlloc(func(s search, a *allocSeries) bool {
		return s.node(a).Ever(s.v.At, s.v.At, func(n *history.Node) bool { return n.Status == api.NodeStatusDown }) &&
			!slices.ContainsFunc(s.recentCalls(), func(c *callSeries) bool { return c.First().Method == history.ControllerUnpublish })
	}),

	// A client tries an unmount again only while it has the allocation, and destroys one that the servers have deleted.
	"unmount-given-up": onAlloc(func(s search, a *allocSeries) bool {
		return a.At(s.v.At) == nil && slices.ContainsFunc(s.ProcessesOf(history.Value(s.node(a).Known(s.v.At)).CSINodePlugins[history.StoragePlugin].AllocID), func(p *history.Life) bool {
			return p.Since > a.Born() && slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool { return s.Isolates(f, p.Host) && a.Born() < f.From })
		})
	}),

	// A client that fails to unmount a volume tries again in the background, and gives its claim up at once.
	"detached-after-failed-unmount": func(s search) bool {
		return slices.ContainsFunc(s.recentCalls(), func(c *callSeries) bool { return c.First().OnNode() && c.Last().Error != "" }) ||
			slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool { return n.First().Name == s.v.Agent && !s.hasNodePlugin(n) })
	},

	// The servers leave a volume attached for another allocation only while that is wanted, and not until it has unmounted it.
	"detached-under-stopping-neighbour": func(s search) bool {
		var users []string
		for _, c := range s.StorageCalls.All {
			if call := c.First(); call.Volume == s.v.Volume && call.Host == s.v.Agent && call.Method == history.NodePublish && c.Born() < s.v.At {
				if !s.Allocs.Get(call.AllocID).Ever(s.v.At+logLag, s.v.At+logLag, (*history.Alloc).Live) {
					users = append(users, call.AllocID)
				}
			}
		}
		slices.Sort(users)
		return len(slices.Compact(users)) > 1 && slices.ContainsFunc(s.recentCalls(), func(c *callSeries) bool {
			return c.First().Method == history.NodeUnpublish && history.Value(c.At(s.v.At)).Done
		})
	},

	// A purge deletes the job's allocations, and a claim with no allocation is taken to be over.
	"claim-of-purged-job-released": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.job(a).Between(a.Born(), s.v.At+logLag), func(job history.State[history.Job]) bool { return job.Value == nil })
	}),

	// The engine starts the pause container again, and a client that only has to stop the allocation has forgotten it.
	"pause-container-of-lost-alloc": onAlloc(func(s search, a *allocSeries) bool {
		return a.Ever(0, s.v.At, (*history.Alloc).Lost) && s.rebootedSince(a)
	}),

	// The engine starts the pause container again with an empty network, and the client takes that for the one that it had set up.
	"pause-container-has-new-network": onAlloc(func(s search, a *allocSeries) bool {
		return s.rebootedSince(a) && history.IsBridged(s.GroupOf(a.First())) && history.UsesDocker(s.GroupOf(a.First()))
	}),

	// The client takes the file of a namespace for the namespace, and can neither use it nor remove it.
	"namespace-file-trusted": onAlloc(func(s search, a *allocSeries) bool {
		return a.Ever(0, s.v.At, (*history.Alloc).Failed) && slices.ContainsFunc(s.Commands, func(c history.State[history.Command]) bool {
			return c.Value.Kind == history.AlterHost && c.Value.ID == a.First().NodeName && a.Born() < c.At && c.At < s.v.At
		})
	}),
}

// onWantedVolume requires a CSI volume of the violation's group to match. blocked is when the job's evaluation last blocked.
func onWantedVolume(match func(s search, volume *history.Series[history.CSIVolume], blocked history.Time) bool) explainer {
	return func(s search) bool {
		job, blocked := s.Jobs.Get(s.v.JobKey()).At(s.v.At), history.Time(0)
		for _, e := range s.WorkOf(s.v.JobKey()).Evals {
			if eval := e.At(s.v.At); eval != nil && len(eval.FailedTGAllocs) > 0 {
				blocked = max(blocked, e.Changed(s.v.At))
			}
		}
		return job != nil && slices.ContainsFunc(history.CSIRequests(job.Spec.LookupTaskGroup(s.v.Group)), func(request *api.VolumeRequest) bool {
			volume := s.CSIVolumes.Get(history.CSIVolumeOf(job.Namespace, "", request))
			return volume != nil && blocked > 0 && match(s, volume, blocked)
		})
	}
}

// recentCalls returns those about the violation's volume and host that were under way at some moment of the time before it.
func (s search) recentCalls() []*callSeries {
	return where(s.StorageCalls.All, func(c *callSeries) bool {
		return c.First().Volume == s.v.Volume && c.First().Host == s.v.Agent && c.Born() <= s.v.At && (!c.At(s.v.At).Done || c.Changed(s.v.At) > s.v.At-recently)
	})
}

// callsOverlap reports whether the violation is about a call of a node plugin, or else of a controller, that came soon after
// two of those were under way at once.
func (s search) callsOverlap(onNode bool) bool {
	calls := where(s.StorageCalls.All, func(c *callSeries) bool {
		return c.First().Volume == s.v.Volume && c.First().OnNode() == onNode && s.v.At-recently < c.Born() && c.Born() <= s.v.At
	})
	return slices.ContainsFunc(calls, func(c *callSeries) bool { return c.Born() == s.v.At }) && slices.ContainsFunc(calls, func(later *callSeries) bool {
		return slices.ContainsFunc(calls, func(c *callSeries) bool { return c.First().ID < later.First().ID && !c.At(later.Born()).Done })
	})
}

// hasNodePlugin reports whether a node's plugin had been running undisturbed for some time at the violation.
func (s search) hasNodePlugin(n *nodeSeries) bool {
	plugin := history.Value(n.Known(s.v.At)).CSINodePlugins[history.StoragePlugin].AllocID
	return s.Allocs.Get(plugin).Always(s.v.At, s.v.At+logLag, (*history.Alloc).Live) && s.LastStart(n.First().Name, s.v.At) < s.v.At-recently &&
		slices.ContainsFunc(s.ProcessesOf(plugin), func(p *history.Life) bool { return p.AliveAt(s.v.At) })
}

func (s search) rebootedSince(a *allocSeries) bool {
	return slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
		return f.TasksGone && f.Host == a.First().NodeName && a.Born() < f.From && f.From < s.v.At
	})
}
