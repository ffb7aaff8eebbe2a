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
	var expected, baseline, markdown string
	cmd := &cobra.Command{
		Use:   "gate OUT...",
		Short: "Say whether the results allow a release to ship",
		Long: "Say whether the results in and below some folders allow a release to ship, by judging their histories again.\n" +
			"Exits 0 for ship, 1 if Nomad broke a rule or has changed its behaviour, and 2 for no verdict. Folders for one binary count together.",
		Example: "  nomad-e2e gate results/candidate --nomad ./nomad --baseline results/1.9.7 --known accepted.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, folders []string) error {
			files := answerFiles{folders, markdown}
			// Do this first, so that an old SHIP is not left behind if the gate is killed.
			files.replace(report.NoVerdictMarkdown("The gate has not finished."), "SHIP")
			gate, err := a.gate(cmd, expected)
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
	// Unlike that of the other commands, the gate's --nomad has no default release.
	cmd.Flags().StringVar(&expected, "nomad", os.Getenv("NOMAD_E2E_RELEASE"), "the versions or binaries that the results must be of, by hash")
	a.sourceFlag(cmd)
	a.verdictFlags(cmd)
	a.profileFlag(cmd)
	cmd.Flags().StringVar(&baseline, "baseline", "", "the results of an earlier release, to refuse regressions and changes against")
	cmd.Flags().StringVar(&markdown, "markdown", "", "where to write the answer as Markdown (default gate.md in the first folder)")
	return cmd
}

func (a *app) gate(cmd *cobra.Command, expected string) (gate verdict.Gate, err error) {
	required, err := runner.InProfile(a.catalogue, a.profile)
	if err != nil {
		return gate, err
	}
	gate.Required, gate.Strict, gate.Thorough = runner.Names(required), a.config.Strict, a.profile == runner.ReleaseProfile
	gate.Lacks = func(scenario string, nomad release.Version) bool {
		i := slices.IndexFunc(a.catalogue, func(c runner.Case) bool { return c.Name == scenario })
		return i < 0 || runner.ReleaseLacks(nomad, a.catalogue[i].Needs, "") != ""
	}
	if gate.Defects, err = a.defects(); err != nil {
		return gate, err
	}
	names := wording.SplitList(expected)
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
