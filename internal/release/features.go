package release

import "fmt"

// Feature is something that only some releases offer or promise. Every
// difference between versions that the harness acts on is listed here.
type Feature struct {
	Name     string
	Releases Range
}

// What releases offer.
var (
	Sysbatch           = feature("sysbatch jobs", ">= 1.2")
	DynamicPortRange   = feature("a configurable range of dynamic ports", ">= 1.2")
	AllNamespaces      = feature("lists and events across namespaces", ">= 1.2.4")
	Disconnects        = feature("disconnected clients", ">= 1.3")
	SchedulerCommand   = feature("the command that sets the scheduler's configuration", ">= 1.3.2")
	DisabledLogs       = feature("tasks without logs", ">= 1.6")
	Services           = feature("Nomad's service catalogue", ">= 1.3")
	ServiceChecks      = feature("Nomad service checks", ">= 1.4")
	Keyring            = feature("the keyring", ">= 1.4")
	WildcardDCs        = feature("wildcard datacenters", ">= 1.5")
	NodePools          = feature("node pools", ">= 1.6")
	NoReplace          = feature("allocations that are not replaced on disconnect", ">= 1.7")
	DisconnectBlock    = feature("the disconnect block", ">= 1.8")
	DynamicHostVolumes = feature("dynamic host volumes", ">= 1.10")
	SystemDeployments  = feature("deployments of system jobs", ">= 1.11")
)

// Rules that upstream changed on purpose.
var (
	// Elsewhere the replacement of an unknown allocation comes at once.
	DisconnectReschedules = feature("the reschedule block applied to unknown allocations", ">= 1.6.3, < 1.8 || >= 1.11.2")
	// From 1.11.2 on, replace = false does nothing without lost_after.
	NoReplaceAlone = feature("replace = false without lost_after", ">= 1.7, < 1.11.2")
	// The drain docs have said so since 1.8.1; the scheduler has since 1.11.
	DrainedBatchDocumented = feature("the documented rule that drained batch work is not replaced", ">= 1.8.1")
	DrainedBatchStays      = feature("drained batch work that is not replaced", ">= 1.11")
)

func feature(name, releases string) Feature {
	r, err := ParseRange(releases)
	if err != nil {
		panic(err)
	}
	return Feature{name, r}
}

func (f Feature) String() string { return fmt.Sprintf("%s (Nomad %s)", f.Name, f.Releases) }

// Has says whether a version has a feature.
func (v Version) Has(f Feature) bool { return f.Releases.Contains(v) }
