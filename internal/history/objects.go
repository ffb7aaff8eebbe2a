package history

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// The types in this file keep Nomad's own field names, so that its events
// decode straight into them. They list what is worth keeping, which leaves out
// bulk and the secrets that nodes, allocations and evaluations carry.

// JobKey names a job.
type JobKey struct{ Namespace, ID string }

// JobVersion names one version of a job. Versions start again after a purge,
// so it takes the creation index too.
type JobVersion struct{ CreateIndex, Version uint64 }

// Job is one state of a job.
type Job struct {
	JobKey
	JobVersion
	Stop   bool `json:",omitempty"`
	Status string
	Stable bool `json:",omitempty"`
	// JobModifyIndex is that of the write that made the version.
	JobModifyIndex uint64 `json:",omitempty"`
	// Spec is written once for each version; a Log fills it in everywhere.
	Spec *api.Job `json:",omitempty"`
}

// Type is service, batch, system or sysbatch.
func (j *Job) Type() string { return Value(j.Spec.Type) }

// Eval is one state of an evaluation.
type Eval struct {
	ID                string
	Namespace         string
	JobID             string
	Type              string `json:",omitempty"` // the scheduler that it is for
	TriggeredBy       string
	Status            string
	StatusDescription string              `json:",omitempty"`
	NodeID            string              `json:",omitempty"`
	Wait              time.Duration       `json:",omitempty"`
	WaitUntil         time.Time           `json:",omitzero"`
	NextEval          string              `json:",omitempty"`
	PreviousEval      string              `json:",omitempty"`
	BlockedEval       string              `json:",omitempty"`
	FailedTGAllocs    map[string]*Metrics `json:",omitempty"`
	QueuedAllocations map[string]int      `json:",omitempty"`
	CreateTime        int64
	ModifyIndex       uint64
}

// Job names the evaluation's job.
func (e *Eval) Job() JobKey { return JobKey{e.Namespace, e.JobID} }

// Delay is how long after its creation the evaluation is meant to run.
func (e *Eval) Delay() time.Duration {
	if e.WaitUntil.IsZero() || e.CreateTime == 0 {
		return e.Wait
	}
	return max(0, e.WaitUntil.Sub(time.Unix(0, e.CreateTime)))
}

// Metrics says why a group could not be placed.
type Metrics struct {
	NodesEvaluated     int
	NodesFiltered      int            `json:",omitempty"`
	NodesExhausted     int            `json:",omitempty"`
	NodesAvailable     map[string]int `json:",omitempty"`
	ConstraintFiltered map[string]int `json:",omitempty"`
	DimensionExhausted map[string]int `json:",omitempty"`
	CoalescedFailures  int            `json:",omitempty"`
}

// Deployment is one state of a deployment.
type Deployment struct {
	ID                string
	Namespace         string
	JobID             string
	JobVersion        uint64
	JobCreateIndex    uint64
	Status            string
	StatusDescription string
	// TaskGroups can hold nil.
	TaskGroups  map[string]*Rollout
	ModifyIndex uint64
}

// Rollout is the progress of one group in a deployment.
type Rollout struct {
	DesiredTotal    int
	PlacedAllocs    int
	HealthyAllocs   int
	UnhealthyAllocs int      `json:",omitempty"`
	DesiredCanaries int      `json:",omitempty"`
	PlacedCanaries  []string `json:",omitempty"`
	Promoted        bool     `json:",omitempty"`
}

// AwaitsPromotion reports whether the group has canaries that are not promoted.
func (r *Rollout) AwaitsPromotion() bool { return r != nil && r.DesiredCanaries > 0 && !r.Promoted }

// AwaitsPromotion reports whether any group has canaries that are not promoted.
func (d *Deployment) AwaitsPromotion() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(d.TaskGroups)), (*Rollout).AwaitsPromotion)
}

// Job names the deployment's job.
func (d *Deployment) Job() JobKey { return JobKey{d.Namespace, d.JobID} }

// Version names the job version that the deployment rolls out.
func (d *Deployment) Version() JobVersion { return JobVersion{d.JobCreateIndex, d.JobVersion} }

// Active reports whether the deployment has yet to end.
func (d *Deployment) Active() bool {
	return d.Status != api.DeploymentStatusSuccessful && d.Status != api.DeploymentStatusFailed &&
		d.Status != api.DeploymentStatusCancelled
}

