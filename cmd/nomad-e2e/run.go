package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func (a *app) runCommand() *cobra.Command {
	var count int
	var baseline, failed, shard string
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
			if cmd.Flags().Changed("failed") && !cmd.Flags().Changed("profile") {
				a.profile = runner.ReleaseProfile // whichever profile they were run in
			}
			cases, err := a.selected()
			if err == nil && cmd.Flags().Changed("failed") {
				cases, err = onlyFailed(cases, failed)
			}
			if err == nil && cmd.Flags().Changed("shard") {
				cases, err = a.onlyShard(cases, shard)
			}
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
			a.config.OwnTasks = true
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
	cmd.Flags().BoolVar(&a.config.FailFast, "fail-fast", false, "start with the scenarios that are likeliest to fail, and stop at the first fail, regression or confirmed change")
	cmd.Flags().StringVar(&failed, "failed", "", "only the scenarios that were fail or error in this results folder")
	cmd.Flags().StringVar(&shard, "shard", "", "only the Kth of N parts, as K/N; the gate counts their folders together")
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

func onlyFailed(cases []runner.Case, folder string) ([]runner.Case, error) {
	names, err := runner.FailedIn(folder)
	if err != nil {
		return nil, fmt.Errorf("--failed: %w", err)
	} else if len(names) == 0 {
		return nil, fmt.Errorf("nothing was fail or error in %s, so there is nothing to run", folder)
	}
	if cases = slices.DeleteFunc(cases, func(c runner.Case) bool { return !slices.Contains(names, c.Name) }); len(cases) == 0 {
		return nil, fmt.Errorf("what failed in %s, such as %q, is not among the chosen scenarios", folder, names[0])
	}
	return cases, nil
}

func (a *app) onlyShard(cases []runner.Case, shard string) ([]runner.Case, error) {
	if err := a.config.Shard.UnmarshalText([]byte(shard)); err != nil {
		return nil, fmt.Errorf("--shard: %w", err)
	} else if a.config.Shard.N > len(cases) {
		return nil, fmt.Errorf("--shard: %s cannot be split in %d parts", wording.Count(len(cases), "scenario"), a.config.Shard.N)
	}
	return runner.InShard(cases, a.config.Shard), nil
}
