package compare

import (
	"fmt"
	"reflect"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// clusterAspects are the answers to commands, and the nodes. Nodes are counted and not named, since many scenarios act on
// whichever one a job has landed on.
var clusterAspects = []aspect{
	{name: "commands", needs: hasCommands, ofCluster: eachCommand(func(in interval, c *history.Command) {
		// A scenario may repeat a command until it takes effect.
		if !c.Acknowledged {
			in.addOnce(fmt.Sprint(c.Kind, " refused"))
		}
	})},
	{name: "plans", needs: hasCommands, ofCluster: eachCommand(func(in interval, c *history.Command) {
		for group, updates := range c.Plan {
			for field, n := range reflect.ValueOf(updates).Fields() {
				in.in(group).addTimes(int(n.Int()), "%s", field.Name)
			}
		}
		for group, metrics := range c.Unplaceable {
			in.in(group).addFailure(metrics)
		}
		for _, field := range c.Diff {
			in.add("diff shows %s", field)
		}
	})},
	{name: "node status", ofCluster: eachNode(func(in interval, n *history.Node) {
		drain := history.Value(n.LastDrain).Status
		in.add("%s", with(n.Status, n.SchedulingEligibility, when(n.DrainStrategy != nil, "draining"), when(drain != "", "last drain "+string(drain))))
	})},
	{name: "node settings", needs: inspected, ofCluster: eachNode(func(in interval, n *history.Node) {
		has, kept := n.NodeResources, n.ReservedResources
		in.add("%d MHz and %d MB", has.CPU.Shares, has.Memory.MemoryMB)
		in.add("dynamic ports from %d to %d", has.MinDynamicPort, has.MaxDynamicPort)
		in.add("reserves %d MHz, %d MB, %d MB of disk and the ports %q", kept.CPU.Shares, kept.Memory.MemoryMB, kept.Disk.DiskMB, kept.Networks.ReservedHostPorts)
		in.add("in the pool %q and the class %q", n.NodePool, n.NodeClass)
		for key, value := range n.Meta {
			in.add("meta %s = %s", key, wording.Either(len(value) > 3, "TEXT", value)) // a longer one is redacted unless a job needs it
		}
		for name, volume := range n.HostVolumes {
			if volume.ID == "" {
				in.add("the volume %s", with(name, when(volume.ReadOnly, "read-only")))
			}
		}
	})},
	{name: "CSI volumes", ofCluster: func(in interval) {
		for _, s := range in.CSIVolumes.All {
			if volume := s.At(in.to); volume != nil {
				in.in(JobName(volume.ID)).add("%s", wording.Either(volume.Schedulable, "schedulable", "not schedulable"))
				in.in(JobName(volume.ID)).addTimes(len(volume.Readers), "reader")
				in.in(JobName(volume.ID)).addTimes(len(volume.Writers), "writer")
			}
		}
	}},
	{name: "storage calls", ofCluster: func(in interval) {
		for _, s := range in.StorageCalls.All {
			// Nomad repeats the calls that undo others, as often as a race has it.
			if call := s.Last(); in.holds(s.Born()) && call.Mode != "" {
				in.in(call.Volume).addOnce(with(call.Method, string(call.Mode), when(call.ReadOnly, "read-only")))
			}
		}
	}},
	{name: "volumes", ofCluster: func(in interval) {
		for _, s := range in.Volumes.All {
			// Those that are ready are not counted, since a release that has none runs the scenario without them.
			if volume := s.At(in.to); volume != nil && volume.State != api.HostVolumeStateReady {
				in.add("%s", volume.State)
			} else if volume == nil && s.At(in.from) != nil {
				in.add("deleted")
			}
		}
	}},
}

func eachCommand(look func(interval, *history.Command)) func(interval) {
	return func(in interval) {
		for _, state := range in.Commands {
			if c := state.Value; in.holds(state.At) {
				job := c.Job
				if a := in.Allocs.Get(c.ID); a != nil {
					job = a.First().Job()
				} else if d := in.Deployments.Get(c.ID); d != nil {
					job = d.First().Job()
				}
				look(in.about(job), c)
			}
		}
	}
}

func eachNode(look func(interval, *history.Node)) func(interval) {
	return func(in interval) {
		for _, s := range in.Nodes.All {
			if node := s.At(in.to); node != nil {
				look(in, node)
			}
		}
	}
}