// MissedDeadline reports whether the deployment has failed at its progress deadline, which only its description tells.
func (d *Deployment) MissedDeadline() bool {
	return strings.Contains(d.StatusDescription, "progress deadline")
}

// Node is one state of a client node.
type Node struct {
	ID                    string
	Name                  string
	Datacenter            string
	NodeClass             string `json:",omitempty"`
	NodePool              string `json:",omitempty"`
	Status                string
	SchedulingEligibility string
	DrainStrategy         *Drain                `json:",omitempty"`
	LastDrain             *LastDrain            `json:",omitempty"`
	Attributes            map[string]string     `json:",omitempty"`
	Meta                  map[string]string     `json:",omitempty"`
	Drivers               map[string]Driver     `json:",omitempty"`
	HostVolumes           map[string]HostVolume `json:",omitempty"`
	CSINodePlugins        map[string]CSIPlugin  `json:",omitempty"`
	CSIControllerPlugins  map[string]CSIPlugin  `json:",omitempty"`
	NodeResources         NodeResources         `json:",omitzero"`
	ReservedResources     Reserved              `json:",omitzero"`
	NodeMaxAllocs         int                   `json:",omitempty"`
	ModifyIndex           uint64
}

// Ready reports whether the servers believe that the node is in touch.
func (n *Node) Ready() bool { return n.Status == api.NodeStatusReady }

// Eligible reports whether new work may go to the node.
func (n *Node) Eligible() bool {
	return n.Ready() && n.DrainStrategy == nil && n.SchedulingEligibility == api.NodeSchedulingEligible
}

// Drain is a drain under way. Deadline is zero for none, and negative when forced.
type Drain struct {
	Deadline         time.Duration
	IgnoreSystemJobs bool `json:",omitempty"`
	ForceDeadline    time.Time
}

// LastDrain is the status of a node's latest drain.
type LastDrain struct {
	Status    api.DrainStatus
	UpdatedAt time.Time
}

// Driver is the state of a task driver on a node.
type Driver struct{ Detected, Healthy bool }

// HostVolume is a volume on a node. Only dynamic ones have an ID.
type HostVolume struct {
	ID       string `json:",omitempty"`
	ReadOnly bool   `json:",omitempty"`
}

// Capacity is an amount of a node.
type Capacity struct {
	CPU    CPU                    `json:"Cpu,omitzero"`
	Memory Memory                 `json:",omitzero"`
	Disk   struct{ DiskMB int64 } `json:",omitzero"`
}

// NodeResources is what a node has.
type NodeResources struct {
	Capacity
	MinDynamicPort int `json:",omitempty"`
	MaxDynamicPort int `json:",omitempty"`
}

// Reserved is what a node keeps for itself.
type Reserved struct {
	Capacity
	Networks struct{ ReservedHostPorts string } `json:",omitzero"`
}

// CPU is an amount of processor: MHz, and the cores that a task has reserved
// or that a node offers.
type CPU struct {
	Shares        int64    `json:"CpuShares"`
	ReservedCores []uint16 `json:",omitempty"`
	// ReservedByNode are those that a node keeps for itself.
	ReservedByNode  []uint16 `json:"ReservedCpuCores,omitempty"`
	ReservableCores []uint16 `json:"ReservableCpuCores,omitempty"`
}

// Memory is an amount of memory.
type Memory struct {
	MemoryMB    int64
	MemoryMaxMB int64 `json:",omitempty"`
}

// Scheduler is the scheduler's configuration. A history that was stored with only PauseEvalBroker has no algorithm.
type Scheduler struct {
	PauseEvalBroker               bool
	SchedulerAlgorithm            api.SchedulerAlgorithm `json:",omitempty"`
	MemoryOversubscriptionEnabled bool                   `json:",omitempty"`
	PreemptionConfig              api.PreemptionConfig   `json:",omitzero"`
}

// Volume is one state of a dynamic host volume.
type Volume struct {
	ID, Namespace, Name, NodeID string
	State                       api.HostVolumeState
	RequestedCapabilities       []api.HostVolumeCapability `json:",omitempty"`
}

// Service is a registration in Nomad's own service catalogue.
type Service struct {
	ID          string
	ServiceName string
	Namespace   string
	JobID       string
	AllocID     string
	Port        int      `json:",omitempty"`
	Tags        []string `json:",omitempty"`
}
