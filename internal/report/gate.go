package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// mostRemarks keeps the gate's answer in the terminal to a few lines; the Markdown has them all.
const mostRemarks = 8

func gateHeadline(d verdict.Decision) string {
	text := [...]string{"SHIP", "DO NOT SHIP", "NO VERDICT"}[d.ExitStatus()]
	separator := ":"
	for _, run := range d.Candidates {
		text += fmt.Sprintf("%s Nomad %s, sha256 %.12s (%s)", separator, run.Label(), run.Nomad.Hash(), Tally(run.Results))
		separator = ";"
	}
	if d.Baseline != nil {
		text += ", against " + d.Baseline.Label()
	}
	return text
}

func remarkText(d verdict.Decision, r verdict.Remark) string {
	subject := r.Scenario
	if len(d.Candidates) > 1 {
		subject = strings.TrimSpace(r.Release + " " + subject)
	}
	return strings.TrimPrefix(subject+": "+wording.OneLine(r.Text), ": ")
}

// GateText is the gate's answer for a terminal.
func GateText(d verdict.Decision) string {
	text := gateHeadline(d) + "\n"
	for _, topic := range verdict.Topics {
		remarks := d.About(topic)
		if len(remarks) == 0 {
			continue
		}
		text += fmt.Sprintf("%s (%d)\n", topic, len(remarks))
		if topic == verdict.Same || topic == verdict.Tolerated && len(remarks) > mostRemarks {
			continue
		}
		for i, r := range remarks {
			// Whatever stops a release, or was waved through, is always named.
			if i == mostRemarks && (topic == verdict.Unjudged || topic == verdict.Noted || topic == verdict.Unchecked) {
				text += fmt.Sprintf("  and %d more\n", len(remarks)-i)
				break
			}
			text += fmt.Sprintf("  %.240s\n", remarkText(d, r))
		}
	}
	return Printable(text)
}

// GateMarkdown is the gate's answer for a CI summary.
func GateMarkdown(d verdict.Decision) string {
	text := "## " + MarkdownText(gateHeadline(d)) + "\n"
	for _, topic := range verdict.Topics {
		remarks := d.About(topic)
		if len(remarks) > 0 {
			text += fmt.Sprintf("\n### %s (%d)\n\n", topic, len(remarks))
		}
		for _, r := range remarks {
			text += "- " + MarkdownText(remarkText(d, r)) + "\n"
		}
	}
	return text
}

// NoVerdictMarkdown is the answer of a gate that did not get as far as a decision.
func NoVerdictMarkdown(why string) string { return "## NO VERDICT\n\n" + MarkdownText(why) + "\n" }

var gateHeading = regexp.MustCompile(`^## (SHIP|DO NOT SHIP|NO VERDICT)\b`)

// GateAnswerIn returns the answer in a file that the gate wrote. foreign says that there is a file, and that it is not the gate's.
func GateAnswerIn(path string) (answer string, foreign bool) {
	text := head(path)
	if match := gateHeading.FindStringSubmatch(text); match != nil {
		return match[1], false
	}
	return "", occupied(path)
}
