package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/explore"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func (a *app) exploreCommand() *cobra.Command {
	var options explore.Options
	var with string
	cmd := &cobra.Command{
		Use:   "explore",
		Short: "Look for bugs that nobody has reported",
		Long: "Generate sequences of jobs, updates, drains and faults, have the invariants judge them, and shrink each violation\n" +
			"to a repro file in OUT/findings. Exits 1 for a finding that is no known defect; else 2 for an error; else 0.",
		Example: "  nomad-e2e explore --nomad ./my-build --for 30m",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case options.For <= 0:
				return errors.New("--for takes a time, such as 10m")
			case len(wording.SplitList(a.config.Releases)) > 1:
				return errors.New("explore takes one release; repro tries its findings on others")
			case !cmd.Flags().Changed("seed"):
				options.Seed = uint64(rand.Uint32())
			}
			var needs runner.Needs
			options.With = wording.SplitList(with)
			if slices.ContainsFunc(options.With, func(name string) bool { return !slices.Contains([]string{"docker", "bridge", "csi"}, name) }) {
				return fmt.Errorf("--with takes docker, bridge and csi, and not %q", with)
			}
			_ = needs.With(options.With) // they are known
			if lack := needs.Runtimes().Lacks(); lack != "" {
				return errors.New(lack)
			}
			a.config.AgentsPerCore, a.config.UpgradeFrom = explore.AgentsPerCore, ""
			a.config.OwnTasks = true
			return a.withSession(nil, func(s *runner.Session) error { return explore.Run(s, options, os.Stdout) })
		},
	}
	a.releaseFlags(cmd, "a version, or the path of a binary")
	a.clusterFlags(cmd)
	a.verdictFlags(cmd)
	cmd.Flags().Uint64Var(&options.Seed, "seed", 0, "the seed of the sequences (default a new one)")
	cmd.Flags().DurationVar(&options.For, "for", 10*time.Minute, "how long to search and shrink")
	cmd.Flags().StringVar(&with, "with", "", "runtimes that the jobs may use, separated by commas: docker, bridge, csi")
	return cmd
}
