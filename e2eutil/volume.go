package e2eutil

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Mount has the task mount a volume that its group declares, in place of any earlier mount of it.
func Mount(volume, destination string, readOnly bool) Option {
	return func(s Spec) {
		Unmount(volume)(s)
		s.Task().VolumeMounts = append(s.Task().VolumeMounts, &api.VolumeMount{Volume: &volume, Destination: &destination, ReadOnly: &readOnly})
	}
}

// Unmount takes the task's mount of a volume away.
func Unmount(volume string) Option {
	return func(s Spec) {
		s.Task().VolumeMounts = slices.DeleteFunc(s.Task().VolumeMounts, func(m *api.VolumeMount) bool { return *m.Volume == volume })
	}
}

// Wants has the group declare a host volume under the name of its source.
func Wants(request api.VolumeRequest) Option {
	return func(s Spec) {
		request.Name, request.Type = request.Source, "host"
		if s.Group().Volumes == nil {
			s.Group().Volumes = map[string]*api.VolumeRequest{}
		}
		s.Group().Volumes[request.Name] = &request
	}
}

// Volume is a dynamic host volume.
type Volume struct {
	ID   string
	name string
	node *Agent
}

// CreateVolume makes a dynamic host volume on the node with the mkdir plugin, and waits until it is ready.
func (a *Agent) CreateVolume(name string, access api.HostVolumeAccessMode) *Volume {
	name = a.c.steps.Fit.Name(name)
	v := &Volume{name: name, node: a}
	a.c.disturb(func() error {
		reply, _, err := a.c.API().HostVolumes().Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{
			Name: name, PluginID: "mkdir", NodeID: a.NodeID,
			RequestedCapabilities: []*api.HostVolumeCapability{{AccessMode: access, AttachmentMode: api.HostVolumeAttachmentModeFilesystem}},
		}}, nil)
		if err == nil {
			v.ID = reply.Volume.ID
		}
		return err
	}, "create the volume %s on %s", name, a.Name)
	a.c.Await(That("the volume "+name+" to be ready", func() (bool, string) {
		state := v.State().State
		return state == api.HostVolumeStateReady && a.State().HostVolumes[name].ID == v.ID, string(state)
	}))
	return v
}

// State reads the volume from the servers.
func (v *Volume) State() *api.HostVolume {
	volume, _, err := v.node.c.API().HostVolumes().Get(v.ID, nil)
	if err != nil {
		v.node.c.t.Fatalf("reading the volume %s: %w", v.name, err)
	}
	return volume
}

// HasUsers says that the volume lists n allocations.
func (v *Volume) HasUsers(n int) Condition {
	return v.node.condition("unmet", fmt.Sprintf("the volume %s to list %d allocations", v.name, n), func() (bool, string) {
		users := len(v.State().Allocations)
		return users == n, fmt.Sprint(users)
	}).counting(func() int { return len(v.State().Allocations) }, n)
}

// Delete asks for the volume to be deleted, and returns the server's refusal.
func (v *Volume) Delete() (refusal error) {
	v.node.c.change(func() error {
		_, _, err := v.node.c.API().HostVolumes().Delete(&api.HostVolumeDeleteRequest{ID: v.ID}, nil)
		if isRefusal(err) {
			refusal, err = err, nil
		}
		return err
	}, "delete the volume %s", v.name)
	return refusal
}
