package target

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runtimes"
	"github.com/nomade2e/nomad-e2e/internal/sandbox"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// local makes a new cluster in the sandbox for each scenario.
type local struct {
	Options
	box      *sandbox.Sandbox
	capacity *capacity
	license  string
}

// Local returns the target that runs up to so many agents at a time on this machine.
// It enters the sandbox, so the program runs again from its start: see [sandbox.Enter].
func Local(o Options, agents int, dieWithParent bool) (Target, error) {
	box, err := sandbox.Enter(sandbox.Options{Outside: &Downloader{o.Source}, Keep: o.Keep, DieWithParent: dieWithParent})
	if err != nil {
		return nil, err
	}
	license, err := readLicense(o)
	return &local{o, box, newCapacity(agents), license}, err
}

// Downloader gets releases and images for the sandbox, which has no network.
type Downloader struct{ source string }

// Resolve is called through net/rpc.
func (d *Downloader) Resolve(version string, binary *release.Binary) (err error) {
	*binary, err = release.Get(context.Background(), d.source, version)
	return err
}

// Pull is called through net/rpc.
func (*Downloader) Pull(image string, path *string) (err error) {
	*path, err = runtimes.Pull(context.Background(), image)
	return err
}

func (*local) Kind() verdict.Target                            { return verdict.Local }
func (*local) RunsAlone(cluster.Needs) bool                    { return false }
func (*local) Plain(asked cluster.Needs) (cluster.Needs, bool) { return asked, false }

func (l *local) Download(ctx context.Context, name string) (release.Binary, error) {
	return callOutside[release.Binary](ctx, l.box, "Outside.Resolve", name)
}

func (l *local) pull(ctx context.Context, image string) (string, error) {
	return callOutside[string](ctx, l.box, "Outside.Pull", image)
}

func callOutside[T any](ctx context.Context, box *sandbox.Sandbox, method, argument string) (none T, _ error) {
	answer := new(T)
	select {
	case call := <-box.Outside.Go(method, argument, answer, nil).Done:
		return *answer, call.Error
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

func (l *local) Open(context.Context) (binaries []release.Binary, note string, _ error) {
	for _, name := range l.Releases {
		binary, err := l.Resolve(name)
		if err != nil {
			return nil, "", err
		}
		if !slices.ContainsFunc(binaries, binary.Same) {
			binaries = append(binaries, binary)
		}
		if l.license == "" && strings.Contains(string(binary.Version), "+ent") {
			note = "Nomad Enterprise needs a licence: set NOMAD_LICENSE or NOMAD_LICENSE_PATH."
		}
	}
	if l.UpgradeFrom != "" {
		if _, err := l.Resolve(l.UpgradeFrom); err != nil {
			return nil, "", fmt.Errorf("the release to upgrade from: %w", err)
		}
	}
	return binaries, note, nil
}

func (l *local) Lacks(nomad release.Binary, needs cluster.Needs) string {
	if from := l.UpgradeFrom; needs.Upgrades() && from != "" {
		// Open has resolved it already. An earlier build of the same version will do.
		if old, err := l.Resolve(from); err == nil && (old.Same(nomad) || old.Version.Compare(nomad.Version) > 0) {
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
	return needs.Runtimes().Lacks()
}

// Weight is how many agents a cluster counts for, with its tasks.
func Weight(needs cluster.Needs) int { return needs.Agents() + needs.Tasks/tasksPerAgent }

func (l *local) Admit(ctx context.Context, nomad release.Binary, needs cluster.Needs, takes time.Duration) (Slot, error) {
	free, err := l.capacity.admit(ctx, loadOf(needs), takes)
	return &localSlot{target: l, nomad: nomad, needs: needs, free: free}, err
}

func (l *local) Close() (string, error) {
	return wording.Either(l.Keep, "The hosts' folders are kept in "+l.box.Dir, ""), nil
}

type localSlot struct {
	target *local
	nomad  release.Binary
	needs  cluster.Needs
	free   func()
	spec   cluster.Spec
	dir    string
}

func (*localSlot) Fit() Fit                                         { return AsWritten{} }
func (*localSlot) Interference(context.Context, *history.Log) error { return nil }

func (s *localSlot) Prepare(_ context.Context, header *history.Header) (err error) {
	s.spec, err = s.target.clusterSpec(s.nomad, s.needs)
	header.Hosts, header.Heartbeat = s.spec.Hosts(), s.spec.Heartbeats.Longest()
	header.Witnessed, header.HasCommands = true, true
	return err
}

func (s *localSlot) Cluster(journal *history.Journal, abort func(error)) (*cluster.Cluster, error) {
	c, err := cluster.New(s.target.box, s.spec, journal, abort)
	s.dir = c.Dir
	return c, err
}

func (s *localSlot) Release(func()) error {
	defer s.free()
	if s.target.Keep {
		return nil
	}
	return os.RemoveAll(s.dir)
}

func (l *local) clusterSpec(nomad release.Binary, needs cluster.Needs) (cluster.Spec, error) {
	spec := cluster.Spec{
		Servers: needs.ServerCount(), Datacenters: needs.ClientDatacenters(), LateClients: needs.LateClients, Config: needs.Config,
		ServerBinary: nomad, ClientBinary: nomad, HelpHeals: l.FastTimers, ACL: needs.ACL, OwnDisks: needs.FullDisks,
		Runtimes: needs.Runtimes(), Pull: l.pull, License: l.license,
	}
	// Every task starts nomad twice more, and a third of each start is garbage collection. Tasks inherit the variable,
	// so a user's own would need more memory than they do in production.
	if l.FastTimers && l.OwnTasks {
		spec.Env = []string{"GOGC=300"}
	}
	switch {
	case needs.PatientServers:
		spec.Heartbeats = cluster.Long
	case !l.FastTimers:
		spec.Heartbeats = cluster.Stock
	case needs.Faults():
		spec.Heartbeats = cluster.Short
		// Clients that start many tasks at once starve each other.
		spec.Heartbeats.Grace *= time.Duration(1 + max(0, len(spec.Datacenters)/runtime.GOMAXPROCS(0)-clientsPerCore) + needs.Tasks/tasksPerGrace)
	default:
		spec.Heartbeats = cluster.Long
	}
	if !needs.Upgrades() {
		return spec, nil
	}
	previous, _ := nomad.Version.Previous()
	old, err := l.Resolve(cmp.Or(l.UpgradeFrom, string(previous)))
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
