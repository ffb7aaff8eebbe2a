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
		// A plugin and its successor can run side by side, and the client turns to the new one at some moment in that time.
		// The new one may be in use before we have seen its process.
		plugins := s.nodePlugins(n.First().Name, s.v.At+logLag)
		for i, plugin := range plugins {
			if replaced := i < len(plugins)-1; replaced || plugin.GoneBy < s.v.At {
				since = max(since, min(plugin.GoneBy, s.v.At))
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

	// A client counts an allocation as a user of a staged volume only once it has published it.
	"unstaged-under-new-mount": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.StorageCalls.All, func(publish *callSeries) bool {
			p := publish.First()
			return p.Method == history.NodePublish && p.AllocID == a.First().ID && slices.ContainsFunc(s.StorageCalls.All, func(c *callSeries) bool {
				return c.First().Method == history.NodeUnstage && c.First().Volume == p.Volume && c.First().Host == p.Host && a.Born() < c.Born() && c.Born() < publish.Changed(s.v.At)
			})
		})
	}),

	"ineligible-controllers-unused": func(s search) bool {
		return !slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
			return n.Ever(s.v.At, s.v.At, func(n *history.Node) bool {
				return n.Eligible() && n.CSIControllerPlugins[history.StoragePlugin].Healthy
			})
		})
	},

	// A client that restarts asks for the plugin at once, which it has yet to find again, and fails the allocation.
	"plugin-not-awaited-at-restart": onAlloc(func(s search, a *allocSeries) bool {
		started := s.LastStart(a.First().NodeName, s.v.At)
		return len(history.CSIRequests(s.GroupOf(a.First()))) > 0 && a.Born() < started && s.v.At < started+recently
	}),

	// A client that has found its plugin again claims its volumes at once, and does not try again if the servers have yet
	// to hear of that plugin.
	"claim-before-plugin-reported": onAlloc(func(s search, a *allocSeries) bool {
		return len(history.CSIRequests(s.GroupOf(a.First()))) > 0 && a.Born() < s.LastStart(a.First().NodeName, s.v.At) &&
			s.node(a).Ever(s.v.At-logLag, s.v.At, func(n *history.Node) bool { return len(n.CSINodePlugins) == 0 })
	}),

	// The servers look the node up for its external ID, and give up if it is gone.
	"claim-on-collected-node": onAlloc(func(s search, a *allocSeries) bool { return s.node(a).At(s.v.At) == nil }),

	// Without the node, the servers lack its external ID, and release the claim without a call to the controller. A forced
	// collection can take the node before the claim has been dealt with.
	"claim-dropped-with-collected-node": func(s search) bool {
		return slices.ContainsFunc(s.StorageCalls.All, func(c *callSeries) bool {
			call := c.First()
			if call.Method != history.NodePublish || call.Volume != s.v.Volume || call.Host == s.v.Agent || c.Born() > s.v.At {
				return false
			}
			a := s.Allocs.Get(call.AllocID)
			return a != nil && s.node(a).At(s.v.At) == nil
		})
	},

	// The collector's request to release claims names no allocation, and is refused for that. The rest of the collection, in
	// which the node would have gone, is then left undone.
	"claim-collection-denied": onAlloc(func(s search, a *allocSeries) bool {
		return s.node(a).Ever(s.v.At, s.v.At, func(n *history.Node) bool { return n.Status == api.NodeStatusDown }) &&
			!slices.ContainsFunc(s.recentCalls(), func(c *callSeries) bool { return c.First().Method == history.ControllerUnpublish })
	}),

	"detach-skipped-without-controller": onAlloc(func(s search, a *allocSeries) bool {
		ended, _ := a.When(func(a *history.Alloc) bool { return !a.Live() })
		return s.controllerSeemedUnneeded(ended)
	}),
	// The client stages the volume as soon as the servers have granted its claim.
	"attach-skipped-without-controller": onAlloc(func(s search, a *allocSeries) bool {
		return s.controllerSeemedUnneeded(max(a.Born(), s.v.At-logLag))
	}),

	// A client saves a task's handle only once its container has started, and looks only for running containers that it does not know.
	"container-started-unsaved": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
			return f.Host == a.First().NodeName && f.AgentDown && !f.ShutsDown && a.Born() < f.From && f.From < s.v.At && !a.Ever(0, f.From, (*history.Alloc).Running)
		})
	}),

	// A client tries an unmount again only while it has the allocation. It destroys one that the servers have deleted, and
	// can destroy one that was lost as soon as it has stopped it.
	"unmount-given-up": onAlloc(func(s search, a *allocSeries) bool {
		plugin := s.nodePlugin(a.First().NodeName)
		remains := s.Remains.Get(a.First().ID).At(s.v.At)
		destroyed := a.At(s.v.At) == nil || a.Ever(0, s.v.At, (*history.Alloc).Lost) && remains != nil && !remains.Folder
		return destroyed && plugin != nil && plugin.Since > a.Born()
	}),

	// A client that fails to unmount a volume tries again in the background, and gives its claim up at once.
	"detached-after-failed-unmount": func(s search) bool {
		return slices.ContainsFunc(s.recentCalls(), func(c *callSeries) bool { return c.First().OnNode() && c.Last().Error != "" }) || !s.hasSteadyPlugin(s.v.Agent)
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

	// The leader's volume watcher and the client both release a claim, and neither waits for the other. The later detach can
	// come just after the attach for the next allocation on that node.
	"stale-detach-after-attach": func(s search) bool {
		calls := where(s.recentCalls(), func(c *callSeries) bool { return !c.First().OnNode() })
		if len(calls) < 3 {
			return false
		}
		detach, attach, stale := calls[len(calls)-3], calls[len(calls)-2], calls[len(calls)-1]
		return detach.First().Method == history.ControllerUnpublish && attach.First().Method == history.ControllerPublish &&
			stale.First().Method == history.ControllerUnpublish && stale.Born()-detach.Born() < logLag
	},

	// The servers take a claim to be over once its allocation is told to stop, and not once the client has stopped it.
	// The plugin can get the call before the recorder has heard of the stop.
	"claim-ends-when-told-to-stop": onAlloc(func(s search, a *allocSeries) bool {
		return a.At(s.v.At) != nil && !a.Known(s.v.At+time.Second).Wanted() && !s.now(a).Ended()
	}),

	// A purge deletes the job's allocations, and a claim with no allocation is taken to be over.
	"claim-of-purged-job-released": onAlloc(func(s search, a *allocSeries) bool {
		return slices.ContainsFunc(s.job(a).Between(a.Born(), s.v.At+logLag), func(job history.State[history.Job]) bool { return job.Value == nil })
	}),

	// The engine starts the pause container again, and a client that only has to stop the allocation has forgotten it.
	"pause-container-forgotten": onAlloc(func(s search, a *allocSeries) bool { return !a.Known(s.v.At).Wanted() && s.rebootedSince(a) }),

	// The bridge's addresses are kept on disk, and the namespace that would have to be there to release one is not.
	"address-kept-across-reboot": onAlloc(search.rebootedSince),

	// The engine starts the pause container again with an empty network, and the client takes that for the one that it had set up.
	"pause-container-has-new-network": onAlloc(func(s search, a *allocSeries) bool {
		return s.rebootedSince(a) && history.IsBridged(s.GroupOf(a.First())) && history.UsesDocker(s.GroupOf(a.First()))
	}),

	// The unmount of a namespace fails while any process has it open, as one that has just been forked does. The client has
	// then taken the rest of the network down, and skips the hooks that come after.
	"namespace-busy-at-unmount": onAlloc(func(s search, a *allocSeries) bool {
		held := history.Value(s.Remains.Get(a.First().ID).At(s.v.At)).Holdings
		// The address and the rules of an earlier namespace stay, if a reboot or a script took that away.
		if s.alteredSince(a) || s.rebootedSince(a) {
			held.Address, held.Rules = false, false
		}
		return held == history.Holdings{Namespace: true}
	}),

	// The client takes the file of a namespace for the namespace, and can neither use it nor remove it.
	"namespace-file-trusted": onAlloc(func(s search, a *allocSeries) bool {
		return a.Ever(0, s.v.At, (*history.Alloc).Failed) && s.alteredSince(a)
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

// controllerSeemedUnneeded reports whether the servers could take the plugin for one that has no controller, at some moment
// between from and the violation. They do while no node reports one. They also believe the latest report of any node, and a
// client that has never reached its controller reports that none is needed.
func (s search) controllerSeemedUnneeded(from history.Time) bool {
	healthy := func(n *history.Node) bool { return n.Ready() && n.CSIControllerPlugins[history.StoragePlugin].Healthy }
	unreached := func(n *history.Node) bool {
		controller, has := n.CSIControllerPlugins[history.StoragePlugin]
		return n.Ready() && has && !controller.Healthy
	}
	return slices.ContainsFunc(s.Nodes.All, func(n *nodeSeries) bool {
		return n.Ever(from, s.v.At, unreached) || slices.ContainsFunc(n.Between(from, s.v.At), func(state history.State[history.Node]) bool {
			t := max(from, state.At)
			return !slices.ContainsFunc(s.Nodes.All, func(other *nodeSeries) bool { return other.Ever(t, t, healthy) })
		})
	})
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

// nodePlugins returns the processes of node plugins that a host had started by t, oldest first.
func (s search) nodePlugins(host string, t history.Time) []*history.Life {
	return where(s.Processes, func(p *history.Life) bool {
		a := s.Allocs.Get(p.AllocID).Last()
		return p.Host == host && p.Since < t && a != nil && s.SpecOf(a) != nil &&
			history.Value(history.Value(history.TaskOf(s.SpecOf(a), a.TaskGroup, p.Task)).CSIPluginConfig).Type == api.CSIPluginTypeNode
	})
}

// nodePlugin returns the latest of those at the violation, or nil.
func (s search) nodePlugin(host string) *history.Life {
	if plugins := s.nodePlugins(host, s.v.At); len(plugins) > 0 {
		return plugins[len(plugins)-1]
	}
	return nil
}

// hasSteadyPlugin reports whether a host's node plugin was in use at the violation. A client takes some time to find one
// after either has started, and lets go of one that is told to stop.
func (s search) hasSteadyPlugin(host string) bool {
	p := s.nodePlugin(host)
	return p != nil && p.AliveAt(s.v.At) && s.Allocs.Get(p.AllocID).Always(s.v.At, s.v.At+logLag, (*history.Alloc).Live) &&
		max(p.Since, s.LastStart(host, s.v.At)) < s.v.At-recently-logLag
}

func (s search) rebootedSince(a *allocSeries) bool {
	return slices.ContainsFunc(s.Faults, func(f *history.FaultSpan) bool {
		return f.TasksGone && f.Host == a.First().NodeName && a.Born() < f.From && f.From < s.v.At
	})
}

// alteredSince reports whether a script may have changed an allocation's host since it was placed.
func (s search) alteredSince(a *allocSeries) bool {
	return slices.ContainsFunc(s.Commands, func(c history.State[history.Command]) bool {
		return c.Value.Kind == history.AlterHost && c.Value.ID == a.First().NodeName && a.Born() < c.At && c.At < s.v.At
	})
}
