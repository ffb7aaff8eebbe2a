// Package history is the record of one scenario: what Nomad said, what the
// hosts showed and what the harness did, on one clock.
package history

import "time"

// Format is the version of the file format. docs/results.md describes it.
const Format = 1

// Time is the time since the recording began, on the harness's monotonic
// clock. It says when the harness learned of something, so it is never earlier
// than the thing itself, whatever the hosts' clocks say.
type Time = time.Duration

// Header is the first line of a history.
type Header struct {
	Format   int    `json:"Format"`
	Scenario string `json:"Scenario"`
	Rule     string `json:"Rule,omitempty"`
	Nomad    string `json:"Nomad"` // the version under test
	// SHA256 is that of the binary under test, where it is known.
	SHA256  string    `json:"SHA256,omitempty"`
	Started time.Time `json:"Started"`
	Hosts   []Host    `json:"Hosts"`
	// Witnessed is set if task processes were watched on the hosts.
	Witnessed bool `json:"Witnessed"`
	// Inspected is set if summaries, variables and tasks were read before each settled moment.
	Inspected bool `json:"Inspected,omitempty"`
	// HasCommands is set if the history has every command that the cluster was given.
	HasCommands bool `json:"HasCommands,omitempty"`
	// NoCluster is set if the history has only checks that were made of other runs, so that no invariant applies.
	NoCluster bool `json:"NoCluster,omitempty"`
	// Heartbeat is the longest that the servers take to miss a silent client.
	Heartbeat time.Duration `json:"Heartbeat"`
	// StartLag is how long a probe task took to start, on a cluster that we did not create.
	StartLag time.Duration `json:"StartLag,omitempty"`
}

// LongHeartbeat is a Heartbeat so long that no scenario sees the servers miss a client.
const LongHeartbeat = 5 * time.Minute

// Host is a machine of the cluster. A client's node has its host's name.
type Host struct {
	Name   string `json:"Name"`
	Server bool   `json:"Server,omitempty"`
	// Shared is set if a client also runs allocations that the history leaves out.
	Shared bool `json:"Shared,omitempty"`
}

// Record is one line of a history. Exactly one of its pointers is set.
type Record struct {
	// At is the same for all the changes of one Raft entry, so that no moment
	// shows half of a plan.
	At    Time   `json:"At"`
	Index uint64 `json:"Index,omitempty"`

	Job        *Job        `json:"Job,omitempty"`
	Alloc      *Alloc      `json:"Alloc,omitempty"`
	Eval       *Eval       `json:"Eval,omitempty"`
	Deployment *Deployment `json:"Deployment,omitempty"`
	Node       *Node       `json:"Node,omitempty"`
	Service    *Service    `json:"Service,omitempty"`
	Volume     *Volume     `json:"Volume,omitempty"`
	CSIVolume  *CSIVolume  `json:"CSIVolume,omitempty"`
	Scheduler  *Scheduler  `json:"Scheduler,omitempty"`
	Variable   *Variable   `json:"Variable,omitempty"`
	Summary    *Summary    `json:"Summary,omitempty"`
	Gone       *Gone       `json:"Gone,omitempty"`

	Replaced *Replaced `json:"Replaced,omitempty"`

	Process    *Process     `json:"Process,omitempty"`
	Exit       *Exit        `json:"Exit,omitempty"`
	Inspection *Inspection  `json:"Inspection,omitempty"`
	Remains    *Remains     `json:"Remains,omitempty"`
	Storage    *StorageCall `json:"Storage,omitempty"`
	Agent      *AgentEvent  `json:"Agent,omitempty"`
	Settings   *Settings    `json:"Settings,omitempty"`

	Command *Command `json:"Command,omitempty"`
	Fault   *Fault   `json:"Fault,omitempty"`
	Mark    *Mark    `json:"Mark,omitempty"`

	Checks *Checks `json:"Checks,omitempty"`
}

// job names the job that a record is about, if any.
func (r Record) job() JobKey {
	switch {
	case r.Job != nil:
		return r.Job.JobKey
	case r.Summary != nil:
		return r.Summary.JobKey
	case r.Alloc != nil:
		return r.Alloc.Job()
	case r.Eval != nil:
		return r.Eval.Job()
	case r.Deployment != nil:
		return r.Deployment.Job()
	}
	return JobKey{}
}

