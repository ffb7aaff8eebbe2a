package history

import "github.com/hashicorp/nomad/api"

// CommandKind is what a user has asked Nomad to do.
type CommandKind string

// The commands that a history tells apart.
const (
	RegisterJob CommandKind = "job run"
	PlanJob     CommandKind = "job plan"
	ScaleJob    CommandKind = "job scale"
	RevertJob   CommandKind = "job revert"
	StopJob     CommandKind = "job stop"
	DispatchJob CommandKind = "job dispatch"
	ForceLaunch CommandKind = "job periodic force"
	// MarkVersion tags a job version, or says whether it is stable.
	MarkVersion CommandKind = "job tag"

	StopAlloc    CommandKind = "alloc stop"
	RestartAlloc CommandKind = "alloc restart"
	SignalAlloc  CommandKind = "alloc signal"

	PromoteDeployment CommandKind = "deployment promote"
	FailDeployment    CommandKind = "deployment fail"
	PauseDeployment   CommandKind = "deployment pause"
	SetHealth         CommandKind = "deployment allocation-health"

	DrainNode      CommandKind = "node drain"
	SetEligibility CommandKind = "node eligibility"
	ApplyMeta      CommandKind = "node meta apply"
	PurgeNode      CommandKind = "node purge"

	PutVariable  CommandKind = "var put"
	CreateVolume CommandKind = "volume create"
	DeleteVolume CommandKind = "volume delete"
	// DetachVolume takes a CSI volume from a node, or deregisters it.
	DetachVolume CommandKind = "volume detach"

	ConfigureScheduler CommandKind = "scheduler set-config"
	CollectGarbage     CommandKind = "system gc"
	CollectOnClient    CommandKind = "client gc"
	SaveSnapshot       CommandKind = "snapshot save"

	// ShellCommand is any script that a step runs on the host that ID names.
	ShellCommand CommandKind = "shell"
	// AlterHost is a shell command that may change the mounts, the network or the files of the host that ID names.
	AlterHost CommandKind = "alter"
	// KillProcess is a shell command that may signal a process on the host that ID names.
	KillProcess CommandKind = "kill"
	// UnknownCommand is one that may have changed anything, such as a shell command on a host that calls nomad.
	UnknownCommand CommandKind = "unknown"
)

// Command is a request that a step has made of Nomad's API. It is recorded when the answer comes.
// A field that does not apply to its kind is empty.
type Command struct {
	Kind CommandKind `json:"Kind"`
	Sent Time        `json:"Sent"`
	// Acknowledged is set if Nomad answered that it had done it. If not, it may or may not have.
	Acknowledged bool `json:"Acknowledged,omitempty"`

	Job  JobKey   `json:"Job,omitzero"`
	Spec *api.Job `json:"Spec,omitempty"`
	// KeepsCounts and KeepsResources are set if a registration leaves those as they are.
	KeepsCounts    bool `json:"KeepsCounts,omitempty"`
	KeepsResources bool `json:"KeepsResources,omitempty"`
	// IfIndex is set for a check-and-set. It is the modify index that the job or variable must have, or 0 if it must not exist.
	IfIndex *uint64 `json:"IfIndex,omitempty"`
	// Groups are those to scale or to promote. To promote none is to promote all.
	Groups  []string `json:"Groups,omitempty"`
	Count   int      `json:"Count,omitempty"`
	Version uint64   `json:"Version,omitempty"`
	Purge   bool     `json:"Purge,omitempty"`
	// Priority is that which a dispatch asks for, if any.
	Priority int `json:"Priority,omitempty"`

	// ID is that of the allocation, deployment, node or volume, or of the job that a dispatch has launched.
	ID string `json:"ID,omitempty"`
	// Task is empty for all running tasks.
	Task     string `json:"Task,omitempty"`
	AllTasks bool   `json:"AllTasks,omitempty"`
	// On is set to pause, to drain, and to make eligible. MarksEligible goes with the end of a drain.
	On            bool `json:"On,omitempty"`
	MarksEligible bool `json:"MarksEligible,omitempty"`
	// Meta is that of a dispatch or a node. A nil value removes its key.
	Meta map[string]*string `json:"Meta,omitempty"`

	Variable VariableKey `json:"Variable,omitzero"`
	// Digest is that of a payload, or of a variable's items. To put a variable with none is to delete it.
	Digest string `json:"Digest,omitempty"`
	// Token is the digest of a dispatch's idempotency token.
	Token     string     `json:"Token,omitempty"`
	Scheduler *Scheduler `json:"Scheduler,omitempty"`

	// These are from the answer.
	EvalID         string `json:"EvalID,omitempty"`
	JobModifyIndex uint64 `json:"JobModifyIndex,omitempty"`
	// ModifyIndex is a variable's.
	ModifyIndex uint64 `json:"ModifyIndex,omitempty"`
	// Unchanged has the groups in which a plan's diff shows no change.
	Unchanged []string `json:"Unchanged,omitempty"`
	// Plan has what a plan foretells for each group. It is nil if some group could not be placed.
	Plan map[string]PlannedUpdates `json:"Plan,omitempty"`
	// Unplaceable has the reasons in that case.
	Unplaceable map[string]*Metrics `json:"Unplaceable,omitempty"`
	// Diff names each field that a plan shows as changed, with what it says will come of that.
	Diff []string `json:"Diff,omitempty"`
}

// PlannedUpdates counts what a plan would do to a group's allocations.
type PlannedUpdates struct {
	Place, Canary, Migrate, Stop, InPlaceUpdate, DestructiveUpdate int `json:",omitempty"`
}
