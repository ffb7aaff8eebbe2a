package remote

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/target"
)

func TestMatch(t *testing.T) {
	nodes := []*member{node("w", "west"), node("e1", "east"), node("e2", "east", withVolumes)}
	for _, c := range []struct {
		needs cluster.Needs
		want  []string
	}{
		{cluster.Needs{Clients: 3}, []string{"w", "e1", "e2"}},
		{cluster.Needs{Datacenters: []string{"dc1", "dc1", "dc2"}}, []string{"e1", "e2", "w"}},
		{cluster.Needs{Datacenters: []string{"dc1", "dc2", "dc3"}}, nil},
		{cluster.Needs{Volumes: true}, []string{"e2"}},
		{cluster.Needs{Clients: 4}, nil},
	} {
		must.Eq(t, c.want, nodeIDs(match(c.needs, nodes)))
	}
}

func TestLacks(t *testing.T) {
	small := func(m *member) { m.others.freeMemory = 4000 }
	careful, bold := existing{surveyed(node("a", "east"), node("b", "east", small))}, existing{surveyed(node("a", "east"), node("b", "east", small))}
	bold.options.Disrupt = true
	provisioned := &provisioned{Cluster: surveyed(node("a", "east")), skew: time.Minute}
	for _, c := range []struct {
		cluster target.Target
		needs   cluster.Needs
		want    string
	}{
		{careful, cluster.Needs{Clients: 2, HTTP: true}, ""},
		{careful, cluster.Needs{Disturbs: true}, "--allow-disruption"},
		{careful, cluster.Needs{Fills: true}, "--allow-disruption"},
		{careful, cluster.Needs{Servers: 3}, "3 servers"},
		{careful, cluster.Needs{Datacenters: []string{"dc1", "dc2"}}, "2 clients in 2 datacenters"},
		{careful, cluster.Needs{Exec: true, Volumes: true}, "host volumes aaa and bbb"},
		{careful, cluster.Needs{Exec: true}, "exec or docker"},
		{bold, cluster.Needs{Disturbs: true, Fills: true}, ""},
		{bold, cluster.Needs{Clients: 2, Fills: true}, "about as much free memory"},
		{bold, cluster.Needs{Scheduler: true}, "for everybody"},
		{bold, cluster.Needs{Partitions: true}, "only the API"},
		{bold, cluster.Needs{Processes: true}, "only the API"},
		{bold, cluster.Needs{Config: map[string]string{"c1": "x"}}, "only the API"},
		{provisioned, cluster.Needs{Partitions: true, Config: map[string]string{"c1": "x"}}, ""},
		{provisioned, cluster.Needs{OldClients: true}, "a new cluster"},
		{provisioned, cluster.Needs{Clocks: true}, "clocks differ by 1m0s"},
	} {
		got := c.cluster.Lacks(release.Binary{}, c.needs)
		must.StrContains(t, got, c.want)
		must.Eq(t, c.want == "", got == "", must.Sprint(got))
	}
}

func TestNodeLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := []*member{node("a", "east"), node("b", "east")}
		var locks nodeLocks
		type grant struct {
			held []*member
			err  error
		}
		ask := func(ctx context.Context, needs cluster.Needs) chan grant {
			granted := make(chan grant, 1)
			go func() {
				_, held, err := locks.take(ctx, needs, all)
				granted <- grant{held, err}
			}()
			synctest.Wait()
			return granted
		}
		give := func(g grant, broken error) {
			locks.give(g.held, broken)
			synctest.Wait()
		}

		first, second := <-ask(t.Context(), cluster.Needs{}), <-ask(t.Context(), cluster.Needs{})
		must.Eq(t, []string{"a", "b"}, nodeIDs(append(first.held, second.held...)))
		drainer := ask(t.Context(), cluster.Needs{Disturbs: true})
		give(first, nil)
		must.Zero(t, len(drainer), must.Sprint("a disruptive scenario began beside another"))
		give(second, nil)
		alone := <-drainer

		ctx, cancel := context.WithCancel(t.Context())
		interrupted, next := ask(ctx, cluster.Needs{}), ask(t.Context(), cluster.Needs{})
		must.Zero(t, len(next), must.Sprint("a scenario began beside a disruptive one"))
		cancel()
		must.ErrorIs(t, (<-interrupted).err, context.Canceled)
		give(alone, errors.New("c1 is down"))
		must.ErrorContains(t, (<-next).err, "c1 is down")
	})
}
