package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check OUT",
		Short: "Judge saved histories again, with no cluster",
		Long:  "Judge saved histories again, with no cluster. OUT is a results folder, a folder of histories, or one history; nothing in it is changed. Exits as run does.",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			defects, err := a.defects()
			if err != nil {
				return err
			}
			runs, err := verdict.Judge{Defects: defects, Strict: a.config.Strict}.Recheck(args[0])
			if err != nil {
				return err
			}
			var results []verdict.Result
			summary, interrupted := "", false
			for _, run := range runs {
				for _, r := range run.Results {
					if r.Verdict == verdict.Fail {
						fmt.Println(report.Explain(run, r))
					}
				}
				results, summary, interrupted = append(results, run.Results...), summary+report.Summary(run), interrupted || run.Interrupted
			}
			fmt.Print(summary)
			if a.status = verdict.ExitStatus(results); a.status == 0 && interrupted {
				a.status = 2
			}
			return nil
		},
	}
	a.verdictFlags(cmd)
	return cmd
}

func (a *app) reportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "report OUT",
		Short: "Write the HTML, JUnit and Markdown reports of a results folder again",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := report.Write(args[0]); err != nil {
				return err
			}
			runs, err := verdict.Load(args[0])
			fmt.Print(report.Closing(runs, args[0]))
			return err
		},
	}
}
