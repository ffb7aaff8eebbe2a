package invariant

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// story writes a synthetic history. Each step comes long enough after the last
// for a scheduler to have seen it, unless after or also says otherwise. Steps
// concern the job "web" until about names another.
type story struct {
	*history.Log
	emit           func(history.Record)
	now, gap, pace time.Duration
	skew           time.Duration // of the clients' clocks
	neverSettles   bool

	jobID  string
	drafts map[string]*draft
	pids   map[string]int // of each allocation's latest process
	serial int
}

// draft is how a job stands. Each version applies all the edits so far to a plain service.
type draft struct {
	history.JobVersion
	edits []specEdit
}

func emptyStory() *story {
	log := history.NewLog(history.Header{
		Format: history.Format, Nomad: "1.11.3", Witnessed: true, Inspected: true, HasCommands: true, Heartbeat: 2 * time.Second,
		Hosts: []history.Host{{Name: "s1", Server: true}},
	})
	return &story{Log: log, emit: log.Add, pace: 10 * time.Second, jobID: "web", drafts: map[string]*draft{}, pids: map[string]int{}}
}

// newStory begins with the server s1 and the ready clients c1, c2 and c3.
func newStory() *story {
	s := emptyStory()
	for _, name := range []string{"c1", "c2", "c3"} {
		s.after(time.Second).node(name)
	}
	return s
}

func (s *story) after(d time.Duration) *story { s.gap = d; return s }

// also puts the next step in the same Raft entry as the last.
func (s *story) also() *story { return s.after(0) }

func (s *story) about(job string) *story { s.jobID = job; return s }

// next is the time of the coming record.
func (s *story) next() history.Time { return s.now + s.gap }

func (s *story) add(r history.Record) {
	s.now, s.gap = s.next(), s.pace
	r.At = s.now
	s.emit(r)
}

func (s *story) mark(kind history.MarkKind) { s.add(history.Record{Mark: &history.Mark{Kind: kind}}) }
func (s *story) settle()                    { s.mark(history.Settled) }

func (s *story) gone(kind history.Kind, id string) {
	s.add(history.Record{Gone: &history.Gone{Kind: kind, ID: id, Namespace: "default"}})
}

func (s *story) threeServers() {
	s.Hosts = append(s.Hosts, history.Host{Name: "s2", Server: true}, history.Host{Name: "s3", Server: true})
}

func (s *story) agent(host string, kind history.AgentEventKind, detail string) {
	s.add(history.Record{Agent: &history.AgentEvent{Host: host, Kind: kind, Detail: detail}})
}

func (s *story) pauseBroker(paused bool) {
	s.add(history.Record{Scheduler: &history.Scheduler{PauseEvalBroker: paused}})
}

// fault begins a fault, and returns the step that ends it.
func (s *story) fault(kind string, host string, peers ...string) (heal func()) {
	s.serial++
	id := s.serial
	s.add(history.Record{Fault: &history.Fault{ID: id, Kind: kind, Host: host, Peers: peers}})
	return func() { s.add(history.Record{Fault: &history.Fault{ID: id, Over: true}}) }
}

func (s *story) cutOff(node string) (heal func()) { return s.fault("partition", node, "s1") }

// revised returns an edited copy of an object's last state, or of fresh if it has none.
func revised[T any](series *history.Series[T], fresh T, edits []func(*T)) *T {
	if last := series.Last(); last != nil {
		fresh = *last
	}
	for _, edit := range edits {
		edit(&fresh)
	}
	return &fresh
}

// node adds or changes a node, whose ID is its name.
func (s *story) node(name string, edits ...nodeEdit) {
	s.add(history.Record{Node: revised(s.Nodes.Get(name), plainNode(name), edits)})
}

func (s *story) key() history.JobKey { return history.JobKey{Namespace: "default", ID: s.jobID} }

// register adds the job's next version.
func (s *story) register(edits ...specEdit) {
	d := s.drafts[s.jobID]
	if d == nil {
		s.serial++
		d = &draft{JobVersion: history.JobVersion{CreateIndex: uint64(s.serial)}}
		s.drafts[s.jobID] = d
	} else {
		d.Version++
	}
	d.edits = append(d.edits, edits...)
	spec := plainJob(s.jobID, d.JobVersion)
	for _, edit := range d.edits {
		edit(spec, spec.TaskGroups[0])
	}
	s.add(history.Record{Job: &history.Job{JobKey: s.key(), JobVersion: d.JobVersion, Stop: history.Value(spec.Stop), Spec: spec}})
}

func (s *story) purge() {
	delete(s.drafts, s.jobID)
	s.gone(history.KindJob, s.jobID)
}

// current moves an allocation to the job's latest version.
func (s *story) current(a *history.Alloc) { a.Version = new(s.drafts[a.JobID].JobVersion) }

// eval adds or changes an evaluation.
func (s *story) eval(id, status string, edits ...evalEdit) {
	fresh := history.Eval{ID: id, Namespace: "default", JobID: s.jobID, TriggeredBy: "job-register", CreateTime: epoch.Add(s.next()).UnixNano()}
	e := revised(s.Evals.Get(id), fresh, edits)
	e.Status = status
	s.add(history.Record{Eval: e})
}

