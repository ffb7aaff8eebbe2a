package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

var markdownSyntax = regexp.MustCompile("[\\\\`*\\[\\]<>|&~$!#@]|\\b_|_\\b")

// MarkdownText escapes text for Markdown, and puts it on one line.
func MarkdownText(text string) string {
	return markdownSyntax.ReplaceAllString(Printable(wording.OneLine(text)), `\$0`)
}

// MarkdownTable returns a table with every cell escaped. The first row is the heading.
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

func markdownSummary(runs []*verdict.Run, loadErr error) (text string) {
	if loadErr != nil {
		text += "**Some results cannot be read:** " + MarkdownText(loadErr.Error()) + "\n\n"
	}
	if len(runs) > 1 {
		text += markdownMatrix(NewMatrix(runs)) + "\n"
	}
	for _, run := range runs {
		text += markdownRun(run) + "\n"
	}
	return text + markdownClosing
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
		if lines = slices.Compact(lines); len(lines) > maxRows {
			lines = append(lines[:maxRows], fmt.Sprintf("- and %d more\n", len(lines)-maxRows))
		}
		list := strings.Join(lines, "")
		switch {
		case list == "":
		case v == verdict.Known || v == verdict.Unsupported: // these are expected, so collapse them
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

func markdownMatrix(m Matrix) string {
	rows := [][]string{slices.Concat([]string{"Scenario"}, m.Releases, []string{"Changes"})}
	for _, row := range m.Rows {
		if slices.ContainsFunc(row.Verdicts, func(v verdict.Verdict) bool { return v != verdict.Pass }) {
			rows = append(rows, row.cells())
		}
	}
	text := "## Releases compared\n"
	if len(rows) > 1 {
		text += "\n" + MarkdownTable(rows)
	}
	if passed := len(m.Rows) - len(rows[1:]); passed > 0 {
		text += fmt.Sprintf("\nScenarios that passed on every release: %d.\n", passed)
	}
	return text
}

func clip(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
