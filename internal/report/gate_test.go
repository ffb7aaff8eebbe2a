package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

func TestGateText(t *testing.T) {
	d := verdict.Decision{Candidates: []*verdict.Run{newRun("out", "1.11.3", result("A/a", verdict.Pass))}}
	must.Eq(t, "SHIP: Nomad 1.11.3, sha256 abc (1 pass)\n", GateText(d))

	d.Candidates, d.Baseline = append(d.Candidates, newRun("out", "1.12.0")), newRun("old", "1.9.7")
	d.Reasons = []verdict.Reason{
		{Topic: verdict.TopicNoVerdict, Text: "interrupted"},
		{Topic: verdict.TopicFailed, Release: "1.12.0", Scenario: "A/b", Text: "two\nlines"},
	}
	must.Eq(t, `DO NOT SHIP: Nomad 1.11.3, sha256 abc (1 pass); Nomad 1.12.0, sha256 abc (nothing ran), against 1.9.7
Failed (1)
  1.12.0 A/b: two lines
No verdict (1)
  interrupted
`, GateText(d))
}

func TestGateTextIsShortAndMarkdownIsWhole(t *testing.T) {
	for topic, want := range map[verdict.Topic]int{
		verdict.TopicFailed: 20, verdict.TopicRegressed: 20, verdict.TopicAccepted: 20, verdict.TopicNoVerdict: maxReasons, verdict.TopicKnown: 0, verdict.TopicSame: 0,
	} {
		var d verdict.Decision
		for i := range 20 {
			d.Reasons = append(d.Reasons, verdict.Reason{Topic: topic, Text: fmt.Sprint("reason ", i, " \x1b[2J<img>")})
		}
		text, markdown := GateText(d), GateMarkdown(d)
		must.StrContains(t, text, string(topic)+" (20)")
		must.Eq(t, want, strings.Count(text, "reason"))
		must.Eq(t, 20, strings.Count(markdown, "\n- reason"))
		must.StrNotContains(t, text+markdown, "\x1b")
		must.StrContains(t, markdown, `\<img`)
	}
}
