package history

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// Log is a history in memory, indexed for queries. The values in it never change.
type Log struct {
	Header

	Jobs         Table[JobKey, Job]
	Allocs       Table[string, Alloc]
	Evals        Table[string, Eval]
	Deployments  Table[string, Deployment]
	Nodes        Table[string, Node]
	Services     Table[string, Service]
	Volumes      Table[string, Volume]
	CSIVolumes   Table[CSIKey, CSIVolume]
	StorageCalls Table[int, StorageCall]
	Variables    Table[VariableKey, Variable]
	Summaries    Table[JobKey, Summary]
	Inspections  Table[TaskKey, Inspection]
	// Remains is by allocation.
	Remains Table[string, Remains]
	// Settings is by host.
	Settings Table[string, Settings]

	Scheduler Series[Scheduler]

	Processes []*Life
	Faults    []*FaultSpan
	Agents    []State[AgentEvent]
	Marks     []State[Mark]
	Commands  []State[Command]
	// Checks is nil until the scenario has ended, and in a history that was stored without them.
	Checks *Checks

	// End is the time of the latest record.
	End Time
	// Records counts them.
	Records int
	// LastActivity and Activities are the same for the records that show the cluster doing something.
	LastActivity Time
	Activities   int
	// ReplacedAt is when the servers' state was last replaced, or zero.
	ReplacedAt Time
	// Gap describes the first gap, if there is one.
	Gap error

	// records are kept for Epochs, and previous is set in each epoch but the first.
	records  []Record
	previous *Log

	specs     map[specKey]*api.Job
	byJob     map[JobKey]*Work
	byNode    map[string][]*Series[Alloc]
	processes map[string][]*Life
	services  map[string][]*Series[Service]
	alive     map[pid]*Life
	starts    map[string]*Series[AgentEvent]
	faults    map[int]*FaultSpan
	touched   Series[JobKey]
	wipes     []*FaultSpan // those of Faults that lost data, which every look at a node asks for
}

// Work is the allocations, evaluations and deployments of one job, oldest first.
type Work struct {
	Allocs      []*Series[Alloc]
	Evals       []*Series[Eval]
	Deployments []*Series[Deployment]
}

// Life is a process with its end. It was alive from Since to LastSeen, and
// gone by GoneBy; both are Forever for one that was not seen to end.
type Life struct {
	Process
	LastSeen, GoneBy Time
}

// AliveAt reports whether the process was certainly alive at t.
func (l *Life) AliveAt(t Time) bool { return l.Since <= t && t <= l.LastSeen }

type specKey struct {
	JobKey
	JobVersion
}

type pid struct {
	host string
	pid  int
}

// NewLog returns a log with no records.
func NewLog(header Header) *Log {
	return &Log{
		Header:    header,
		specs:     map[specKey]*api.Job{},
		byJob:     map[JobKey]*Work{},
		byNode:    map[string][]*Series[Alloc]{},
		processes: map[string][]*Life{},
		services:  map[string][]*Series[Service]{},
		starts:    map[string]*Series[AgentEvent]{},
		alive:     map[pid]*Life{},
		faults:    map[int]*FaultSpan{},
	}
}

