package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

var markdownSyntax = regexp.MustCompile("[\\\\`*\\[\\]<>|&~$!#@]|\\b_|_\\b")

// MarkdownText keeps users' text as text, on one line.
func MarkdownText(text string) string {
	return markdownSyntax.ReplaceAllString(Printable(wording.OneLine(text)), `\$0`)
}

// MarkdownTable keeps each cell as text. The first row is the heading.
func MarkdownTable(rows [][]string) string {
	escaped := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			escaped[i] = append(escaped[i], MarkdownText(cell))
		}
	}
	return wording.MarkdownTable(escaped)
}

const markdownClosing = "Timelines and evidence are in `" + HTMLName + "`.\n"

// markdownSummary is a run's summary for a CI system.
func markdownSummary(runs []*verdict.Run, unread error) string {
	var sections []string
	if unread != nil {
		sections = append(sections, "**Some results cannot be read:** "+MarkdownText(unread.Error())+"\n")
	}
	if len(runs) > 1 {
		sections = append(sections, markdownMatrix(NewMatrix(runs)))
	}
	for _, run := range runs {
		sections = append(sections, markdownRun(run))
	}
	return strings.Join(append(sections, markdownClosing), "\n")
}

func markdownRun(run *verdict.Run) string {
	text := fmt.Sprintf("## Nomad %s: %s\n", MarkdownText(run.Label()), Tally(run.Results))
	if run.Interrupted {
		text += "\n**The run was interrupted.**\n"
	}
	for _, v := range verdict.All {
		var lines []string
		for _, r := range slices.Concat(families(run.Results)...) {
			if r.Verdict == v && v != verdict.Pass {
				lines = append(lines, fmt.Sprintf("- **%s** %s\n", v, MarkdownText(r.Name+": "+clip(Headline(r), 300))))
			}
		}
		if lines = slices.Compact(lines); len(lines) > mostRows {
			lines = append(lines[:mostRows], fmt.Sprintf("- and %d more\n", len(lines)-mostRows))
		}
		list := strings.Join(lines, "")
		switch {
		case list == "":
		case v == verdict.Known || v == verdict.Unsupported: // expected, so folded away
			text += fmt.Sprintf("\n<details><summary>%s</summary>\n\n%s\n</details>\n", v, list)
		default:
			text += "\n" + list
		}
	}
	if omissions := verdict.UncheckedIn(run.Results); len(omissions) > 0 {
		text += fmt.Sprintf("\n### Unchecked (%d)\n\n", len(omissions))
		for _, o := range omissions {
			text += "- " + MarkdownText(clip(o.String(), 300)) + "\n"
		}
	}
	return text
}

// markdownMatrix leaves out the scenarios that passed everywhere.
func markdownMatrix(m Matrix) string {
	rows, passed := [][]string{slices.Concat([]string{"Scenario"}, m.Releases, []string{"Changes"})}, 0
	for _, row := range m.Rows {
		if !slices.ContainsFunc(row.Verdicts, func(v verdict.Verdict) bool { return v != verdict.Pass }) {
			passed++
			continue
		}
		cells := []string{row.Name}
		for _, v := range row.Verdicts {
			cells = append(cells, cmp.Or(string(v), "-"))
		}
		rows = append(rows, append(cells, row.Story()))
	}
	text := "## Releases compared\n"
	if len(rows) > 1 {
		text += "\n" + MarkdownTable(rows)
	}
	if passed > 0 {
		text += fmt.Sprintf("\nScenarios that passed on every release: %d.\n", passed)
	}
	return text
}

// clip shortens a text to at most so many characters.
func clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}
