package history

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Alloc is one state of an allocation.
type Alloc struct {
	ID        string
	Namespace string
	Name      string
	JobID     string
	TaskGroup string
	NodeID    string
	NodeName  string
	EvalID    string
	// Version is not in Nomad's events, so the recorder asks for it. It is nil
	// when the allocation had changed again, or gone, by then.
	Version *JobVersion `json:",omitempty"`

	DesiredStatus      string
	DesiredDescription string     `json:",omitempty"`
	DesiredTransition  Transition `json:",omitzero"`
	ClientStatus       string
	TaskStates         map[string]TaskState `json:",omitempty"`
	AllocatedResources Resources            `json:",omitzero"`
	// Metrics is kept only with the state in which the allocation was placed.
	Metrics Scores `json:",omitzero"`

	DeploymentID          string `json:",omitempty"`
	DeploymentStatus      Health `json:",omitzero"`
	PreviousAllocation    string `json:",omitempty"`
	NextAllocation        string `json:",omitempty"`
	FollowupEvalID        string `json:",omitempty"`
	PreemptedByAllocation string `json:",omitempty"`

	CreateTime       int64
	ModifyIndex      uint64
	AllocModifyIndex uint64
}

// Scores has the best few of the nodes that the scheduler scored for a placement.
type Scores struct {
	ScoreMetaData []NodeScore `json:",omitempty"`
}

// NodeScore is a node's final score, and its parts by their names.
type NodeScore struct {
	NodeID    string
	Scores    map[string]float64
	NormScore float64
}

// Transition is what the servers have marked an allocation for.
type Transition struct {
	Migrate         bool `json:",omitempty"`
	Reschedule      bool `json:",omitempty"`
	ForceReschedule bool `json:",omitempty"`
	NoShutdownDelay bool `json:",omitempty"`
}

// Health is an allocation's health in a deployment or a migration.
type Health struct {
	Healthy *bool `json:",omitempty"` // nil until it is decided
	Canary  bool  `json:",omitempty"`
	// Timestamp is when the health was decided, by the clock of the client, or of a server if a user decided it.
	Timestamp time.Time `json:",omitzero"`
}

// TaskState is the client's report on a task. Its times are by the client's clock.
type TaskState struct {
	State      string
	Failed     bool        `json:",omitempty"`
	Restarts   int         `json:",omitempty"`
	StartedAt  time.Time   `json:",omitzero"`
	FinishedAt time.Time   `json:",omitzero"`
	Events     []TaskEvent `json:",omitempty"`
}

// StartFailure returns the last event in which the task could not be set up or started, or nil.
func (s TaskState) StartFailure() *TaskEvent {
	for _, event := range slices.Backward(s.Events) {
		if event.Type == api.TaskDriverFailure || event.Type == api.TaskSetupFailure {
			return &event
		}
	}
	return nil
}

// The states of a task.
const (
	TaskPending = "pending"
	TaskRunning = "running"
	TaskDead    = "dead"
)

// The types of task event that the api package has no name for.
const (
	TaskAllocUnhealthy = "Alloc Unhealthy"
	TaskMainDead       = "Main Tasks Dead"
	TaskHookFailed     = "Task hook failed"
	TaskHookMessage    = "Task hook message"
	TaskRestoreFailed  = "Failed Restoring Task"
)

// TaskEvent is one of a task's latest events.
type TaskEvent struct {
	Type           string
	Time           int64
	DisplayMessage string        `json:",omitempty"`
	StartDelay     time.Duration `json:",omitempty"`
	// ExitCode and Signal say how the task's process ended.
	ExitCode  int  `json:",omitempty"`
	Signal    int  `json:",omitempty"`
	FailsTask bool `json:",omitempty"`
}

// LostExecutor reports whether the client took a task for ended because its executor had gone, which only the message tells.
func (e TaskEvent) LostExecutor() bool {
	return e.Type == api.TaskTerminated && strings.Contains(e.DisplayMessage, "executor: error waiting on process")
}

// Resources is what an allocation was given.
type Resources struct {
	Tasks  map[string]TaskResources `json:",omitempty"`
	Shared struct {
		DiskMB int64
		Ports  []Port `json:",omitempty"`
	}
}

// TaskResources is what one task was given.
type TaskResources struct {
	CPU    CPU `json:"Cpu"`
	Memory Memory
}

// Port is a port of the host.
type Port struct {
	Label           string
	Value           int
	To              int `json:",omitempty"`
	HostIP          string
	IgnoreCollision bool `json:",omitempty"`
}

// Cores lists the cores that the tasks have reserved, in order.
func (r Resources) Cores() []uint16 {
	var cores []uint16
	for _, task := range r.Tasks {
		cores = append(cores, task.CPU.ReservedCores...)
	}
	slices.Sort(cores)
	return cores
}

// Job names the allocation's job.
func (a *Alloc) Job() JobKey { return JobKey{a.Namespace, a.JobID} }

// Status is the desired and the client status together, such as "stop/running".
func (a *Alloc) Status() string { return a.DesiredStatus + "/" + a.ClientStatus }

// Wanted reports whether the desired status is run.
func (a *Alloc) Wanted() bool { return a.DesiredStatus == api.AllocDesiredStatusRun }

// Ended reports whether the client status is terminal.
func (a *Alloc) Ended() bool {
	return a.ClientStatus == api.AllocClientStatusComplete || a.Failed() || a.Lost()
}

// Live reports whether the allocation is wanted, and running or about to.
func (a *Alloc) Live() bool { return a.Wanted() && (a.Running() || a.Pending()) }

// Pending reports whether the client has yet to start the allocation.
func (a *Alloc) Pending() bool { return a.ClientStatus == api.AllocClientStatusPending }

// Running reports whether the client status is running.
func (a *Alloc) Running() bool { return a.ClientStatus == api.AllocClientStatusRunning }

// Unknown reports whether the allocation is on a disconnected client.
func (a *Alloc) Unknown() bool { return a.ClientStatus == api.AllocClientStatusUnknown }

// Failed reports whether the client status is failed.
func (a *Alloc) Failed() bool { return a.ClientStatus == api.AllocClientStatusFailed }

// Lost reports whether the servers have given the allocation up.
func (a *Alloc) Lost() bool { return a.ClientStatus == api.AllocClientStatusLost }

// Succeeded reports whether the allocation ran to its end by itself.
func (a *Alloc) Succeeded() bool {
	return a.Wanted() && a.ClientStatus == api.AllocClientStatusComplete
}

// Healthy reports whether the allocation has been found healthy.
func (a *Alloc) Healthy() bool { return Value(a.DeploymentStatus.Healthy) }

// Unhealthy reports whether the allocation has been found unhealthy.
func (a *Alloc) Unhealthy() bool { return a.DeploymentStatus.Healthy != nil && !a.Healthy() }

// HasStartedATask reports whether any of its tasks has ever been started.
func (a *Alloc) HasStartedATask() bool {
	for _, task := range a.TaskStates {
		if !task.StartedAt.IsZero() {
			return true
		}
	}
	return false
}

// LostNetworkStatus reports whether a client has failed the allocation because it had not saved what CNI told it, which only the message tells.
func (a *Alloc) LostNetworkStatus() bool {
	for _, task := range a.TaskStates {
		if slices.ContainsFunc(task.Events, func(e TaskEvent) bool {
			return strings.Contains(e.DisplayMessage, "network already configured but not found in state")
		}) {
			return true
		}
	}
	return false
}
