// Package wording has small helpers for formatting text.
package wording

import (
	"fmt"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./:,+-]+$`)

// Quote makes text one word for a POSIX shell.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Count returns "1 noun" or "n nouns".
func Count(n int, noun string) string {
	return fmt.Sprint(n, " ", noun, Either(n == 1, "", "s"))
}

func Either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// MarkdownTable lays out cells that are Markdown already. The first row is the heading.
func MarkdownTable(rows [][]string) string {
	var text strings.Builder
	for i, row := range rows {
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return text.String()
}

// OneLine collapses each run of white space into one space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// SplitList splits a comma-separated list, and drops spaces and empty items.
func SplitList(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