// isActivity reports whether a record shows that the cluster is doing something, and not only that we have looked at it
// or spoken to it.
func (r Record) isActivity() bool {
	return r.Summary == nil && r.Inspection == nil && r.Remains == nil && r.Settings == nil && r.Command == nil && r.Scheduler == nil && r.CSIVolume == nil
}

// Kind names a kind of Nomad object.
type Kind string

// The kinds of object that a history follows.
const (
	KindJob        Kind = "job"
	KindAlloc      Kind = "allocation"
	KindEval       Kind = "evaluation"
	KindDeployment Kind = "deployment"
	KindNode       Kind = "node"
	KindService    Kind = "service"
	KindVolume     Kind = "volume"
	KindCSIVolume  Kind = "CSI volume"
)

// Gone says that the servers no longer have an object. Nomad announces few
// deletions, so this can come long after the fact.
type Gone struct {
	Kind      Kind   `json:"Kind"`
	ID        string `json:"ID"`
	Namespace string `json:"Namespace,omitempty"` // of a job or a CSI volume
}

// Process is the main process of a task, seen alive on a host.
type Process struct {
	Host    string `json:"Host"`
	PID     int    `json:"PID"`
	AllocID string `json:"AllocID"`
	Task    string `json:"Task"`
	Command string `json:"Command"`
	// Since is when it was first seen.
	Since Time `json:"Since"`
	// Env holds only variables that a jobspec declares: the rest may be secret.
	Env map[string]string `json:"Env,omitempty"`
	// RuntimeEnv has the variables in which Nomad tells a task of its job, its limits and its ports.
	RuntimeEnv map[string]string `json:"RuntimeEnv,omitempty"`
	// EnvNames has the names of the variables that Nomad or a login sets, whatever their values.
	EnvNames []string `json:"EnvNames,omitempty"`
	// Isolated is set if it has its own root file system, with these Mounts.
	Isolated bool    `json:"Isolated,omitempty"`
	Mounts   []Mount `json:"Mounts,omitempty"`
}

// Mount is a mount point as a task sees it.
type Mount struct {
	Path     string `json:"Path"`
	ReadOnly bool   `json:"ReadOnly,omitempty"`
	// Storage is the ID that the harness's CSI plugin has for the volume that is mounted there, if it is one of its own.
	Storage string `json:"Storage,omitempty"`
}

// Exit says that a process has ended, some time after LastSeen.
type Exit struct {
	Host     string `json:"Host"`
	PID      int    `json:"PID"`
	LastSeen Time   `json:"LastSeen"`
}

// AgentEventKind is what happened to an agent.
type AgentEventKind string

// What can happen to an agent.
const (
	AgentStarted    AgentEventKind = "started"
	AgentIdentified AgentEventKind = "identified"
	AgentExited     AgentEventKind = "exited"
	AgentPanicked   AgentEventKind = "panicked"
)

// AgentEvent is the start of an agent, the program that it turned out to run, its exit or a logged panic.
type AgentEvent struct {
	Host string         `json:"Host"`
	Kind AgentEventKind `json:"Kind"`
	// Detail is the version, the program's SHA-256, the exit status or the log line.
	Detail string `json:"Detail"`
	// Function is the one that panicked, if the log has a stack.
	Function string `json:"Function,omitempty"`
}

// MarkKind is the meaning of a Mark.
type MarkKind string

// The marks that the harness leaves.
const (
	// Step is something that the scenario did.
	Step MarkKind = "step"
	// Settled is a moment at which the cluster had had all the time it needs.
	Settled MarkKind = "settled"
	// NeverSettled is a moment at which the harness gave up waiting for that.
	NeverSettled MarkKind = "restless"
	// Gap says that changes were missed, so that no verdict can rest on this history.
	Gap MarkKind = "gap"
	// Abandoned says why the scenario's steps did not get to their end.
	Abandoned MarkKind = "abandoned"
	// Finished closes a history. One without it was cut short.
	Finished MarkKind = "finished"
)

// Mark is a note of the harness's own.
type Mark struct {
	Kind MarkKind `json:"Kind"`
	Text string   `json:"Text,omitempty"`
	// Records, in the Finished mark, is how many records came before it.
	Records int `json:"Records,omitempty"`
}
