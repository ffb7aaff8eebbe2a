package invariant

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func bridged(_ *api.Job, g *api.TaskGroup) { g.Networks = []*api.NetworkResource{{Mode: "bridge"}} }

func TestRuntimesCleanedUp(t *testing.T) {
	leaves := func(held ...history.Holdings) func(*story) {
		return withOne(func(s *story) {
			s.end("a", complete)
			for _, h := range held {
				s.add(history.Record{Remains: &history.Remains{AllocID: "a", Folder: true, Holdings: h}})
			}
			s.after(time.Minute).settle()
		})
	}
	check(t, runtimesCleanedUp,
		holds("nothing", leaves(history.Holdings{})),
		holds("a container for a moment", leaves(history.Holdings{Container: true, ContainerRuns: true}, history.Holdings{})),
		broken("a container", "a container that still runs", leaves(history.Holdings{Container: true, ContainerRuns: true})),
		broken("a stopped container", "a stopped container", leaves(history.Holdings{Container: true})),
		broken("a namespace", "the network namespace", leaves(history.Holdings{Namespace: true})),
		broken("an address", "the address", leaves(history.Holdings{Address: true})),
		broken("rules", "the iptables rules", leaves(history.Holdings{Rules: true})),
	)
}

func TestNetworksMatch(t *testing.T) {
	at := func(address string) history.Network { return history.Network{Own: true, Addresses: []string{address}} }
	shows := func(networks ...history.Network) func(*story) {
		return func(s *story) {
			s.register(bridged, counting(len(networks)))
			for i, network := range networks {
				id := string(rune('a' + i))
				s.run(id, "c1", instance(i))
				s.inspect(id, func(found *history.Inspection) { found.Network = &network })
			}
		}
	}
	check(t, networksMatch,
		holds("an address each", shows(at("1"), at("2"))),
		broken("one address", "the same address", shows(at("1"), at("1"))),
		broken("the host's network", "in its host's network", shows(history.Network{})),
		broken("no address", "with no address", shows(history.Network{Own: true})),
		broken("no mapping", "[8080]", shows(history.Network{Own: true, Addresses: []string{"1"}, Unmapped: []int{8080}})),
		broken("another network in place", "an earlier job version", withOne(func(s *story) {
			s.register(bridged)
			s.set("a", s.current)
			s.inspect("a")
		})),
	)
}