// Add appends a record.
func (l *Log) Add(r Record) {
	l.End, l.Records = max(l.End, r.At), l.Records+1
	if r.isActivity() {
		l.LastActivity, l.Activities = max(l.LastActivity, r.At), l.Activities+1
	}
	l.records = append(l.records, r)
	if key := r.job(); key.ID != "" {
		l.touched.add(r.At, &key)
	}
	switch {
	case r.Job != nil:
		l.addJob(r.At, *r.Job)
	case r.Alloc != nil:
		if series, isNew := l.Allocs.add(r.Alloc.ID, r.At, r.Alloc); isNew {
			work := l.work(r.Alloc.Job())
			work.Allocs = append(work.Allocs, series)
			l.byNode[r.Alloc.NodeID] = append(l.byNode[r.Alloc.NodeID], series)
		}
	case r.Eval != nil:
		if series, isNew := l.Evals.add(r.Eval.ID, r.At, r.Eval); isNew {
			work := l.work(r.Eval.Job())
			work.Evals = append(work.Evals, series)
		}
	case r.Deployment != nil:
		if series, isNew := l.Deployments.add(r.Deployment.ID, r.At, r.Deployment); isNew {
			work := l.work(r.Deployment.Job())
			work.Deployments = append(work.Deployments, series)
		}
	case r.Node != nil:
		l.Nodes.add(r.Node.ID, r.At, r.Node)
	case r.Service != nil:
		if series, isNew := l.Services.add(r.Service.ID, r.At, r.Service); isNew {
			l.services[r.Service.AllocID] = append(l.services[r.Service.AllocID], series)
		}
	case r.Volume != nil:
		l.Volumes.add(r.Volume.ID, r.At, r.Volume)
	case r.CSIVolume != nil:
		l.CSIVolumes.add(r.CSIVolume.CSIKey, r.At, r.CSIVolume)
	case r.Storage != nil:
		l.StorageCalls.add(r.Storage.ID, r.At, r.Storage)
	case r.Variable != nil:
		l.Variables.add(r.Variable.VariableKey, r.At, r.Variable)
	case r.Summary != nil:
		l.Summaries.add(r.Summary.JobKey, r.At, r.Summary)
	case r.Inspection != nil:
		l.Inspections.add(r.Inspection.TaskKey, r.At, r.Inspection)
	case r.Remains != nil:
		l.Remains.add(r.Remains.AllocID, r.At, r.Remains)
	case r.Settings != nil:
		l.Settings.add(r.Settings.Host, r.At, r.Settings)
	case r.Command != nil:
		l.Commands = append(l.Commands, State[Command]{r.At, r.Command})
	case r.Scheduler != nil:
		l.Scheduler.add(r.At, r.Scheduler)
	case r.Gone != nil:
		l.remove(r.At, *r.Gone)
	case r.Replaced != nil:
		l.replace(r.At)
	case r.Process != nil:
		life := &Life{*r.Process, Forever, Forever}
		l.Processes = append(l.Processes, life)
		l.processes[life.AllocID] = append(l.processes[life.AllocID], life)
		l.alive[pid{life.Host, life.PID}] = life
	case r.Exit != nil:
		if life := l.alive[pid{r.Exit.Host, r.Exit.PID}]; life != nil {
			life.LastSeen, life.GoneBy = r.Exit.LastSeen, r.At
		}
	case r.Agent != nil:
		l.Agents = append(l.Agents, State[AgentEvent]{r.At, r.Agent})
		if r.Agent.Kind == AgentStarted {
			l.starts[r.Agent.Host] = cmp.Or(l.starts[r.Agent.Host], &Series[AgentEvent]{})
			l.starts[r.Agent.Host].add(r.At, r.Agent)
		}
	case r.Fault != nil:
		l.addFault(r.At, *r.Fault)
	case r.Checks != nil:
		l.Checks = r.Checks
	case r.Mark != nil:
		l.Marks = append(l.Marks, State[Mark]{r.At, r.Mark})
		if r.Mark.Kind == Gap && l.Gap == nil {
			l.Gap = errors.New("the history has a gap: " + r.Mark.Text)
		}
	}
}

func (l *Log) addJob(at Time, job Job) {
	key := specKey{job.JobKey, job.JobVersion}
	if l.specs[key] == nil {
		if job.Spec == nil {
			return
		}
		l.specs[key] = job.Spec
	}
	job.Spec = l.specs[key]
	l.Jobs.add(job.JobKey, at, &job)
}

func (l *Log) addFault(at Time, fault Fault) {
	if !fault.Over {
		fault.Effects = cmp.Or(fault.Effects, storedEffects[fault.Kind])
		l.faults[fault.ID] = &FaultSpan{fault, at, Forever}
		l.Faults = append(l.Faults, l.faults[fault.ID])
		if fault.DataGone {
			l.wipes = append(l.wipes, l.faults[fault.ID])
		}
	} else if span := l.faults[fault.ID]; span != nil {
		span.To = at
	}
}

func (l *Log) remove(at Time, gone Gone) {
	switch gone.Kind {
	case KindJob:
		l.Jobs.add(JobKey{gone.Namespace, gone.ID}, at, nil)
	case KindAlloc:
		l.Allocs.add(gone.ID, at, nil)
	case KindEval:
		l.Evals.add(gone.ID, at, nil)
	case KindDeployment:
		l.Deployments.add(gone.ID, at, nil)
	case KindNode:
		l.Nodes.add(gone.ID, at, nil)
	case KindService:
		l.Services.add(gone.ID, at, nil)
	case KindVolume:
		l.Volumes.add(gone.ID, at, nil)
	case KindCSIVolume:
		l.CSIVolumes.add(CSIKey{gone.Namespace, gone.ID}, at, nil)
	}
}

func (l *Log) work(job JobKey) *Work {
	if l.byJob[job] == nil {
		l.byJob[job] = &Work{}
	}
	return l.byJob[job]
}

// JobsTouched returns the job of each record after from and up to to that is about one, or about its work.
func (l *Log) JobsTouched(from, to Time) (keys []JobKey) {
	for _, state := range l.touched.States[l.touched.after(from):l.touched.after(to)] {
		keys = append(keys, *state.Value)
	}
	return keys
}

// WorkOf returns what was done for a job, under any of its versions.
func (l *Log) WorkOf(job JobKey) Work { return Value(l.byJob[job]) }

