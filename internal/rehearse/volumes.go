package rehearse

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// execMemoryMB is what older releases need for an exec task, since they copy their own binary into its memory.
const execMemoryMB = 400

// addVolumes puts each host volume on one client, unless the user or the job shows that it must be on more.
func (j *job) addVolumes(d *demand, group *api.TaskGroup) {
	d.ownVolumes = make([][]string, min(max(d.count, 0), maxTasks))
	for _, name := range slices.Sorted(maps.Keys(group.Volumes)) {
		volume := group.Volumes[name]
		if volume.Type == "csi" {
			d.csi = true
			continue
		}
		// Only dynamic host volumes have these.
		volume.Sticky, volume.AccessMode, volume.AttachmentMode = false, "", ""
		note := func(text string) { j.note("group %s: the host volume %s is on %s", d.group, volume.Source, text) }
		shared := slices.Contains(j.sharedVolumes, volume.Source)
		switch {
		case shared || d.system:
			note("every client that the group can use")
			d.volumes = append(d.volumes, volume.Source)
			for i := range d.ownVolumes {
				if volume.PerAlloc {
					d.volumes = append(d.volumes, fmt.Sprintf("%s[%d]", volume.Source, i))
				}
			}
		case volume.PerAlloc:
			note("one client for each instance")
			for i := range d.ownVolumes {
				d.ownVolumes[i] = append(d.ownVolumes[i], fmt.Sprintf("%s[%d]", volume.Source, i))
			}
		default:
			if d.exclusive && d.count > 1 {
				note("one client for each instance, since they cannot share one")
			} else {
				note("one client, unless you give --shared-volume " + volume.Source)
			}
			for i := range d.ownVolumes {
				d.ownVolumes[i] = append(d.ownVolumes[i], volume.Source)
			}
		}
	}
}

// placeVolumes gives each instance's host volumes to one of the group's clients.
func (l *layout) placeVolumes(d *demand, clients []*node) {
	for i, names := range d.ownVolumes {
		home := clients[i%len(clients)]
		if at := slices.IndexFunc(clients, func(n *node) bool { return n.hasAny(names) }); at >= 0 && !d.exclusive {
			home = clients[at]
		}
		home.volumes = union(home.volumes, names)
	}
}

func (n *node) hasAny(volumes []string) bool {
	return slices.ContainsFunc(volumes, func(name string) bool { return slices.Contains(n.volumes, name) })
}

// csiVolumes returns those that the jobs ask for, each with all the ways in which it is asked for.
func (r *rehearsal) csiVolumes() (volumes []*api.CSIVolume) {
	for _, j := range r.jobs {
		for _, group := range j.local.TaskGroups {
			for _, request := range history.CSIRequests(group) {
				for i := range max(1, history.Value(group.Count)) {
					id := history.CSIVolumeOf("", fmt.Sprintf("[%d]", i), request).ID
					at := slices.IndexFunc(volumes, func(v *api.CSIVolume) bool { return v.ID == id })
					if at < 0 {
						at, volumes = len(volumes), append(volumes, &api.CSIVolume{ID: id, Name: fmt.Sprint("volume-", len(volumes)+1), PluginID: history.StoragePlugin})
					}
					asked := api.CSIVolumeCapability{AccessMode: api.CSIVolumeAccessMode(request.AccessMode), AttachmentMode: api.CSIVolumeAttachmentMode(request.AttachmentMode)}
					if v := volumes[at]; !slices.ContainsFunc(v.RequestedCapabilities, func(c *api.CSIVolumeCapability) bool { return *c == asked }) {
						v.RequestedCapabilities = append(v.RequestedCapabilities, &asked)
					}
				}
			}
		}
	}
	return volumes
}

// untilFenced returns an allocation's processes as ending when a CSI volume of theirs is detached from their host.
// From then on that copy can do no work, and no harm to the data.
func untilFenced(l *history.Log, allocID string, processes []*history.Life) (cut []*history.Life) {
	fenced, published := history.Forever, map[[2]string]bool{}
	for _, s := range l.StorageCalls.All {
		switch call := s.Last(); {
		case call.Method == history.NodePublish && call.AllocID == allocID:
			published[[2]string{call.Volume, call.Host}] = true
		case call.Method == history.ControllerUnpublish && call.Succeeded() && published[[2]string{call.Volume, call.Host}]:
			fenced = min(fenced, s.Changed(history.Forever))
		}
	}
	for _, p := range processes {
		life := *p
		if life.Since < fenced {
			life.LastSeen = min(life.LastSeen, fenced)
		}
		cut = append(cut, &life)
	}
	return cut
}
