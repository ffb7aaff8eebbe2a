package history

import (
	"time"

	"github.com/hashicorp/nomad/api"
)

// No event tells of the things in this file. The harness reads them, and records each again when it has changed.
// A Summary, an Inspection and Remains are read only when the cluster is about to settle, and are stale at any other moment.

// Summary is what the servers list of a job.
type Summary struct {
	JobKey
	JobVersion
	Status   string                 `json:"Status"`
	Stop     bool                   `json:"Stop,omitempty"`
	Groups   map[string]GroupCounts `json:"Groups,omitempty"`
	Children ChildCounts            `json:"Children,omitzero"`
	// Scaling has the policy that the servers list for each group. It is nil if they were not asked.
	Scaling map[string]Scaling `json:"Scaling,omitzero"`
}

// Scaling is a group's scaling policy. It is empty for a group that has none.
type Scaling struct {
	Exists, Enabled bool  `json:",omitempty"`
	Min, Max        int64 `json:",omitempty"`
}

// ScalingOf returns the policy that a group asks for.
func ScalingOf(group *api.TaskGroup) Scaling {
	policy := Value(group.Scaling)
	return Scaling{group.Scaling != nil, Value(policy.Enabled), Value(policy.Min), Value(policy.Max)}
}

// GroupCounts is a group's allocations by client status, and the number that wait to be placed.
type GroupCounts struct {
	Queued, Starting, Running, Unknown, Complete, Failed, Lost int `json:",omitempty"`
}

// ChildCounts is the jobs that a periodic or parameterized job has launched, by status.
type ChildCounts struct {
	Pending, Running, Dead int `json:",omitempty"`
}

// VariableKey names a Nomad variable.
type VariableKey struct{ Namespace, Path string }

// Variable is one state of a Nomad variable. Digest is that of its items, or empty once it has been deleted.
type Variable struct {
	VariableKey
	Digest      string `json:"Digest,omitempty"`
	ModifyIndex uint64 `json:"ModifyIndex,omitempty"`
}

// Unreadable stands for the digest of a variable whose items are not known.
const Unreadable = "unreadable"

// Settings is the part of an agent's configuration that some rule depends on, as the running agent reports it.
type Settings struct {
	Host string `json:"Host"`

	// DrainOnShutdown is set only if the agent also leaves the cluster when it is interrupted, which is when it drains.
	DrainOnShutdown *Drain        `json:"DrainOnShutdown,omitempty"`
	MaxKillTimeout  time.Duration `json:"MaxKillTimeout,omitempty"`
	TemplateWait    time.Duration `json:"TemplateWait,omitempty"`
	Reserved        Reserved      `json:"Reserved,omitzero"`
	Node            NodeSettings  `json:"Node,omitzero"`
	AllocDir        string        `json:"AllocDir,omitempty"`
	// A client collects ended allocations once it has more than GCMaxAllocs, or its disk or inodes are GCDiskThreshold percent full.
	GCMaxAllocs     int     `json:"GCMaxAllocs,omitempty"`
	GCDiskThreshold float64 `json:"GCDiskThreshold,omitempty"`

	// GCThresholds has how old a server lets each kind of object get. One that is absent has Nomad's default.
	GCThresholds map[Kind]time.Duration `json:"GCThresholds,omitempty"`
}

// NodeSettings is what a client's configuration says of its node. A value that is not set there is empty.
type NodeSettings struct {
	Datacenter, NodeClass, NodePool               string `json:",omitempty"`
	MinDynamicPort, MaxDynamicPort, NodeMaxAllocs int    `json:",omitempty"`
	MemoryMB                                      int64  `json:",omitempty"`
}

// TaskKey names a task of an allocation.
type TaskKey struct{ AllocID, Task string }

// Remains is what a host still has of an allocation that has ended or been deleted.
type Remains struct {
	AllocID  string `json:"AllocID"`
	Folder   bool   `json:"Folder,omitempty"`
	Executor bool   `json:"Executor,omitempty"`
	Holdings
}