// NodeNamed returns the latest node of a host, which has had several if its data was wiped, or nil.
// The node has no status if nothing was heard of it since the host's data or the servers' state was lost.
func (l *Log) NodeNamed(host string) *Node {
	for _, series := range slices.Backward(l.Nodes.All) {
		node, changed := series.Last(), series.Changed(Forever)
		if node.Name != host {
			continue
		}
		if changed < l.LastWipe(host, Forever) || series.At(Forever) == nil && changed <= l.ReplacedAt {
			node = new(*node)
			node.Status = ""
		}
		return node
	}
	return nil
}

// AllocsOn returns the allocations ever placed on a node.
func (l *Log) AllocsOn(nodeID string) []*Series[Alloc] { return l.byNode[nodeID] }

// ProcessesOf returns the processes ever seen for an allocation.
func (l *Log) ProcessesOf(allocID string) []*Life { return l.processes[allocID] }

// ServicesOf returns the services ever registered for an allocation.
func (l *Log) ServicesOf(allocID string) []*Series[Service] { return l.services[allocID] }

// Spec returns a version of a job, or nil if it was not recorded.
func (l *Log) Spec(job JobKey, version JobVersion) *api.Job { return l.specs[specKey{job, version}] }

// SpecOf returns the job version that an allocation runs, or nil if that is not known.
func (l *Log) SpecOf(a *Alloc) *api.Job {
	if a.Version == nil {
		return nil
	}
	return l.Spec(a.Job(), *a.Version)
}

// FirstEvalOf returns the evaluation that led to an allocation, or nil. Where there was no room at first, that is not the
// one that placed it, but the one that left it blocked.
func (l *Log) FirstEvalOf(a *Alloc) *Series[Eval] {
	eval := l.Evals.Get(a.EvalID)
	for eval != nil && eval.First().TriggeredBy == "queued-allocs" {
		eval = l.Evals.Get(eval.First().PreviousEval)
	}
	return eval
}

// GroupOf returns an allocation's group in its own job version, or nil if that is not known.
func (l *Log) GroupOf(a *Alloc) *api.TaskGroup {
	if spec := l.SpecOf(a); spec != nil {
		return spec.LookupTaskGroup(a.TaskGroup)
	}
	return nil
}

// MarksOf returns the marks of one kind.
func (l *Log) MarksOf(kind MarkKind) []State[Mark] {
	return slices.DeleteFunc(slices.Clone(l.Marks), func(m State[Mark]) bool { return m.Value.Kind != kind })
}

// LastStart returns when a host's agent last started, up to t, or zero.
func (l *Log) LastStart(host string, t Time) Time {
	if before := l.starts[host].Between(t, t); len(before) > 0 {
		return before[0].At
	}
	return 0
}

// VersionOn returns the release that a host's agent ran at t.
func (l *Log) VersionOn(host string, t Time) string {
	return cmp.Or(Value(l.starts[host].At(t)).Detail, l.Nomad)
}

// OlderRelease returns the first release other than the one under test that an agent ran, as before an upgrade, or "".
func (l *Log) OlderRelease() string {
	for _, event := range l.Agents {
		if e := event.Value; e.Kind == AgentStarted && e.Detail != l.Nomad {
			return e.Detail
		}
	}
	return ""
}

// IsServer reports whether a host runs a server.
func (h *Header) IsServer(host string) bool {
	return slices.Contains(h.Hosts, Host{Name: host, Server: true})
}

// IsShared reports whether a client runs allocations that the history leaves out.
func (h *Header) IsShared(host string) bool {
	return slices.Contains(h.Hosts, Host{Name: host, Shared: true})
}

// ClockOffset is what to add to a client's Unix nanoseconds to get a time on the history's clock. It uses the client's
// quickest report, so the result is late by that report's delay and never early, however wrong its clock is.
func (l *Log) ClockOffset(nodeID string) Time {
	offset := Forever
	for _, s := range l.AllocsOn(nodeID) {
		for _, state := range s.States {
			for _, task := range Value(state.Value).TaskStates {
				if n := len(task.Events); n > 0 {
					offset = min(offset, state.At-Time(task.Events[n-1].Time))
				}
			}
		}
	}
	return offset
}

// Narrowed returns the log with only the jobs that keep accepts, and without the steps that name any other.
func (l *Log) Narrowed(keep func(JobKey) bool) *Log {
	narrowed := NewLog(l.Header)
	for _, r := range l.records {
		namesOther := r.Mark != nil && r.Mark.Kind == Step && slices.ContainsFunc(l.Jobs.All, func(s *Series[Job]) bool {
			return !keep(s.First().JobKey) && strings.Contains(r.Mark.Text, s.First().ID)
		})
		if job := r.job(); (job.ID == "" || keep(job)) && !namesOther {
			narrowed.Add(r)
		}
	}
	return narrowed
}
