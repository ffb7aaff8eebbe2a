package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/export"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export FILE --out DIR",
		Short: "Write a repro file as a bug report that needs only Nomad and a shell",
		Long: "Run a repro file once, and write DIR/report.md with the job files and the agents' configuration beside it.\n" +
			"Exits 0 once that is written, also when the bug shows. The report holds the whole file, with any secrets in it.",
		Example: "  nomad-e2e export bug.txtar --nomad 1.11.3 --out report",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if a.config.Out == "" {
				return errors.New("name a folder for the report with --out")
			} else if len(wording.SplitList(a.config.Releases)) > 1 {
				return errors.New("export takes one release")
			}
			script, err := repro.Load(args[0])
			if err != nil {
				return err
			}
			shows, err := export.Write(a.config, script)
			if err == nil {
				fmt.Printf("The bug %s. The report is %s\n", wording.Either(shows, "showed", "DID NOT SHOW"), filepath.Join(a.config.Out, export.ReportName))
			}
			return err
		},
	}
	a.releaseFlags(cmd, "a version, or the path of a binary")
	cmd.Flags().StringVar(&a.config.Out, "out", a.config.Out, "the folder for the report")
	cmd.Flags().StringVar(&a.config.Timers, "timers", a.config.Timers, "fast, or stock for Nomad's own heartbeats and heals with no help")
	return cmd
}
