package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/remote"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
)

// localTarget makes a new cluster in the sandbox for each scenario.
type localTarget struct {
	session  *Session
	box      *sandbox.Sandbox
	capacity *capacity
}

func (l *localTarget) lacks(nomad release.Binary, needs Needs) string {
	if from := l.session.UpgradeFrom; needs.Upgrades() && from != "" {
		// Open has resolved it already. An earlier build of the same version will do.
		if old, err := l.session.Resolve(from); err == nil && (old.Same(nomad) || old.Version.Compare(nomad.Version) > 0) {
			return fmt.Sprintf("the release to upgrade from, %s, is not older", old.Version)
		}
	}
	switch {
	case needs.Exec && os.Geteuid() != 0:
		return "the exec driver needs root"
	case needs.Cores > 0 && os.Geteuid() != 0:
		return "reserving cores needs root"
	case needs.Cores > runtime.NumCPU():
		return fmt.Sprintf("this machine has fewer than %d cores", needs.Cores)
	}
	return ""
}

func (l *localTarget) admit(ctx context.Context, nomad release.Binary, c Case) (seat, error) {
	free, err := l.capacity.admit(ctx, c.Needs.Agents(), c.takes())
	return &localSeat{target: l, nomad: nomad, needs: c.Needs, free: free}, err
}

func (l *localTarget) close() (string, error) {
	if l.session.Keep {
		return "The hosts' folders are kept in " + l.box.Dir, nil
	}
	return "", nil
}

type localSeat struct {
	target *localTarget
	nomad  release.Binary
	needs  Needs
	free   func()
	spec   cluster.Spec
	dir    string
}

func (l *localSeat) prepare(_ context.Context, header *history.Header) (err error) {
	l.spec, err = l.target.session.clusterSpec(l.nomad, l.needs)
	header.Hosts, header.Witnessed, header.Heartbeat = l.spec.Hosts(), true, l.spec.Heartbeats.Longest()
	return err
}

func (l *localSeat) open(journal *history.Journal, abort func(error)) (*cluster.Cluster, error) {
	c, err := cluster.New(l.target.box, l.spec, journal, abort)
	l.dir = c.Dir
	return c, err
}

func (*localSeat) fit() *remote.Fit { return nil }

func (*localSeat) interference(context.Context, *history.Log) error { return nil }

func (l *localSeat) leave() error {
	defer l.free()
	if l.target.session.Keep {
		return nil
	}
	return os.RemoveAll(l.dir)
}

func (s *Session) clusterSpec(nomad release.Binary, needs Needs) (cluster.Spec, error) {
	spec := cluster.Spec{
		Servers: needs.ServerCount(), Datacenters: needs.ClientDatacenters(), LateClients: needs.LateClients, Config: needs.Config,
		ServerBinary: nomad, ClientBinary: nomad, HelpHeals: s.Timers == FastTimers,
	}
	if needs.LateClients < 0 || needs.LateClients > len(spec.Datacenters) {
		return spec, fmt.Errorf("%d of %d clients cannot be late", needs.LateClients, len(spec.Datacenters))
	}
	switch {
	case needs.PatientServers:
		spec.Heartbeats = cluster.Long
	case s.Timers == StockTimers:
		spec.Heartbeats = cluster.Stock
	case needs.Faults():
		spec.Heartbeats = cluster.Short
		// The clients of a large cluster all start their tasks at once, and starve each other.
		spec.Heartbeats.Grace *= time.Duration(1 + max(0, len(spec.Datacenters)/runtime.GOMAXPROCS(0)-clientsPerCore))
	default:
		spec.Heartbeats = cluster.Long
	}
	if !needs.Upgrades() {
		return spec, nil
	}
	previous, _ := nomad.Version.Previous()
	old, err := s.Resolve(cmp.Or(s.UpgradeFrom, string(previous)))
	if err != nil {
		return spec, fmt.Errorf("the release to upgrade from: %w", err)
	}
	if needs.OldServers {
		spec.ServerBinary = old
	}
	if needs.OldClients {
		spec.ClientBinary = old
	}
	return spec, nil
}
