// Package report shows results to people and to CI systems. It reads nothing but the results folder.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// maxRows limits each table of an explanation. The history has the rest.
const maxRows = 20

// maxRepros limits the repro files that an explanation names. The others are beside them.
const maxRepros = 4

// Line is a result in one line.
func Line(r verdict.Result) string {
	line := fmt.Sprintf("%-11s %s (%.1fs)", r.Verdict, Printable(r.Name), r.Seconds)
	if why := Headline(r); why != "" {
		line += ": " + why
	}
	return line
}

// Headline is the main reason for a verdict, in one line. A pass has none.
func Headline(r verdict.Result) string {
	text := r.Reason
	switch {
	case r.Verdict == verdict.Fail && len(r.Violations) > 0:
		v := r.Violations[max(0, slices.IndexFunc(r.Violations, verdict.Violation.Unlisted))]
		text = v.Check + ": " + v.Message
	case r.Verdict == verdict.Known:
		var notes []string
		for _, v := range r.Violations {
			if v.Known != nil && !slices.Contains(notes, v.Known.String()) {
				notes = append(notes, v.Known.String())
			}
		}
		text = strings.Join(notes, "; ")
	case r.Verdict == verdict.Fixed && len(r.Fixed) > 0:
		text = "this listed defect did not show: " + r.Fixed[0].String()
	}
	return Printable(wording.OneLine(text))
}

// Printable replaces control characters, so that a job's name or a log line cannot send escape codes to the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Explain describes in full a result that did not pass.
func Explain(run *verdict.Run, r verdict.Result) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	line("%s: %s on Nomad %s", strings.ToUpper(string(r.Verdict)), r.Name, run.Label())
	if r.Rule != "" {
		line("Rule: %s", r.Rule)
	}
	if r.Reason != "" {
		line("Could not go on: %s", indent(r.Reason))
	}
	if r.Untrusted && len(r.Violations) > 0 {
		line("What follows is not held against Nomad.")
	}
	var stated []string
	for _, v := range r.Violations[:min(len(r.Violations), maxRows)] {
		line("Broken at %s: %s: %s", history.Seconds(v.At), v.Check, indent(v.Message))
		if v.Kind != "" {
			line("  Kind: %s", v.Kind)
		}
		if !v.Own() && !slices.Contains(stated, v.Check) {
			line("  Invariant: %s", v.Rule)
			stated = append(stated, v.Check)
		}
		if v.Known != nil {
			line("  Known defect: %s", v.Known)
		}
	}
	for _, note := range r.Fixed {
		line("Listed, but did not show: %s", note)
	}
	text.WriteString(unchecked(r))
	if r.Folder != "" {
		if log, err := history.ReadFile(run.HistoryPath(r)); err == nil {
			text.WriteString(stepsTaken(log) + FinalState(log))
		}
		if _, err := os.Stat(filepath.Join(run.Path(r), "hosts")); err == nil {
			line("Debug logs: %s", filepath.Join(run.Path(r), "hosts", "*", "agent.log"))
		}
	}
	for _, repro := range r.Repros[:min(len(r.Repros), maxRepros)] {
		line("Repro file for %s: %s", describeRepro(repro), filepath.Join(run.Path(r), repro.File))
	}
	if r.Rerun != "" {
		line("Rerun: %s", r.Rerun)
	}
	return Printable(text.String())
}

func describeRepro(r verdict.Repro) string {
	text := wording.Either(r.Job == "", "all its jobs", r.Job+" alone")
	if r.Tried {
		text += wording.Either(r.Shows, ", which showed it again", ", which did not show it")
	}
	return text
}

func passDetail(run *verdict.Run, r verdict.Result) string {
	text := unchecked(r)
	if log, err := history.ReadFile(run.HistoryPath(r)); err == nil {
		text += table("Allocations", rows(log.Allocs.All))
	}
	return Printable(text + "Evidence: " + run.Path(r))
}

