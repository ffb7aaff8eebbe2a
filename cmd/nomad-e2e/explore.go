package main

import (
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/explore"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func (a *app) exploreCommand() *cobra.Command {
	var options explore.Options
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
			a.config.AgentsPerCore, a.config.UpgradeFrom = explore.AgentsPerCore, ""
			return a.withSession(nil, func(s *runner.Session) error { return explore.Run(s, options, os.Stdout) })
		},
	}
	a.releaseFlags(cmd, "a version, or the path of a binary")
	a.clusterFlags(cmd)
	a.verdictFlags(cmd)
	cmd.Flags().Uint64Var(&options.Seed, "seed", 0, "the seed of the sequences (default a new one)")
	cmd.Flags().DurationVar(&options.For, "for", 10*time.Minute, "how long to search and shrink")
	return cmd
}
