package history

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// The calls of the CSI specification that the invariants follow.
const (
	DeleteStorage       = "DeleteVolume"
	ControllerPublish   = "ControllerPublishVolume"
	ControllerUnpublish = "ControllerUnpublishVolume"
	NodeStage           = "NodeStageVolume"
	NodeUnstage         = "NodeUnstageVolume"
	NodePublish         = "NodePublishVolume"
	NodeUnpublish       = "NodeUnpublishVolume"
)

// StoragePlugin is the ID of the harness's own CSI plugin.
const StoragePlugin = "e2e"

// StorageCall is a call about a volume that the harness's CSI plugin has had. It is recorded as it begins, and again as it ends.
type StorageCall struct {
	ID     int    `json:"ID"`
	Method string `json:"Method"`
	// Plugin numbers the process that had the call.
	Plugin int `json:"Plugin,omitempty"`
	// Volume is the plugin's own ID of it, which Nomad calls the external ID.
	Volume string `json:"Volume"`
	// Host is the one that the volume is to be on or to leave. Only for the other calls is it where the controller ran.
	Host string `json:"Host"`
	// Staging is the path at which the volume is staged, and AllocID the allocation that it is published for.
	Staging string `json:"Staging,omitempty"`
	AllocID string `json:"AllocID,omitempty"`
	// Mode is the access mode, as Nomad writes it.
	Mode     api.CSIVolumeAccessMode `json:"Mode,omitempty"`
	ReadOnly bool                    `json:"ReadOnly,omitempty"`
	// Trouble is what the volume's parameters had the plugin do instead of answering at once: slow, fail or die.
	Trouble string `json:"Trouble,omitempty"`

	Done  bool   `json:"Done,omitempty"`
	Error string `json:"Error,omitempty"`
	// Lost is set if the plugin was ended during the call, which may or may not have had its effect.
	Lost bool `json:"Lost,omitempty"`
}

// OnNode reports whether a node plugin had the call, and not a controller.
func (c *StorageCall) OnNode() bool { return strings.HasPrefix(c.Method, "Node") }

// Succeeded reports whether the call has had its effect.
func (c *StorageCall) Succeeded() bool { return c.Done && c.Error == "" }

// Writes reports whether the volume may be written to through what the call sets up.
func (c *StorageCall) Writes() bool {
	return !c.ReadOnly && strings.HasSuffix(string(c.Mode), "writer")
}

// CSIKey names a CSI volume as Nomad does.
type CSIKey struct{ Namespace, ID string }

// CSIVolume is one state of a CSI volume. Old releases send no event for one, so it is read at each audit.
type CSIVolume struct {
	CSIKey
	ExternalID            string
	PluginID              string
	Schedulable           bool                      `json:",omitempty"`
	RequestedCapabilities []api.CSIVolumeCapability `json:",omitempty"`
	Topologies            []Topology                `json:",omitempty"`
	// Readers and Writers are the allocations that have a claim on it.
	Readers, Writers []string `json:",omitempty"`
}

// Claims returns the allocations that have a claim on the volume.
func (v *CSIVolume) Claims() []string { return slices.Concat(v.Readers, v.Writers) }

// Topology is where a node is, or from where a volume can be reached.
type Topology struct {
	Segments map[string]string `json:",omitempty"`
}

// Within reports whether a node's topology has each segment of a volume's.
func (t Topology) Within(other Topology) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(other.Segments)), func(key string) bool { return t.Segments[key] != other.Segments[key] })
}

// CSIPlugin is what a node says of a plugin that runs on it.
type CSIPlugin struct {
	AllocID  string `json:",omitempty"`
	Healthy  bool   `json:",omitempty"`
	NodeInfo struct {
		AccessibleTopology Topology `json:",omitzero"`
	} `json:",omitzero"`
}

// CSIVolumeOf returns the volume that a request of an allocation with some name is for.
func CSIVolumeOf(namespace, allocName string, request *api.VolumeRequest) CSIKey {
	if i := strings.LastIndexByte(allocName, '['); request.PerAlloc && i >= 0 {
		return CSIKey{namespace, request.Source + allocName[i:]}
	}
	return CSIKey{namespace, request.Source}
}

// CSIRequests returns a group's requests for CSI volumes, in the order of their names.
func CSIRequests(group *api.TaskGroup) (requests []*api.VolumeRequest) {
	for _, name := range slices.Sorted(maps.Keys(Value(group).Volumes)) {
		if group.Volumes[name].Type == "csi" {
			requests = append(requests, group.Volumes[name])
		}
	}
	return requests
}
