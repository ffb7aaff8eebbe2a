package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// maxReasons limits the less important topics in the terminal. The Markdown lists every reason.
const maxReasons = 8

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

func reasonText(d verdict.Decision, r verdict.Reason) string {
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
		reasons := d.About(topic)
		if len(reasons) == 0 {
			continue
		}
		text += fmt.Sprintf("%s (%d)\n", topic, len(reasons))
		if topic == verdict.TopicSame || topic == verdict.TopicKnown && len(reasons) > maxReasons {
			continue
		}
		for i, r := range reasons {
			// Failures, regressions and accepted violations are always listed in full.
			if i == maxReasons && (topic == verdict.TopicNoVerdict || topic == verdict.TopicNotes || topic == verdict.TopicUnchecked) {
				text += fmt.Sprintf("  and %d more\n", len(reasons)-i)
				break
			}
			text += fmt.Sprintf("  %.240s\n", reasonText(d, r))
		}
	}
	for _, c := range d.Comparisons {
		text += nextSteps(c, func(block string) string { return block })
	}
	return Printable(text)
}

// GateMarkdown is the gate's answer for a CI summary.
func GateMarkdown(d verdict.Decision) string {
	text := "## " + MarkdownText(gateHeadline(d)) + "\n"
	for _, topic := range verdict.Topics {
		reasons := d.About(topic)
		if len(reasons) > 0 {
			text += fmt.Sprintf("\n### %s (%d)\n\n", topic, len(reasons))
		}
		for _, r := range reasons {
			text += "- " + MarkdownText(reasonText(d, r)) + "\n"
		}
	}
	for _, c := range d.Comparisons {
		// An indented block is code, whatever it holds.
		text += nextSteps(c, func(block string) string {
			return "    " + strings.ReplaceAll(strings.TrimSpace(Printable(block)), "\n", "\n    ") + "\n"
		})
	}
	return text
}

// NoVerdictMarkdown is the answer of a gate that stopped before it could decide.
func NoVerdictMarkdown(why string) string { return "## NO VERDICT\n\n" + MarkdownText(why) + "\n" }

var gateHeading = regexp.MustCompile(`^## (SHIP|DO NOT SHIP|NO VERDICT)\b`)

// GateAnswerIn returns the answer in a file that the gate wrote. foreign is true if something else wrote the file.
func GateAnswerIn(path string) (answer string, foreign bool) {
	head, inUse := peek(path)
	if match := gateHeading.FindStringSubmatch(head); match != nil {
		return match[1], false
	}
	return "", inUse
}
