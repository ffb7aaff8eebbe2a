package compare

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// particulars are the parts of Nomad's messages that differ from run to run, with what stands for each.
var particulars = []struct {
	pattern *regexp.Regexp
	general string
}{
	{regexp.MustCompile(`\[redacted [0-9a-f]+\]`), "TEXT"},
	{launched, "/LAUNCHED"},
	{regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{8}\b`), "ID"},
	{regexp.MustCompile(`\b\d{4}-\d\d-\d\d[T ][\d:.]+(Z| ?[+-][\d:]+( \w+)?)?`), "TIME"},
	{regexp.MustCompile(`\b\d+\.\d+\.\d+\.\d+\b`), "IP"},
	// A duration with a fraction has been measured, or has had jitter added.
	{regexp.MustCompile(`\b(\d+h)?(\d+m)?\d+\.\d+(ms|µs|s)`), "DURATION"},
	{regexp.MustCompile(`\d{5,}`), "N"},
}

// generalise makes a message the same in every run.
func generalise(text string) string {
	if strings.ContainsAny(text, "0123456789[") {
		for _, p := range particulars {
			text = p.pattern.ReplaceAllString(text, p.general)
		}
	}
	return wording.OneLine(text)
}

// replaceWord replaces old where it is not a part of a longer word.
func replaceWord(text, old, replacement string) string {
	before, after, found := strings.Cut(text, old)
	if !found || old == "" {
		return text
	}
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	if unicode.IsLetter(previous) || unicode.IsLetter(next) {
		return before + old + replaceWord(after, old, replacement)
	}
	return before + replacement + replaceWord(after, old, replacement)
}

// with joins a value and the details that are not empty.
func with(value string, details ...string) string {
	for _, detail := range details {
		if detail != "" {
			value += ", " + detail
		}
	}
	return value
}

func when(condition bool, text string) string { return wording.Either(condition, text, "") }
