package invariant

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// The words in which a story says how an object differs from the plain one, or from its last state.
type (
	specEdit    = func(*api.Job, *api.TaskGroup)
	nodeEdit    = func(*history.Node)
	allocEdit   = func(*history.Alloc)
	evalEdit    = func(*history.Eval)
	processEdit = func(*history.Process)
)

func plainJob(id string, v history.JobVersion) *api.Job {
	return &api.Job{
		ID: &id, Namespace: new("default"), Type: new("service"), Priority: new(50), Datacenters: []string{"dc1"},
		CreateIndex: &v.CreateIndex, Version: &v.Version,
		TaskGroups: []*api.TaskGroup{{
			Name: new("app"), Count: new(1),
			Update: &api.UpdateStrategy{
				MaxParallel: new(1), MinHealthyTime: new(10 * time.Second), HealthyDeadline: new(5 * time.Minute), ProgressDeadline: new(10 * time.Minute),
			},
			Migrate:          &api.MigrateStrategy{MaxParallel: new(1), MinHealthyTime: new(20 * time.Second), HealthyDeadline: new(5 * time.Minute)},
			ReschedulePolicy: &api.ReschedulePolicy{Unlimited: new(true), Delay: new(30 * time.Second), DelayFunction: new("constant"), MaxDelay: new(time.Hour)},
			Tasks: []*api.Task{{
				Name: "main", Driver: "raw_exec", KillTimeout: new(5 * time.Second), Resources: &api.Resources{CPU: new(100), MemoryMB: new(100)},
			}},
		}},
	}
}

func system(j *api.Job, _ *api.TaskGroup)      { j.Type = new("system") }
func batch(j *api.Job, _ *api.TaskGroup)       { j.Type = new("batch") }
func sysbatch(j *api.Job, _ *api.TaskGroup)    { j.Type = new("sysbatch") }
func jobStopped(j *api.Job, _ *api.TaskGroup)  { j.Stop = new(true) }
func renamed(_ *api.Job, g *api.TaskGroup)     { g.Name = new("other") }
func slowerKill(_ *api.Job, g *api.TaskGroup)  { g.Tasks[0].KillTimeout = new(6 * time.Second) }
func autoPromote(_ *api.Job, g *api.TaskGroup) { g.Update.AutoPromote = new(true) }

func distinctHosts(j *api.Job, _ *api.TaskGroup) {
	j.Constraints = append(j.Constraints, &api.Constraint{Operand: api.ConstraintDistinctHosts})
}

func counting(n int) specEdit                { return func(_ *api.Job, g *api.TaskGroup) { g.Count = &n } }
func priority(n int) specEdit                { return func(j *api.Job, _ *api.TaskGroup) { j.Priority = &n } }
func oneCanary(_ *api.Job, g *api.TaskGroup) { g.Update.Canary = new(1) }

func updating(edit func(*api.UpdateStrategy)) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { edit(g.Update) }
}

func maxParallel(n int) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { g.Update.MaxParallel, g.Migrate.MaxParallel = &n, &n }
}

func datacenters(names ...string) specEdit {
	return func(j *api.Job, _ *api.TaskGroup) { j.Datacenters = names }
}

func pool(name string) specEdit { return func(j *api.Job, _ *api.TaskGroup) { j.NodePool = &name } }

func constrained(left, operator, right string) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { g.Constrain(api.NewConstraint(left, operator, right)) }
}

func only(node string) specEdit { return constrained("${node.unique.name}", "=", node) }

// revision is a change that needs a restart.
func revision(value string) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].Env = map[string]string{"REVISION": value} }
}

func needing(r api.Resources) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { g.Tasks[0].Resources = &r }
}

func volume(request api.VolumeRequest) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { g.Volumes = with(g.Volumes, "data", &request) }
}

func hook(name string) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) {
		g.AddTask(&api.Task{Name: name, Driver: "raw_exec", Lifecycle: &api.TaskLifecycle{Hook: name}})
	}
}

func shutdownDelay(d time.Duration) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { g.ShutdownDelay = &d }
}

// attempts allows n reschedules an hour.
func attempts(n int) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) {
		p := g.ReschedulePolicy
		p.Unlimited, p.Attempts, p.Interval = new(false), &n, new(time.Hour)
	}
}

func backOff(function string, delay time.Duration) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) {
		g.ReschedulePolicy.DelayFunction, g.ReschedulePolicy.Delay = &function, &delay
	}
}

func onDisconnect(block api.DisconnectStrategy) specEdit {
	return func(_ *api.Job, g *api.TaskGroup) { g.Disconnect = &block }
}

var (
	tolerant      = onDisconnect(api.DisconnectStrategy{LostAfter: new(time.Hour)})
	irreplaceable = onDisconnect(api.DisconnectStrategy{LostAfter: new(time.Hour), Replace: new(false)})
	// unfathomable is a constraint that cannot be evaluated.
	unfathomable = constrained("${node.class}", "rhymes_with", "x")
)

