package report

import (
	"regexp"
	"strings"
)

var markdownSyntax = regexp.MustCompile("[\\\\`*\\[\\]<>|&~$!#@]|\\b_|_\\b")

// markdownText keeps users' text as text, on one line.
func markdownText(text string) string {
	return markdownSyntax.ReplaceAllString(printable(strings.Join(strings.Fields(text), " ")), `\$0`)
}