// deployment adds a deployment of the job's latest version, or changes one.
func (s *story) deployment(id, status string, rollout history.Rollout) {
	v := s.drafts[s.jobID].JobVersion
	d := revised(s.Deployments.Get(id), history.Deployment{ID: id, Namespace: "default", JobID: s.jobID, JobVersion: v.Version, JobCreateIndex: v.CreateIndex}, nil)
	d.Status, d.TaskGroups = status, map[string]*history.Rollout{"app": &rollout}
	s.add(history.Record{Deployment: d})
}

// place adds a pending allocation of the job's latest version.
func (s *story) place(id, node string, edits ...allocEdit) {
	fresh := history.Alloc{
		ID: id, Namespace: "default", Name: s.jobID + ".app[0]", JobID: s.jobID, TaskGroup: "app", NodeID: node, NodeName: node,
		DesiredStatus: "run", ClientStatus: "pending", CreateTime: epoch.Add(s.next()).UnixNano(),
	}
	s.add(history.Record{Alloc: revised(nil, fresh, slices.Concat([]allocEdit{s.current, reserving(100, 100)}, edits))})
}

// set changes what the servers say of an allocation, with the task events that go with its new status.
func (s *story) set(id string, edits ...allocEdit) {
	a := revised(s.Allocs.Get(id), history.Alloc{}, edits)
	state, clock := a.TaskStates["main"], epoch.Add(s.next()+s.skew)
	switch {
	case a.Running() && state.State == "":
		state.State, state.StartedAt = history.TaskRunning, clock
		state.Events = []history.TaskEvent{{Type: api.TaskStarted, Time: clock.UnixNano()}}
		task("main", state)(a)
	case a.Ended() && !a.Lost() && state.State == history.TaskRunning:
		state.State, state.FinishedAt, state.Failed = history.TaskDead, clock, a.Failed()
		state.Events = append(slices.Clip(state.Events), history.TaskEvent{Type: api.TaskTerminated, Time: clock.UnixNano()})
		task("main", state)(a)
	}
	s.add(history.Record{Alloc: a})
}

// spawn has the host show a process of an allocation.
func (s *story) spawn(id string, edits ...processEdit) {
	s.serial++
	s.pids[id] = s.serial
	fresh := history.Process{Host: s.Allocs.Get(id).First().NodeName, PID: s.serial, AllocID: id, Task: "main", Command: "serve", Since: s.next()}
	if s.Witnessed {
		s.add(history.Record{Process: revised(nil, fresh, edits)})
	}
}

func (s *story) exit(id string) {
	if s.Witnessed {
		s.add(history.Record{Exit: &history.Exit{Host: s.Allocs.Get(id).First().NodeName, PID: s.pids[id], LastSeen: s.next() - time.Millisecond}})
	}
}

// start has an allocation's task start, by both witnesses.
func (s *story) start(id string, edits ...processEdit) {
	s.spawn(id, edits...)
	s.after(time.Millisecond).set(id, running)
}

// end has an allocation's task end, by both witnesses.
func (s *story) end(id string, status allocEdit) {
	s.exit(id)
	s.after(time.Millisecond).set(id, status)
}

// run places an allocation, which starts and is found healthy.
func (s *story) run(id, node string, edits ...allocEdit) {
	s.place(id, node, edits...)
	s.after(time.Second).start(id)
	s.after(time.Second).set(id, healthy)
}

// runMany runs a0 on c1, a1 on c2, and so on.
func (s *story) runMany(n int, edits ...allocEdit) {
	for i := range n {
		s.run(fmt.Sprint("a", i), fmt.Sprint("c", i%3+1), append(edits, instance(i))...)
	}
}

// replace places an allocation in the stead of another, which the same plan stops unless it is unknown.
func (s *story) replace(old, id, node string, edits ...allocEdit) {
	s.place(id, node, append(edits, func(a *history.Alloc) { a.PreviousAllocation, a.Name = old, s.Allocs.Get(old).First().Name })...)
	s.also().set(old, func(a *history.Alloc) {
		if a.NextAllocation = id; !a.Unknown() {
			stopped(a)
		}
	})
}

func (s *story) service(name, alloc string) {
	s.add(history.Record{Service: &history.Service{ID: alloc + "/" + name, ServiceName: name, Namespace: "default", JobID: s.jobID, AllocID: alloc}})
}

// disconnect cuts an allocation's node off until the allocation is unknown.
func (s *story) disconnect(id string) (heal func()) {
	node := s.Allocs.Get(id).First().NodeID
	heal = s.cutOff(node)
	s.node(node, disconnected)
	s.also().set(id, unknown)
	return heal
}

// lose cuts an allocation's node off until the allocation is lost.
func (s *story) lose(id string) (heal func()) {
	node := s.Allocs.Get(id).First().NodeID
	heal = s.cutOff(node)
	s.node(node, down)
	s.also().set(id, stopped, lost)
	return heal
}

// stopByUser is "alloc stop".
func (s *story) stopByUser(id string, edits ...allocEdit) {
	s.set(id, append(edits, migrating)...)
	s.also().eval("stop-"+id, "complete", triggeredBy("alloc-stop"))
}

// withOne tells a story in which the allocation a runs on c1.
func withOne(steps func(*story), edits ...specEdit) func(*story) {
	return func(s *story) { s.register(edits...); s.run("a", "c1"); steps(s) }
}

func nothing(*story) {}

func with[V any](m map[string]V, key string, value V) map[string]V {
	merged := map[string]V{}
	maps.Copy(merged, m)
	merged[key] = value
	return merged
}
