package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func (a *app) compareCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Say how the behaviour in two results folders differs",
		Long: "Say how the behaviour in two results folders differs, whether or not a rule was broken. A difference is a change once repeats have confirmed it: see run --baseline.\n" +
			"Exits 0 if it is the same, 1 if it changed, and 2 if that cannot be said.",
		Example: "  nomad-e2e compare results/1.11.3 results/candidate",
		Args:    cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			defects, err := a.defects()
			if err != nil {
				return err
			}
			older, oldErr := verdict.ReadBinary(args[0])
			if older == nil {
				return oldErr
			}
			newer, newErr := verdict.ReadBinary(args[1])
			if newer == nil {
				return newErr
			}
			c := verdict.Compare(older, newer, defects)
			a.status = c.ExitStatus()
			if asJSON {
				text, err := report.ComparisonJSON(c)
				fmt.Println(string(text))
				return cmp.Or(err, oldErr, newErr)
			}
			fmt.Print(report.ComparisonText(c))
			// The results may be a read-only artifact, and the answer stands without the page.
			if path, err := report.WriteComparison(c, args[1]); err != nil {
				fmt.Fprintln(os.Stderr, "nomad-e2e: there is no page with the timelines:", err)
			} else {
				fmt.Println("\nWith timelines:", path)
			}
			return cmp.Or(oldErr, newErr)
		},
	}
	cmd.Flags().StringVar(&a.config.Known, "known", a.config.Known, "your own known-defects file, whose entries can accept changes")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, and write no page")
	return cmd
}
