// Package history is the record of one scenario: what Nomad said, what the
// hosts showed and what the harness did, on one clock.
package history

import (
	"time"
)

// Format is the version of the file format. docs/results.md describes it.
const Format = 1

// Time is the time since the recording began, on the harness's monotonic
// clock. It says when the harness learned of something, so it is never earlier
// than the thing itself, whatever the hosts' clocks say.
type Time = time.Duration

// Header is the first line of a history.
type Header struct {
	Format   int
	Scenario string
	Rule     string `json:",omitempty"`
	Nomad    string // the version under test
	// SHA256 is that of the binary under test, where it is known.
	SHA256  string `json:",omitempty"`
	Started time.Time
	Hosts   []Host
	// Witnessed says that task processes were watched on the hosts.
	Witnessed bool
	// Heartbeat is the longest that the servers take to miss a silent client.
	Heartbeat time.Duration
	// StartLag is how long a trial task took, on a cluster that is not of our making.
	StartLag time.Duration `json:",omitempty"`
}

// Patient is a Heartbeat from which on no scenario sees the servers miss a client.
const Patient = 5 * time.Minute

// Host is a machine of the cluster. A client's node has its host's name.
type Host struct {
	Name   string
	Server bool `json:",omitempty"`
	// Shared says that a client also runs allocations that the history leaves out.
	Shared bool `json:",omitempty"`
}

// Record is one line of a history. Exactly one of its pointers is set.
type Record struct {
	// At is the same for all the changes of one Raft entry, so that no moment
	// shows half of a plan.
	At    Time
	Index uint64 `json:",omitempty"`

	Job        *Job        `json:",omitempty"`
	Alloc      *Alloc      `json:",omitempty"`
	Eval       *Eval       `json:",omitempty"`
	Deployment *Deployment `json:",omitempty"`
	Node       *Node       `json:",omitempty"`
	Service    *Service    `json:",omitempty"`
	Scheduler  *Scheduler  `json:",omitempty"`
	Gone       *Gone       `json:",omitempty"`

	Process *Process    `json:",omitempty"`
	Exit    *Exit       `json:",omitempty"`
	Agent   *AgentEvent `json:",omitempty"`

	Fault *Fault `json:",omitempty"`
	Mark  *Mark  `json:",omitempty"`

	Checks *Checks `json:",omitempty"`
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
)

// Gone says that the servers no longer have an object. Nomad announces few
// deletions, so this can come long after the fact.
type Gone struct {
	Kind      Kind
	ID        string
	Namespace string `json:",omitempty"` // of a job
}

// Process is the main process of a task, seen alive on a host.
type Process struct {
	Host    string
	PID     int
	AllocID string
	Task    string
	Command string
	// Since is when it was first seen.
	Since Time
	// Env holds only variables that a jobspec declares: the rest may be secret.
	Env map[string]string `json:",omitempty"`
	// Isolated says that it has a root of its own, with these Mounts.
	Isolated bool    `json:",omitempty"`
	Mounts   []Mount `json:",omitempty"`
}

// Mount is a mount point as a task sees it.
type Mount struct {
	Path     string
	ReadOnly bool `json:",omitempty"`
}

// Exit says that a process has ended, some time after LastSeen.
type Exit struct {
	Host     string
	PID      int
	LastSeen Time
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
	Host string
	Kind AgentEventKind
	// Detail is the version, the program's SHA-256, the exit status or the log line.
	Detail string
	// Function is the one that panicked, if the log has a stack.
	Function string `json:",omitempty"`
}

// FaultKind is a way to disturb a host.
type FaultKind string

// The faults that the harness injects.
const (
	Partition  FaultKind = "partition"
	PacketLoss FaultKind = "packet loss"
	Stop       FaultKind = "stop"
	Kill       FaultKind = "kill"
	Pause      FaultKind = "pause"
	Reboot     FaultKind = "reboot"
)

// Fault is recorded before a fault is injected, and again, with Over set, once
// it is gone.
type Fault struct {
	ID    int
	Kind  FaultKind
	Host  string
	Peers []string `json:",omitempty"`
	Over  bool     `json:",omitempty"`
}

// MarkKind is the meaning of a Mark.
type MarkKind string

// The marks that the harness leaves.
const (
	// Step is something that the scenario did.
	Step MarkKind = "step"
	// Settled is a moment at which the cluster had had all the time it needs.
	Settled MarkKind = "settled"
	// Restless is a moment at which the harness gave up waiting for that.
	Restless MarkKind = "restless"
	// Gap says that changes were missed, so that no verdict can rest on this history.
	Gap MarkKind = "gap"
	// Abandoned says why the scenario's steps did not get to their end.
	Abandoned MarkKind = "abandoned"
	// Finished closes a history. One without it was cut short.
	Finished MarkKind = "finished"
)

// Mark is a note of the harness's own.
type Mark struct {
	Kind MarkKind
	Text string `json:",omitempty"`
	// Records, in the Finished mark, is how many records came before it.
	Records int `json:",omitempty"`
}
