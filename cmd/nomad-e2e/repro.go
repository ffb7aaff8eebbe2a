package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/repro"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func (a *app) reproCommand() *cobra.Command {
	var count int
	var standIn, bisect bool
	cmd := &cobra.Command{
		Use:   "repro FILE...",
		Short: "Run the steps of a bug report, and say which releases have the bug",
		Long: "Run repro files on real clusters, and say which releases have the bug. No defect counts as known. Exits as run does.\n" +
			"A repro file runs programs, like a script: read one before you run it.",
		Example: "  nomad-e2e repro bug.txtar --nomad 1.6.3,1.9.7,1.11.3",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			if count < 1 {
				return errors.New("--count must be at least 1")
			}
			if bisect && len(wording.SplitList(a.config.Releases)) > 1 {
				return errors.New("--bisect takes one build")
			}
			return a.repro(paths, count, standIn, bisect)
		},
	}
	a.releaseFlags(cmd, "versions or paths of binaries, separated by commas")
	a.clusterFlags(cmd)
	cmd.Flags().IntVar(&count, "count", 1, "run each file this many times")
	cmd.Flags().BoolVar(&standIn, "stand-in", false, "replace what jobs need and local hosts lack, such as Docker, Consul and Vault")
	cmd.Flags().BoolVar(&bisect, "bisect", false, "exit as git bisect run wants: 0 if no bug shows, 1 if one does, 125 for no verdict")
	return cmd
}

// skipCommit is the exit status at which git bisect run leaves a commit out. It takes 2 for a bad commit.
const skipCommit = 125

// bisecting reads the arguments itself, since a usage error can end their parsing before it reaches the flag.
func bisecting(args []string) bool {
	return slices.Contains(args, "--bisect") || slices.Contains(args, "--bisect=true")
}

func (a *app) repro(paths []string, count int, standIn, bisect bool) error {
	var scripts []*repro.Script
	var errs error
	for _, path := range paths {
		script, err := repro.Load(path)
		scripts, errs = append(scripts, script), errors.Join(errs, err)
	}
	if errs != nil {
		return errs
	}
	a.config = a.config.ForRepro()
	session, err := runner.Open(a.config, nil, os.Stdout)
	if err != nil {
		return err
	}
	session.ForgetDefects()

	var cases []runner.Case
	var mu sync.Mutex
	var notes []string
	for i, name := range reproNames(paths) {
		if err := scripts[i].Prepare(session); err != nil {
			session.Close()
			return err
		}
		c := scripts[i].Case(name, repro.Options{StandIn: standIn, Dropped: func(note string) {
			mu.Lock()
			defer mu.Unlock()
			if note = fmt.Sprintf("In %s, %s", paths[i], note); !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}})
		if c.Command = "repro " + wording.Quote(a.config.Path(paths[i])); standIn {
			c.Command += " --stand-in"
		}
		c.DetailOnPass = true
		cases = append(cases, c)
	}
	session.RunAll(session.Everywhere(cases, count), os.Stdout)
	mu.Lock()
	for _, note := range notes {
		fmt.Println(report.Printable(note))
	}
	mu.Unlock()
	a.status = session.Close()
	// A file that could not run might have shown the bug.
	if bisect && a.status == 0 && slices.ContainsFunc(session.Runs[0].Results, func(r verdict.Result) bool { return !r.Verdict.Judged() }) {
		a.status = skipCommit
	}
	fmt.Print(bugSummary(session.Runs))
	return nil
}

// reproNames names each file's results. Files with the same name get their folder as a prefix, or else a number.
func reproNames(paths []string) []string {
	var names []string
	for _, path := range paths {
		name := repro.Name(path)
		sameName := func(other string) bool { return repro.Name(other) == name && filepath.Dir(other) != filepath.Dir(path) }
		if folder := filepath.Base(filepath.Dir(path)); slices.ContainsFunc(paths, sameName) && filepath.IsLocal(folder) && folder != "." {
			name = folder + "-" + name
		}
		for base, n := name, 2; slices.Contains(names, name); n++ {
			name = fmt.Sprint(base, "-", n)
		}
		names = append(names, name)
	}
	return names
}

func bugSummary(runs []*verdict.Run) string {
	matrix, text := report.NewMatrix(runs), ""
	for _, row := range matrix.Rows {
		var shows, holds, unjudged, parts []string
		for i, label := range matrix.Releases {
			results := runs[slices.IndexFunc(runs, func(run *verdict.Run) bool { return run.Label() == label })].Of(row.Name)
			switch broke := slices.DeleteFunc(slices.Clone(results), func(r verdict.Result) bool { return !r.Broke() }); {
			case len(broke) > 0 && len(results) > 1:
				shows = append(shows, fmt.Sprintf("%s (%d of %d runs)", label, len(broke), len(results)))
			case len(broke) > 0:
				shows = append(shows, label)
			case row.Verdicts[i] == verdict.Pass:
				holds = append(holds, label)
			default:
				unjudged = append(unjudged, label)
			}
		}
		say := func(what string, releases []string) {
			if len(releases) > 0 {
				parts = append(parts, what+" on "+strings.Join(releases, ", "))
			}
		}
		say("the bug shows", shows)
		say("no bug shows", holds)
		say("no verdict", unjudged)
		text += report.Printable(row.Name) + ": " + strings.Join(parts, "; ") + "\n"
	}
	return text
}