// unchecked has a line for each reason, since one reason can leave dozens of checks undecided.
func unchecked(r verdict.Result) (lines string) {
	var reasons []string
	checks := map[string][]string{}
	for _, u := range r.Unchecked {
		if checks[u.Reason] == nil {
			reasons = append(reasons, u.Reason)
		}
		checks[u.Reason] = append(checks[u.Reason], u.Check)
	}
	for _, reason := range reasons {
		lines += Printable(fmt.Sprintf("Unchecked: %s: %s\n", strings.Join(checks[reason], ", "), reason))
	}
	return lines
}

func indent(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ") }

func stepsTaken(log *history.Log) string {
	var steps []string
	for _, step := range log.MarksOf(history.Step) {
		steps = append(steps, fmt.Sprintf("%6s %s", history.Seconds(step.At), step.Value.Text))
	}
	return table("Steps", steps)
}

// FinalState lists a history's nodes, allocations, deployments and evaluations as they were last.
func FinalState(log *history.Log) string {
	return table("Nodes", rows(log.Nodes.All)) + table("Allocations", rows(log.Allocs.All)) +
		table("Deployments", rows(log.Deployments.All)) + table("Evaluations", rows(log.Evals.All))
}

func rows[T any](all []*history.Series[T]) []string {
	var lines []string
	for _, series := range all {
		line := fmt.Sprintf("%6s %v", history.Seconds(series.Born()), series.Last())
		if series.At(history.Forever) == nil {
			line += " [deleted]"
		}
		lines = append(lines, line)
	}
	return lines
}

func table(title string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	if len(lines) > maxRows {
		title += fmt.Sprintf(" (the last %d of %d)", maxRows, len(lines))
		lines = lines[len(lines)-maxRows:]
	}
	return title + ":\n  " + strings.Join(lines, "\n  ") + "\n"
}

// Tally counts results by verdict, such as "5 pass, 1 known".
func Tally(results []verdict.Result) string {
	counts := map[verdict.Verdict]int{}
	for _, r := range results {
		counts[r.Verdict]++
	}
	var parts []string
	for _, v := range verdict.All {
		if counts[v] > 0 {
			parts = append(parts, fmt.Sprint(counts[v], " ", v))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing ran")
}

// maxKnown is how many known results a summary lists. More would bury what is new.
const maxKnown = 5

// Summary lists the results that did not pass, and the scenarios that the target could not run.
func Summary(run *verdict.Run) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Nomad %s: %s\n", run.Label(), Tally(run.Results))
	results := slices.Clone(run.Results)
	slices.SortStableFunc(results, func(a, b verdict.Result) int { return cmp.Or(worstFirst(a, b), strings.Compare(a.Name, b.Name)) })
	untested := map[string][]string{}
	known := len(slices.DeleteFunc(slices.Clone(results), func(r verdict.Result) bool { return r.Verdict != verdict.Known }))
	for _, r := range results {
		switch {
		case r.Verdict == verdict.Pass, r.Verdict == verdict.Known && known > maxKnown:
		case r.Lacks == verdict.TargetLacks:
			untested[r.Reason] = append(untested[r.Reason], r.Name)
		default:
			fmt.Fprintf(&text, "  %s\n", Line(r))
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(untested)) {
		fmt.Fprintf(&text, "  NOT TESTED, since %s: %s\n", reason, strings.Join(slices.Compact(untested[reason]), ", "))
	}
	if known > maxKnown {
		fmt.Fprintf(&text, "  The %d known results met only listed defects, which the report describes.\n", known)
	}
	if run.StoppedAt != "" {
		fmt.Fprintf(&text, "  The run stopped at %s\n", wording.OneLine(run.StoppedAt))
	}
	if run.Interrupted {
		text.WriteString("  The run was interrupted.\n")
	}
	return Printable(text.String())
}

// Closing is what a run prints last.
func Closing(runs []*verdict.Run, out string) string {
	text := "\nReport: " + filepath.Join(out, HTMLName) + "\n"
	if len(runs) > 1 {
		text += "\n" + NewMatrix(runs).String() + "\n"
	}
	for _, run := range runs {
		text += Summary(run)
	}
	return text
}