// Any reports whether anything is left.
func (r *Remains) Any() bool { return *r != Remains{AllocID: r.AllocID} }

// Holdings is what a host's Docker engine and CNI plugins have for an allocation.
type Holdings struct {
	// Container is set if the engine has one, be it a task's or the pause container.
	Container, ContainerRuns bool `json:",omitempty"`
	// Namespace is a network namespace, Address one on the bridge, and Rules those that map its ports and translate its address.
	Namespace, Address, Rules bool `json:",omitempty"`
}

// Network is the network namespace of a task whose group asks for a bridge.
type Network struct {
	// Own is set if it is not the host's.
	Own       bool     `json:"Own,omitempty"`
	Addresses []string `json:"Addresses,omitempty"`
	// Unmapped has those of its allocation's ports that no rule of the host leads to it.
	Unmapped []int `json:"Unmapped,omitempty"`
}

// Inspection is what the host shows of a running task. A value that could not be read is left empty.
// That of a task that has yet to start has no PID, and only what its templates would give.
type Inspection struct {
	TaskKey
	PID int `json:"PID"`
	// Version is the job version whose files were looked for.
	Version JobVersion `json:"Version"`

	UID  int    `json:"UID"`
	User string `json:"User,omitempty"`
	// MemoryLimitMB and CPUShares are those of the task's own cgroup. The limit is -1 if that sets none.
	MemoryLimitMB int64 `json:"MemoryLimitMB,omitempty"`
	CPUShares     int64 `json:"CPUShares,omitempty"`
	// Cores are those that it may run on.
	Cores []uint16 `json:"Cores,omitempty"`
	// Listens has the TCP ports that its main process listens on.
	Listens []int `json:"Listens,omitempty"`

	Network *Network `json:"Network,omitempty"`

	Secrets *SecretsFolder `json:"Secrets,omitempty"`
	// Templates is in the order of the task's template blocks.
	Templates []File `json:"Templates,omitempty"`
	Payload   *File  `json:"Payload,omitempty"`
	// Data has a digest of the name of each entry in alloc/data.
	Data []string `json:"Data,omitempty"`
	// LocalFiles is the number of entries in the task's local folder.
	LocalFiles int `json:"LocalFiles,omitempty"`
	// TokenFile and TokenEnv say whether it has its workload identity in its secrets folder, and in its environment.
	TokenFile bool `json:"TokenFile,omitempty"`
	TokenEnv  bool `json:"TokenEnv,omitempty"`
	// LogFiles is the number of files that hold its standard output.
	LogFiles int `json:"LogFiles,omitempty"`
	// LogsReadable says whether the client serves the task's standard output.
	LogsReadable *bool `json:"LogsReadable,omitempty"`
}

// SecretsFolder is how a task's secrets folder is mounted.
type SecretsFolder struct {
	InMemory bool `json:"InMemory,omitempty"`
	SizeMB   int  `json:"SizeMB,omitempty"`
}

// File is a file that Nomad writes for a task. It is empty if we cannot tell where the file should be.
type File struct {
	Missing bool   `json:"Missing,omitempty"`
	Digest  string `json:"Digest,omitempty"`
	// Rendered is the digest of what the template gives now, if it is simple enough for the harness to render.
	Rendered string `json:"Rendered,omitempty"`
	// Sets is the digest of the variables in a template that has env = true, and Has that of the task's values for the same names.
	Sets  string `json:"Sets,omitempty"`
	Has   string `json:"Has,omitempty"`
	Perms uint32 `json:"Perms,omitempty"`
	UID   int    `json:"UID,omitempty"`
	GID   int    `json:"GID,omitempty"`
	// Modified is in Unix nanoseconds by the host's clock.
	Modified int64 `json:"Modified,omitempty"`
}
