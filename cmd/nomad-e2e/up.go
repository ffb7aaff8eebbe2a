package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/up"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const mostHosts = 100

func (a *app) upCommand() *cobra.Command {
	var o up.Options
	var servers int
	var clients, with string
	cmd := &cobra.Command{
		Use:   "up [-- COMMAND...]",
		Short: "Start a cluster, and a shell or a command in it",
		Long: "Start a cluster, and a shell or a command in it. The cluster ends with that, and up exits with its status.\n" +
			"With --judge, it exits 1 if Nomad broke a rule meanwhile, and 2 if the command succeeded and that cannot be said.",
		Example: "  nomad-e2e up --nomad 1.9.7 --clients dc1,dc2 --with docker,bridge\n  nomad-e2e up -- nomad node status\n" +
			"  nomad-e2e up --nomad ./bin/nomad --judge -- go test ./e2e/nodedrain    # in a checkout of Nomad",
		RunE: func(cmd *cobra.Command, command []string) error {
			ownClients := cmd.Flags().Changed("clients")
			if !cmd.Flags().Changed("upstream") {
				o.Upstream = o.Judge && !ownClients && up.InNomadCheckout(a.config.Base)
			}
			// Under judgement no fault can be injected, so a node that goes down would only be the machine's doing.
			o.Command, o.Needs = command, runner.Needs{Partitions: true, PatientServers: o.Judge, Datacenters: wording.SplitList(clients)}
			lacks := ""
			if o.Upstream {
				o.Needs, lacks = up.UpstreamNeeds(min(servers, mostHosts))
			}
			switch o.Needs.Servers = servers; {
			case o.Upstream && ownClients:
				return errors.New("--upstream has clients of its own: leave --clients out")
			case servers < 1 || len(o.Needs.Datacenters) == 0 || servers+len(o.Needs.Datacenters) > mostHosts:
				return fmt.Errorf("a cluster has at least one server and one client, and at most %d hosts", mostHosts)
			case slices.ContainsFunc(o.Needs.Datacenters, func(name string) bool { return strings.Trim(name, "0123456789") == "" }):
				return errors.New("--clients takes a datacenter for each client, such as dc1,dc1,dc2")
			case len(wording.SplitList(a.config.Releases)) > 1:
				return errors.New("up takes one release")
			}
			if err := o.Needs.With(wording.SplitList(with)); err != nil {
				return err
			}
			session, err := runner.Open(a.config, nil, os.Stderr)
			if err != nil {
				return err
			}
			if lacks != "" {
				fmt.Fprintln(os.Stderr, "The cluster has no Docker and no bridge networks, since", lacks)
			}
			a.status, err = up.Run(session, o, os.Stderr)
			if session.Close(); o.Judge && a.status == 0 && session.Broken() {
				a.status = 2
			}
			return err
		},
	}
	a.releaseFlags(cmd, "a version, or the path of a binary")
	a.clusterFlags(cmd)
	a.verdictFlags(cmd)
	cmd.Flags().IntVar(&servers, "servers", 1, "the number of servers")
	cmd.Flags().StringVar(&clients, "clients", "dc1,dc1", "a datacenter for each client")
	cmd.Flags().StringVar(&with, "with", "", "more for the cluster, separated by commas: docker, bridge, csi, acl")
	cmd.Flags().BoolVar(&o.Judge, "judge", false, "record what the command does to the cluster, and have the invariants judge it")
	cmd.Flags().BoolVar(&o.StandIn, "stand-in", false, "replace what a job needs and the cluster lacks")
	cmd.Flags().BoolVar(&o.Upstream, "upstream", false, "make the cluster that Nomad's own end-to-end tests expect (default with --judge in a checkout of Nomad)")
	return cmd
}
