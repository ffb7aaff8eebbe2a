package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const mostHosts = 100

func (a *app) upCommand() *cobra.Command {
	needs := runner.Needs{Partitions: true}
	var clients, with string
	cmd := &cobra.Command{
		Use:     "up [-- COMMAND...]",
		Short:   "Start a cluster, and a shell in it",
		Long:    "Start a cluster, and a shell or a command in it. The cluster ends with the shell.",
		Example: "  nomad-e2e up --nomad 1.9.7 --clients dc1,dc2\n  nomad-e2e up -- nomad node status",
		RunE: func(_ *cobra.Command, command []string) error {
			needs.Datacenters = wording.SplitList(clients)
			switch {
			case needs.Servers < 1 || len(needs.Datacenters) == 0 || needs.Servers+len(needs.Datacenters) > mostHosts:
				return fmt.Errorf("a cluster has at least one server and one client, and at most %d hosts", mostHosts)
			case slices.ContainsFunc(needs.Datacenters, func(name string) bool { return strings.Trim(name, "0123456789") == "" }):
				return errors.New("--clients takes a datacenter for each client, such as dc1,dc1,dc2")
			case len(wording.SplitList(a.config.Releases)) > 1:
				return errors.New("up takes one release")
			}
			if err := needs.With(wording.SplitList(with)); err != nil {
				return err
			}
			session, err := runner.Open(a.config, nil, os.Stderr)
			if err != nil {
				return err
			}
			defer session.Close()
			a.status, err = session.Shell(needs, command)
			return err
		},
	}
	a.releaseFlags(cmd, "a version, or the path of a binary")
	a.clusterFlags(cmd)
	cmd.Flags().IntVar(&needs.Servers, "servers", 1, "the number of servers")
	cmd.Flags().StringVar(&clients, "clients", "dc1,dc1", "a datacenter for each client")
	cmd.Flags().StringVar(&with, "with", "", "acl, to turn ACLs on and set NOMAD_TOKEN")
	return cmd
}
