package release

import "fmt"

// Feature is something that only some releases offer or promise. Every range of versions that Go code tests is here. Bugs
// by release are in testdata/known-defects.yaml, a repro file has its own version conditions, and a workaround that runs
// on every release is explained beside its code.
type Feature struct {
	Name     string
	Releases Range
}

// What releases offer.
var (
	Sysbatch             = feature("sysbatch jobs", ">= 1.2")
	DynamicPortRange     = feature("a configurable range of dynamic ports", ">= 1.2")
	AllNamespaces        = feature("lists and events across namespaces", ">= 1.2.4")
	Disconnects          = feature("disconnected clients", ">= 1.3")
	SchedulerCommand     = feature("the command that sets the scheduler's configuration", ">= 1.3.2")
	ChosenBootstrapToken = feature("ACLs that start from a given token", ">= 1.3.2")
	CSIPluginOnHost      = feature("a CSI plugin that runs outside a container", ">= 1.3.3")
	DisabledLogs         = feature("tasks without logs", ">= 1.6")
	Services             = feature("Nomad's service catalogue", ">= 1.3")
	ServiceChecks        = feature("Nomad service checks", ">= 1.4")
	Keyring              = feature("the keyring", ">= 1.4")
	Variables            = feature("Nomad variables", ">= 1.4")
	NodeMeta             = feature("node meta that can be changed at run time", ">= 1.5")
	WildcardDCs          = feature("wildcard datacenters", ">= 1.5")
	TaskIdentity         = feature("the identity block", ">= 1.5")
	DrainOnShutdown      = feature("a client that drains itself as it shuts down", ">= 1.5.4")
	NodePools            = feature("node pools", ">= 1.6")
	DefaultIdentities    = feature("servers that give tasks identities for Consul and Vault", ">= 1.7")
	NoReplace            = feature("allocations that are not replaced on disconnect", ">= 1.7.2")
	DisconnectBlock      = feature("the disconnect block", ">= 1.8")
	CheckIDs             = feature("the IDs that Nomad service checks have today", ">= 1.9.6")
	DynamicHostVolumes   = feature("dynamic host volumes", ">= 1.10")
	DispatchPriority     = feature("a dispatch with a priority of its own", ">= 1.10.1")
	SystemDeployments    = feature("deployments of system jobs", ">= 1.11")
)

// What generated scenarios need. The fields of a jobspec are grouped by the first release that we know to have them all.
var (
	GeneratedJobs     = feature("what every generated job has", ">= 1.7")
	GeneratedUpgrades = feature("an older release that can run generated jobs", ">= 1.8")
	FieldsOf18        = feature("the job fields of 1.8", ">= 1.8.4")
	FieldsOf19        = feature("the job fields of 1.9", ">= 1.9.7")
	FieldsOf111       = feature("the job fields of 1.11", ">= 1.11")
	FieldsOf20        = feature("the job fields of 2.0", ">= 2.0.5")
)

// Rules that upstream changed on purpose.
var (
	// On other releases an unknown allocation is replaced at once.
	DisconnectReschedules = feature("the reschedule block applied to unknown allocations", ">= 1.4.14, < 1.5 || >= 1.5.10, < 1.6 || >= 1.6.3, < 1.8 || >= 1.11.2")
	// Before, they are compared as text.
	NumericConstraints = feature("constraints that compare numbers", ">= 1.4")
	SidecarsStopLast   = feature("sidecars that are stopped after the main tasks", ">= 1.1.15, < 1.2 || >= 1.2.9, < 1.3 || >= 1.3.2")
	// From 1.11.2 on, replace = false does nothing without lost_after.
	NoReplaceAlone = feature("replace = false without lost_after", ">= 1.7.2, < 1.11.2")
	// The drain docs promise it from 1.8.1. The scheduler does it from 1.11, and in Enterprise backports.
	DrainedBatchDocumented = feature("the documented rule that drained batch work is not replaced", ">= 1.8.1")
	DrainedBatchStays      = feature("drained batch work that is not replaced", ">= 1.8.18, < 1.9 || >= 1.10.6")
)

// What is safe to do on a user's cluster. Each range omits the releases on which it can crash an agent.
var (
	// A purge that races a plan kills the leader, and probably each one after it (#27739, with no known backport).
	SafePurgeWhileBusy = feature("a purge of a busy job that crashes no server", "< 1.11.2 || >= 2.0")
	// A purge that races a client's request for its allocations kills that client (#28187).
	SafePurge = feature("a purge that crashes no client", "< 2.0.1 || >= 2.0.4")
	// The servers crash when such a job rules out nodes with and without a class (#11565).
	SafeSystemJobs = feature("system jobs that crash no server", "< 1.2 || >= 1.2.2")
	// If an in-place update changes an interpolated check's ID, the client can stop a nonexistent observer.
	SafeInterpolatedChecks = feature("interpolated service checks that crash no client", "< 1.4.14 || >= 1.5, < 1.5.10 || >= 1.6, < 1.6.3 || >= 1.10")
)

func feature(name, releases string) Feature {
	r, err := ParseRange(releases)
	if err != nil {
		panic(err)
	}
	return Feature{name, r}
}

func (f Feature) String() string { return fmt.Sprintf("%s (Nomad %s)", f.Name, f.Releases) }

func (v Version) Has(f Feature) bool { return f.Releases.Contains(v) }
