package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/rehearse"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const maxJobFiles = 20

func (a *app) rehearseCommand() *cobra.Command {
	var vars, varFiles, sharedVolumes []string
	cmd := &cobra.Command{
		Use:   "rehearse JOBFILE...",
		Short: "Put your own jobs through faults and an upgrade",
		Long: "Put your own jobs through a partition, a drain, a reboot, a lost leader and, with --upgrade-from, an upgrade, on local clusters\n" +
			"made to fit them. Stand-ins run in place of their tasks. Exits 1 if Nomad broke a rule, drops a field of theirs\n" +
			"or treats them differently after the upgrade; else 2 for an error; else 0.",
		Example: "  nomad-e2e rehearse web.nomad.hcl\n  nomad-e2e rehearse --nomad 1.11.3 --upgrade-from 1.9.7 -var-file prod.vars -var count=3 *.nomad.hcl",
		// We parse the flags ourselves, so that -var can have one dash, as it has in Nomad.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmd.Flags().Parse(doubleDashes(args)); err != nil {
				return err
			}
			if help, _ := cmd.Flags().GetBool("help"); help { // cobra has added the flag
				return cmd.Help()
			}
			input, err := a.rehearsalInput(cmd.Flags().Args(), vars, varFiles)
			if err != nil {
				return err
			}
			for _, name := range sharedVolumes {
				input.SharedVolumes, input.Command = append(input.SharedVolumes, name), input.Command+" --shared-volume="+wording.Quote(name)
			}
			scenarios := append(runner.Names(a.catalogue), rehearse.Names()...)
			return a.withSession(scenarios, func(s *runner.Session) error { return rehearse.Run(s, input, os.Stdout) })
		},
	}
	a.releaseFlags(cmd, "a version, or the path of a binary")
	a.clusterFlags(cmd)
	a.verdictFlags(cmd)
	cmd.Flags().StringVar(&a.config.UpgradeFrom, "upgrade-from", a.config.UpgradeFrom, "also rehearse an upgrade from this release")
	cmd.Flags().StringArrayVar(&vars, "var", nil, "a variable of the jobspecs, as name=value; may be repeated")
	cmd.Flags().StringArrayVar(&varFiles, "var-file", nil, "a file of variables; may be repeated")
	cmd.Flags().StringArrayVar(&sharedVolumes, "shared-volume", nil, "a host volume that all your clients have, and not just one; may be repeated")
	return cmd
}

var singleDash = regexp.MustCompile(`^-[a-z][a-z0-9-]+(=|$)`)

// doubleDashes turns -var into --var, and so on.
func doubleDashes(args []string) (doubled []string) {
	for i, arg := range args {
		if arg == "--" {
			return append(doubled, args[i:]...)
		} else if singleDash.MatchString(arg) {
			arg = "-" + arg
		}
		doubled = append(doubled, arg)
	}
	return doubled
}

func (a *app) rehearsalInput(files, vars, varFiles []string) (input rehearse.Input, err error) {
	switch {
	case len(files) == 0:
		return input, errors.New("rehearse takes at least one job file")
	case len(files) > maxJobFiles:
		return input, fmt.Errorf("rehearse takes at most %d job files", maxJobFiles)
	case len(wording.SplitList(a.config.Releases)) > 1:
		return input, errors.New("rehearse takes one release; name the older one with --upgrade-from")
	}
	// Read the environment now, because opening a session removes the NOMAD_ variables.
	if input.Variables, err = jobspec.NewVariables(vars, varFiles, os.Environ()); err != nil {
		return input, err
	}
	for _, name := range files {
		file, err := jobspec.ReadFile(name)
		if key, _, isPair := strings.Cut(name, "="); err != nil && isPair {
			return input, fmt.Errorf("%s=... is not a job file: each variable takes a -var of its own", key)
		} else if err != nil {
			return input, err
		}
		input.Files = append(input.Files, file)
	}
	input.Command = rehearsalCommand(files, vars, varFiles)
	return input, nil
}

// rehearsalCommand returns the command line without the values of variables, which may be secrets.
func rehearsalCommand(files, vars, varFiles []string) string {
	words := []string{"rehearse"}
	add := func(flag, value string) { words = append(words, flag+"="+wording.Quote(value)) }
	for _, name := range varFiles {
		add("-var-file", name)
	}
	for _, pair := range vars {
		name, _, _ := strings.Cut(pair, "=")
		add("-var", name+"=...")
	}
	for _, name := range files {
		words = append(words, wording.Quote(name))
	}
	return strings.Join(words, " ")
}
