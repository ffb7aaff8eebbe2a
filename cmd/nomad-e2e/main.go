// Command nomad-e2e checks that a Nomad build keeps its promises.
package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/e2e"
	"github.com/nomade2e/nomad-e2e/e2eutil"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// version is set by make dist.
var version string

type app struct {
	config    runner.Config
	catalogue []runner.Case
	pattern   string
	profile   string
	status    int
}

func main() {
	a := &app{catalogue: e2eutil.Cases(e2e.Families()...)}
	if err := a.execute(); err != nil {
		fmt.Fprintln(os.Stderr, "nomad-e2e:", oneLine(err))
		a.status = cmp.Or(a.status, 2) // keep status 1: a broken rule outranks an error
	}
	if a.status == 2 && bisecting(os.Args) {
		a.status = skipCommit
	}
	os.Exit(a.status)
}

// oneLine puts joined errors and cobra's suggestions on one line.
func oneLine(err error) string {
	return strings.NewReplacer("\n\n", "; ", "\n\t", " ", "\n", "; ").Replace(strings.TrimSpace(err.Error()))
}

func (a *app) execute() (err error) {
	var badSetting error
	a.config, badSetting = runner.FromEnv()
	a.config.Base, err = os.Getwd()
	badSetting = cmp.Or(badSetting, err)
	gate := a.gateCommand()
	root := &cobra.Command{
		Use:               "nomad-e2e",
		Short:             "Check that a Nomad build keeps its promises about placement, partitions, drains, updates and volumes",
		Version:           cmp.Or(version, buildVersion()),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return badSetting },
		// With no command nothing was judged, which must not look like success.
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.status = 2
			return cmd.Help()
		},
	}
	root.AddCommand(a.runCommand(), a.reproCommand(), a.exportCommand(), a.exploreCommand(), a.rehearseCommand(), a.listCommand(), a.upCommand())
	root.AddCommand(gate, a.compareCommand(), a.coverageCommand(), a.checkCommand(), a.reportCommand())
	chosen, err := root.ExecuteC()
	if err != nil && chosen == gate {
		replaceAnswers(gate, os.Args[1:], err)
	}
	return err
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "devel")
	}
	return "devel"
}

// Each flag's default is its NOMAD_E2E variable.

func (a *app) releaseFlags(cmd *cobra.Command, usage string) {
	cmd.Flags().StringVar(&a.config.Releases, "nomad", a.config.Releases, usage)
	a.sourceFlag(cmd)
}

func (a *app) sourceFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.config.Source, "source", a.config.Source, "where versions come from: conda or hashicorp (default conda if micromamba is on PATH)")
}

func (a *app) clusterFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.config.Out, "out", a.config.Out, "the results folder (default a new one under ./results)")
	cmd.Flags().StringVar(&a.config.Timers, "timers", a.config.Timers, "fast, or stock for Nomad's own heartbeats and heals with no help")
	cmd.Flags().BoolVar(&a.config.Keep, "keep", a.config.Keep, "leave the hosts' data folders in place")
}

func (a *app) verdictFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.config.Strict, "strict", a.config.Strict, "count known defects as failures")
	cmd.Flags().StringVar(&a.config.Known, "known", a.config.Known, "your own known-defects file, added to ours")
}

func (a *app) profileFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.profile, "profile", a.config.Profile, "core, full, or release for full and the generated scenarios")
}

func (a *app) selectionFlags(cmd *cobra.Command) {
	a.profileFlag(cmd)
	cmd.Flags().StringVar(&a.pattern, "run", "", "only scenarios whose Family/name matches this regular expression")
}

// withSession calls run in a new session, and takes the exit status from its results. scenarios are the names that
// the user's known-defects file may use; nil allows any.
func (a *app) withSession(scenarios []string, run func(*runner.Session) error) error {
	session, err := runner.Open(a.config, scenarios, os.Stdout)
	if err != nil {
		return err
	}
	err = run(session)
	a.status = session.Close()
	return err
}

func (a *app) defects() (verdict.Defects, error) {
	return verdict.LoadDefects(a.config.Known, runner.Names(a.catalogue))
}
