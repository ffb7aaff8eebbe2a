package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Case is a scenario as the runner sees it.
type Case struct {
	// Name is Family/name.
	Name  string
	Rule  string
	Core  bool
	Needs Needs
	Run   func(*Trial)
	// Rerun is the command that runs it again, for a case that is not in the catalogue.
	Rerun string
}

// Needs says what a scenario needs, not where it runs.
type Needs struct {
	// Servers and Clients default to one each.
	Servers, Clients int
	// Datacenters, instead of Clients, gives a datacenter for each client.
	Datacenters []string
	// LateClients is how many of the last clients start only when the scenario has them join.
	LateClients int
	// Partitions says that the scenario cuts hosts off, and Restarts that it
	// stops, kills or pauses agents. With either, the servers miss a client within seconds.
	Partitions, Restarts bool
	// PatientServers has the servers never miss a client all the same.
	PatientServers bool
	// Exec is the exec driver, which takes root.
	Exec bool
	// Cores is how many cores each client must offer for reserving, which takes root too.
	Cores int
	// Features are what the release must have or promise.
	Features []release.Feature
	// OldServers and OldClients start on the release that upgrades start from.
	OldServers, OldClients bool
	// Config is more HCL for some agents, by name: s1.., c1...
	Config map[string]string
}

func (n Needs) servers() int { return max(1, n.Servers) }

func (n Needs) datacenters() []string {
	if len(n.Datacenters) > 0 {
		return n.Datacenters
	}
	return slices.Repeat([]string{"dc1"}, cmp.Or(n.Clients, 1))
}

func (n Needs) agents() int { return n.servers() + len(n.datacenters()) }

func (n Needs) upgrades() bool { return n.OldServers || n.OldClients }

// List puts the needs in words.
func (n Needs) List() []string {
	plural := func(count int, noun string) string {
		if count > 1 {
			noun += "s"
		}
		return fmt.Sprint(count, " ", noun)
	}
	list := []string{plural(n.servers(), "server"), plural(len(n.datacenters()), "client")}
	if len(n.Datacenters) > 0 {
		list[1] += " in " + strings.Join(n.Datacenters, " and ")
	}
	for _, need := range []struct {
		is   bool
		text string
	}{
		{n.Partitions, "partitions"}, {n.Restarts || n.LateClients > 0, "agent restarts"}, {n.Exec, "the exec driver"},
		{n.Cores > 0, plural(n.Cores, "reservable core")}, {n.upgrades(), "an older release"}, {len(n.Config) > 0, "agent settings"},
	} {
		if need.is {
			list = append(list, need.text)
		}
	}
	for _, feature := range n.Features {
		list = append(list, feature.String())
	}
	return list
}

// The profiles.
const (
	FullProfile = "full"
	CoreProfile = "core"
)

// InProfile returns the cases of a profile.
func InProfile(cases []Case, profile string) ([]Case, error) {
	if profile != FullProfile && profile != CoreProfile {
		return nil, fmt.Errorf("unknown profile %q: use full or core", profile)
	}
	return slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return profile == CoreProfile && !c.Core }), nil
}

// Names lists the cases' names.
func Names(cases []Case) []string {
	var names []string
	for _, c := range cases {
		names = append(names, c.Name)
	}
	return names
}
