package runner

import (
	"context"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/remote"
)

// remoteTarget lends scenarios the nodes of a cluster that stands already.
type remoteTarget struct {
	*remote.Cluster
	keep bool
}

func (s *Session) reachCluster() (*remoteTarget, error) {
	options := remote.Options{Disrupt: s.Disrupt, HelpHeals: s.Timers == FastTimers, Keep: s.Keep}
	if s.Existing {
		config := api.DefaultConfig()
		tls := config.TLSConfig
		tls.CACert, tls.CAPath, tls.ClientCert, tls.ClientKey = s.Path(tls.CACert), s.Path(tls.CAPath), s.Path(tls.ClientCert), s.Path(tls.ClientKey)
		c, err := remote.Existing(s.ctx, *config, options)
		return &remoteTarget{c, s.Keep}, err
	}
	c, err := remote.Provisioned(s.ctx, s.inventory, options)
	return &remoteTarget{c, s.Keep}, err
}

// confirm checks that the cluster runs the release that the user has named.
func (r *remoteTarget) confirm(s *Session) error {
	if !s.ReleaseChosen {
		return nil
	}
	name, have := s.releases()[0], r.Nomad
	want, err := have, error(nil)
	switch {
	case release.IsVersion(name):
		want.Version, err = release.ParseVersion(name)
	case have.SHA256 != "":
		want.SHA256, err = release.Hash(s.Path(name)) // it need not run on this machine
	default:
		want, err = s.Resolve(name)
		want.SHA256 = ""
	}
	if err == nil && (want.Version.Compare(have.Version) != 0 || want.SHA256 != have.SHA256) {
		return fmt.Errorf("the release to test is %s, but the cluster runs %s: leave it out, or install it there", name, have)
	}
	return err
}

func (r *remoteTarget) lacks(_ release.Binary, needs Needs) string { return r.Lacks(needs) }

func (r *remoteTarget) admit(ctx context.Context, _ release.Binary, c Case) (seat, error) {
	lease, err := r.Lease(ctx, c.Needs)
	return &remoteSeat{lease: lease}, err
}

func (r *remoteTarget) close() (string, error) {
	if r.keep {
		return "Our jobs are left on the cluster. Their names begin with e2e-.", r.Close()
	} else if !r.Nomad.Version.Has(release.SafePurge) {
		return "Our jobs are stopped, and left to the garbage collector: on this release a purge can crash a client.", r.Close()
	}
	return "", r.Close()
}

type remoteSeat struct {
	lease *remote.Lease
	loan  cluster.Loan
}

func (r *remoteSeat) prepare(ctx context.Context, header *history.Header) (err error) {
	if r.loan, err = r.lease.Prepare(ctx); err != nil {
		return err
	}
	header.Heartbeat = r.loan.Heartbeats.Longest()
	r.lease.Describe(header)
	return nil
}

func (r *remoteSeat) open(journal *history.Journal, abort func(error)) (*cluster.Cluster, error) {
	return cluster.Borrow(r.loan, journal, abort), nil
}

func (r *remoteSeat) fit() *remote.Fit { return r.lease.Fit }

func (r *remoteSeat) interference(ctx context.Context, log *history.Log) error {
	return r.lease.Interference(ctx, log)
}

func (r *remoteSeat) leave() error { return r.lease.Return() }