func plainNode(name string) history.Node {
	n := history.Node{
		ID: name, Name: name, Datacenter: "dc1", Status: "ready", SchedulingEligibility: "eligible",
		Drivers: map[string]history.Driver{"raw_exec": {Detected: true, Healthy: true}},
	}
	sized(1000)(&n)
	return n
}

func ready(n *history.Node)        { n.Status = "ready" }
func down(n *history.Node)         { n.Status = "down" }
func initializing(n *history.Node) { n.Status = "initializing" }
func disconnected(n *history.Node) { n.Status = "disconnected" }
func eligible(n *history.Node)     { n.SchedulingEligibility = "eligible" }
func ineligible(n *history.Node)   { n.SchedulingEligibility = "ineligible" }
func inDC2(n *history.Node)        { n.Datacenter = "dc2" }

// sized gives a node that many MHz, and MB of memory and of disk.
func sized(size int64) nodeEdit {
	return func(n *history.Node) {
		r := &n.NodeResources
		r.CPU.Shares, r.Memory.MemoryMB, r.Disk.DiskMB = size, size, size
	}
}

func hostVolume(name string, v history.HostVolume) nodeEdit {
	return func(n *history.Node) { n.HostVolumes = with(n.HostVolumes, name, v) }
}

func draining(deadline time.Duration) nodeEdit {
	return func(n *history.Node) {
		n.DrainStrategy, n.SchedulingEligibility = &history.Drain{Deadline: deadline}, "ineligible"
	}
}

func drainEnded(status api.DrainStatus) nodeEdit {
	return func(n *history.Node) { n.DrainStrategy, n.LastDrain = nil, &history.LastDrain{Status: status} }
}

var drainComplete = drainEnded(api.DrainStatusComplete)

func running(a *history.Alloc)       { a.ClientStatus = "running" }
func complete(a *history.Alloc)      { a.ClientStatus = "complete" }
func failed(a *history.Alloc)        { a.ClientStatus = "failed" }
func lost(a *history.Alloc)          { a.ClientStatus = "lost" }
func unknown(a *history.Alloc)       { a.ClientStatus = "unknown" }
func stopped(a *history.Alloc)       { a.DesiredStatus = "stop" }
func healthy(a *history.Alloc)       { a.DeploymentStatus.Healthy = new(true) }
func unhealthy(a *history.Alloc)     { a.DeploymentStatus.Healthy = new(false) }
func canary(a *history.Alloc)        { a.DeploymentStatus.Canary = true }
func promoted(a *history.Alloc)      { a.DeploymentStatus.Canary = false }
func migrating(a *history.Alloc)     { a.DesiredTransition.Migrate = true }
func reschedulable(a *history.Alloc) { a.DesiredTransition.Reschedule = true }
func versionless(a *history.Alloc)   { a.Version = nil }

func in(deployment string) allocEdit { return func(a *history.Alloc) { a.DeploymentID = deployment } }

func instance(i int) allocEdit {
	return func(a *history.Alloc) { a.Name = fmt.Sprintf("%s.app[%d]", a.JobID, i) }
}

func reserving(cpu, memory int64, cores ...uint16) allocEdit {
	return func(a *history.Alloc) {
		a.AllocatedResources.Tasks = map[string]history.TaskResources{
			"main": {CPU: history.CPU{Shares: cpu, ReservedCores: cores}, Memory: history.Memory{MemoryMB: memory}},
		}
	}
}

func core(n uint16) allocEdit { return reserving(100, 100, n) }

func holding(p history.Port) allocEdit {
	return func(a *history.Alloc) { a.AllocatedResources.Shared.Ports = []history.Port{p} }
}

func port(n int) allocEdit { return holding(history.Port{Label: "http", Value: n, HostIP: "10.0.0.1"}) }

func task(name string, state history.TaskState) allocEdit {
	return func(a *history.Alloc) { a.TaskStates = with(a.TaskStates, name, state) }
}

func restarting(name string, delay time.Duration) allocEdit {
	return task(name, history.TaskState{State: history.TaskPending, Events: []history.TaskEvent{{Type: api.TaskRestarting, StartDelay: delay}}})
}

func restarted(a *history.Alloc) {
	state := a.TaskStates["main"]
	state.Restarts++
	task("main", state)(a)
}

func triggeredBy(cause string) evalEdit { return func(e *history.Eval) { e.TriggeredBy = cause } }

func delayed(d time.Duration) evalEdit {
	return func(e *history.Eval) { e.WaitUntil = time.Unix(0, e.CreateTime).Add(d) }
}

// atVersion makes a new value, since the allocation's earlier states share the old one.
func atVersion(n uint64) allocEdit {
	return func(a *history.Alloc) {
		a.Version = &history.JobVersion{CreateIndex: a.Version.CreateIndex, Version: n}
	}
}
