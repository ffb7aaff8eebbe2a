package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/runner"
)

func (a *app) runCommand() *cobra.Command {
	var count int
	var baseline string
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run scenarios on real clusters",
		Long:    "Run scenarios on real clusters. Exits 1 if Nomad broke a rule; else 2 for an error or if nothing was judged; else 0.",
		Example: "  nomad-e2e run --profile core\n  nomad-e2e run --nomad 1.9.7,1.11.3,./my-build --run '^Drain/'\n  nomad-e2e run --inventory inventory.json\n  nomad-e2e run --nomad ./my-build --profile release --baseline results/1.11.3",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if count < 1 {
				return errors.New("--count must be at least 1")
			}
			cases, err := a.selected()
			if err != nil {
				return err
			}
			a.config.AnyTarget, a.config.ReleaseChosen = true, a.config.ReleaseChosen || cmd.Flags().Changed("nomad")
			if cmd.Flags().Changed("inventory") && a.config.Inventory == "" {
				return errors.New("--inventory is empty: name a file")
			}
			if cmd.Flags().Changed("baseline") && baseline == "" {
				return errors.New("--baseline names no folder")
			}
			return a.withSession(runner.Names(a.catalogue), func(s *runner.Session) error {
				if baseline != "" {
					return s.RunAgainst(baseline, cases, count, os.Stdout)
				}
				s.Announce(cases)
				s.RunAll(s.Everywhere(cases, count), os.Stdout)
				return nil
			})
		},
	}
	a.releaseFlags(cmd, "versions or paths of binaries, separated by commas")
	a.clusterFlags(cmd)
	a.verdictFlags(cmd)
	a.selectionFlags(cmd)
	cmd.Flags().StringVar(&a.config.UpgradeFrom, "upgrade-from", a.config.UpgradeFrom, "the release that upgrades start from (default the newest older minor that we track)")
	cmd.Flags().StringVar(&a.config.Inventory, "inventory", a.config.Inventory, "run on the provisioned cluster and SSH hosts that this JSON file describes")
	cmd.Flags().BoolVar(&a.config.Existing, "existing", a.config.Existing, "run on the cluster at NOMAD_ADDR, through its API alone")
	cmd.Flags().BoolVar(&a.config.Disrupt, "allow-disruption", a.config.Disrupt, "on an existing cluster, allow drains, eligibility changes, garbage collections and filling a node")
	cmd.Flags().StringVar(&baseline, "baseline", "", "the results of another build; where an outcome differs, repeat the scenario on both to see whether that is chance")
	cmd.Flags().IntVar(&count, "count", 1, "run each scenario this many times")
	return cmd
}

func (a *app) selected() ([]runner.Case, error) {
	cases, err := runner.InProfile(a.catalogue, a.profile)
	if err != nil {
		return nil, err
	}
	match, err := regexp.Compile(a.pattern)
	if err != nil {
		return nil, fmt.Errorf("--run: %w", err)
	}
	if cases = slices.DeleteFunc(cases, func(c runner.Case) bool { return !match.MatchString(c.Name) }); len(cases) == 0 {
		return nil, fmt.Errorf("no scenario of the profile %s matches %q (nomad-e2e list shows them)", a.profile, a.pattern)
	}
	return cases, nil
}
