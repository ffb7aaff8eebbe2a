package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func (a *app) gateCommand() *cobra.Command {
	var baseline, markdown string
	cmd := &cobra.Command{
		Use:   "gate OUT...",
		Short: "Say whether the results allow a release to ship",
		Long: "Say whether the results in and below some folders allow a release to ship, by judging their histories again.\n" +
			"Exits 0 for ship, 1 if Nomad broke a rule, and 2 for no verdict. Folders for one binary count together.",
		Example: "  nomad-e2e gate results/candidate --nomad ./nomad --baseline results/1.9.7 --known accepted.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, folders []string) error {
			files := answerFiles{folders, markdown}
			// First of all, so that no older answer outlasts a gate that is killed.
			files.withdraw("The gate has not finished.")
			gate, err := a.gate(cmd)
			if err != nil {
				return err
			}
			// An empty variable in a CI script must not switch the comparison off.
			if cmd.Flags().Changed("baseline") && baseline == "" {
				return errors.New("--baseline names no folder")
			}

			decision := gate.Read(folders, baseline)
			fmt.Print(report.GateText(decision))
			a.status = decision.ExitStatus()
			if err := files.write(decision); err != nil {
				fmt.Fprintln(os.Stderr, "nomad-e2e:", err)
				a.status = cmp.Or(a.status, 2)
			}
			return nil
		},
	}
	a.expected = os.Getenv("NOMAD_E2E_RELEASE")
	cmd.Flags().StringVar(&a.expected, "nomad", a.expected, "the versions or binaries that the results must be of, by hash")
	a.sourceFlag(cmd)
	a.verdictFlags(cmd)
	a.profileFlag(cmd)
	cmd.Flags().StringVar(&baseline, "baseline", "", "the results of an earlier release, to refuse regressions against")
	cmd.Flags().StringVar(&markdown, "markdown", "", "where to write the answer as Markdown (default gate.md in the first folder)")
	return cmd
}

func (a *app) gate(cmd *cobra.Command) (gate verdict.Gate, err error) {
	required, err := runner.InProfile(a.catalogue, a.profile)
	if err != nil {
		return gate, err
	}
	gate.Required, gate.Strict = runner.Names(required), a.config.Strict
	gate.Lacks = func(scenario string, nomad release.Version) bool {
		i := slices.IndexFunc(a.catalogue, func(c runner.Case) bool { return c.Name == scenario })
		return i < 0 || runner.ReleaseLacks(nomad, a.catalogue[i].Needs, "") != ""
	}
	if gate.Defects, err = a.defects(); err != nil {
		return gate, err
	}
	names := wording.SplitList(a.expected)
	if cmd.Flags().Changed("nomad") && len(names) == 0 {
		return gate, errors.New("--nomad names no release")
	}
	for _, name := range names {
		binary, err := release.Get(cmd.Context(), a.config.Source, name)
		if err != nil {
			return gate, err
		}
		gate.Expected = append(gate.Expected, binary)
	}
	return gate, nil
}
