package e2eutil

import (
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Option changes a job before it is registered. For a change that has none here, write one in place.
type Option func(Spec)

// Spec is a job that is about to be registered.
type Spec struct {
	*api.Job
	server release.Version
}

// Group is the job's first group.
func (s Spec) Group() *api.TaskGroup { return s.TaskGroups[0] }

// Task is that group's first task.
func (s Spec) Task() *api.Task { return s.Group().Tasks[0] }

// block returns an optional block, adding it if need be.
func block[B any](field **B) *B {
	if *field == nil {
		*field = new(B)
	}
	return *field
}

// Named gives the job its ID.
func Named(id string) Option { return func(s Spec) { s.ID = &id } }

// GroupNamed renames the group.
func GroupNamed(name string) Option { return func(s Spec) { s.Group().Name = &name } }

// Count sets the group's count.
func Count(n int) Option { return func(s Spec) { s.Group().Count = &n } }

// Priority sets the job's priority.
func Priority(n int) Option { return func(s Spec) { s.Priority = &n } }

// Datacenters sets the job's datacenters.
func Datacenters(names ...string) Option { return func(s Spec) { s.Datacenters = names } }

// Pool sets the job's node pool.
func Pool(name string) Option { return func(s Spec) { s.NodePool = &name } }

const nodeName = "${node.unique.name}"

// PinTo constrains the group to one node, in place of any other constraint that it has.
func PinTo(node *Agent) Option {
	return func(s Spec) { s.Group().Constraints = []*api.Constraint{api.NewConstraint(nodeName, "=", node.Name)} }
}

// DistinctHosts puts each allocation on a node of its own.
func DistinctHosts() Option {
	return func(s Spec) { s.Group().Constrain(api.NewConstraint("", api.ConstraintDistinctHosts, "true")) }
}

// Prefer gives the group an affinity for a node.
func Prefer(node *Agent, weight int8) Option {
	return func(s Spec) {
		s.Group().Affinities = []*api.Affinity{api.NewAffinity(nodeName, "=", node.Name, weight)}
	}
}

// Spread spreads the group over the nodes.
func Spread(weight int8) Option {
	return func(s Spec) { s.Group().Spreads = []*api.Spread{api.NewSpread(nodeName, weight, nil)} }
}

// Memory sets the task's memory. A client counts as having 2000 MB: see [Needs.Fills].
func Memory(mb int) Option { return func(s Spec) { block(&s.Task().Resources).MemoryMB = &mb } }

// CPU sets the task's CPU. A client counts as having 2000 MHz.
func CPU(mhz int) Option { return func(s Spec) { block(&s.Task().Resources).CPU = &mhz } }

// Cores has the task reserve whole cores.
func Cores(n int) Option {
	return func(s Spec) { block(&s.Task().Resources).CPU, block(&s.Task().Resources).Cores = nil, &n }
}

// StaticPort has the task serve HTTP on a port.
func StaticPort(port int) Option {
	return listen(&api.NetworkResource{ReservedPorts: []api.Port{{Label: "http", Value: port}}})
}

// DynamicPort has the task serve HTTP on a port of Nomad's choice.
func DynamicPort() Option {
	return listen(&api.NetworkResource{DynamicPorts: []api.Port{{Label: "http"}}})
}

func listen(network *api.NetworkResource) Option {
	return func(s Spec) {
		s.Group().Networks = []*api.NetworkResource{network}
		Env("LISTEN", "1")(s)
	}
}

// Service registers the task's port in Nomad's catalogue.
func Service() Option {
	return func(s Spec) { s.Group().Services = []*api.Service{{Name: "web", Provider: "nomad", PortLabel: "http"}} }
}

// CheckInterval is how often an [HTTPCheck] runs, and the least that Nomad allows.
const CheckInterval = time.Second

// HTTPCheck is Service with a check on a path. The task serves / and /JOBNAME.
func HTTPCheck(path string) Option {
	return func(s Spec) {
		Service()(s)
		s.Group().Services[0].Checks = []api.ServiceCheck{{Name: "alive", Type: "http", Path: path, Interval: CheckInterval, Timeout: 5 * time.Second}}
	}
}

// Env sets a variable of the task's. testdata/jobs/task.sh lists those that steer it.
func Env(name, value string) Option {
	return func(s Spec) {
		if s.Task().Env == nil {
			s.Task().Env = map[string]string{}
		}
		s.Task().Env[name] = value
	}
}

// Revision makes a change that needs a restart. The task reports it.
func Revision(n int) Option { return Env("REVISION", strconv.Itoa(n)) }

// KillTimeout sets the task's kill_timeout, a change that needs no restart.
func KillTimeout(d time.Duration) Option { return func(s Spec) { s.Task().KillTimeout = &d } }

// Lingers gives the task a shutdown delay that outlasts the scenario. Once told
// to stop, its allocation [Alloc.IsStopping] until [Alloc.Exit], so no check races a timer.
func Lingers() Option {
	return func(s Spec) {
		s.Task().ShutdownDelay = 10 * time.Minute
		// With no restart left, an exit during the delay would count as a failure.
		RestartAttempts(1)(s)
	}
}

// Stubborn has the task ignore its stop signal, so that it runs until its kill_timeout.
func Stubborn() Option { return Env("STUBBORN", "1") }

// Fails has the task exit 1 as soon as it starts.
func Fails() Option { return Env("FAIL", "1") }

// FailsExceptOn has the task exit 1 as soon as it starts on any other node.
func FailsExceptOn(node *Agent) Option { return Env("ONLY_ON", node.Name) }

// Finishes has the task exit 0 as soon as it starts.
func Finishes() Option { return Env("ONCE", "1") }

// Prestart gives the group a copy of its task, named "helper", that starts first.
func Prestart(sidecar bool) Option {
	return func(s Spec) {
		helper := *s.Task()
		helper.Name, helper.Lifecycle = "helper", &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart, Sidecar: sidecar}
		s.Group().Tasks = []*api.Task{s.Task(), &helper}
	}
}

// Quiet turns the task's logs off, and with them its reports, which halves the cost of an allocation. It needs Nomad 1.6.
func Quiet() Option { return func(s Spec) { block(&s.Task().LogConfig).Disabled = new(true) } }

// MigrateDisk has the ephemeral disk follow the allocation.
func MigrateDisk() Option {
	return func(s Spec) { s.Group().EphemeralDisk = &api.EphemeralDisk{Sticky: new(true), Migrate: new(true)} }
}
