package repro

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// rule quotes the file's comment, if the file is one of ours. A user's comment may hold a secret.
func (s *Script) rule() string {
	rule := "The steps break no invariant and no expect line"
	if about := description(s.Comment); about != "" && s.ours {
		rule += fmt.Sprintf(" (%.300s)", strings.TrimSuffix(about, "."))
	}
	return rule + "."
}

// Description returns what the file's comment says that it is about.
func (s *Script) Description() string { return description(s.Comment) }

var labelLine = regexp.MustCompile(`^[\w-]+: `)

// description returns the first paragraph of prose in a comment, on one line, without labels like "upstream: 123".
func description(comment string) string {
	for paragraph := range strings.SplitSeq(comment, "\n\n") {
		prose := ""
		for line := range strings.SplitSeq(paragraph, "\n") {
			// A sentence that is wrapped just before a word with a colon looks like a label, but goes on to a full stop.
			if !labelLine.MatchString(line) || strings.HasSuffix(line, ".") {
				prose += line + " "
			}
		}
		if prose = wording.OneLine(prose); prose != "" {
			return prose
		}
	}
	return ""
}
