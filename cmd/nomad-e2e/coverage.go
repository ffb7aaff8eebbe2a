package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/coverage"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func (a *app) coverageCommand() *cobra.Command {
	var diffPath, without string
	var selection coverage.Selection
	var unreached bool
	cmd := &cobra.Command{
		Use:   "coverage OUT",
		Short: "Say what a run reached of a Nomad that was built with Go's coverage",
		Long: "Say what a run reached of a Nomad that was built with Go's -cover flag: the figures by package or, with --diff, which changed lines " +
			"nothing reached and the command that reaches the rest. It needs only the results folder. Exits 2 for an error, else 0.",
		Example: "  nomad-e2e coverage out\n  nomad-e2e coverage out --only scheduler/...,nomad/periodic.go --unreached\n  git diff main | nomad-e2e coverage out --diff -",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if without != "" {
				if selection.Without, err = regexp.Compile(without); err != nil {
					return fmt.Errorf("--without: %w", err)
				}
			}
			covered, skipped, err := loadCoverage(args[0])
			if err != nil {
				return err
			}
			describe := func(c *coverage.Coverage) (string, error) { return figures(c, selection, unreached) }
			if cmd.Flags().Changed("diff") {
				diff, err := readDiff(diffPath)
				if err != nil {
					return err
				}
				describe = func(c *coverage.Coverage) (string, error) { return c.Changes(diff, runner.Names(a.catalogue)), nil }
			}
			var parts []string
			for _, c := range covered {
				text, err := describe(c)
				if err != nil {
					return err
				}
				parts = append(parts, c.Heading()+text)
			}
			if skipped != nil {
				parts = append(parts, skipped.Error()+"\n")
			}
			fmt.Print(report.Printable(strings.Join(parts, "\n")))
			return nil
		},
	}
	cmd.Flags().StringVar(&diffPath, "diff", "", "a file with the output of git diff, git show or git format-patch, or - for standard input")
	cmd.Flags().StringSliceVar(&selection.Paths, "only", nil, "files, packages or trees such as scheduler/..., separated by commas; each gets a figure")
	cmd.Flags().StringVar(&without, "without", "", "leave out the files whose paths match this regular expression")
	cmd.Flags().BoolVar(&unreached, "unreached", false, "also list the functions and lines that nothing reached")
	for _, flag := range []string{"only", "without", "unreached"} {
		cmd.MarkFlagsMutuallyExclusive("diff", flag)
	}
	return cmd
}

// loadCoverage returns the coverage of each binary in a results folder that has some, and why the others have none.
func loadCoverage(out string) (covered []*coverage.Coverage, skipped, err error) {
	runs, err := verdict.Load(out)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: name the folder that nomad-e2e run has written", err)
	}
	for _, run := range runs {
		switch c, err := coverage.Load(run); {
		case errors.Is(err, coverage.ErrNotCollected):
			skipped = errors.Join(skipped, err)
		case err != nil:
			return nil, nil, err
		default:
			covered = append(covered, c)
		}
	}
	if len(covered) == 0 {
		return nil, nil, skipped
	}
	return covered, skipped, nil
}

func figures(c *coverage.Coverage, selection coverage.Selection, withUnreached bool) (string, error) {
	table, err := c.Figures(selection)
	if err != nil || !withUnreached {
		return "\n" + table, err
	}
	list, err := c.Unreached(selection)
	return "\n" + table + "\n" + list, err
}

func readDiff(path string) (*coverage.Diff, error) {
	switch path {
	case "":
		return nil, errors.New("--diff is empty: name a file, or - for standard input")
	case "-":
		return parseDiff("standard input", os.Stdin)
	}
	file, err := userfile.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--diff takes a file, or - for standard input: %w", err)
	}
	defer file.Close()
	return parseDiff(path, file)
}

func parseDiff(name string, input io.Reader) (*coverage.Diff, error) {
	diff, err := coverage.ReadDiff(input)
	if err != nil {
		return nil, fmt.Errorf("--diff: %s: %w", name, err)
	}
	return diff, nil
}
