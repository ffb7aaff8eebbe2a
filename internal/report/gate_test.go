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
	d.Remarks = []verdict.Remark{
		{Topic: verdict.Unjudged, Text: "interrupted"},
		{Topic: verdict.Failed, Release: "1.12.0", Scenario: "A/b", Text: "two\nlines"},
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
		verdict.Failed: 20, verdict.Regressed: 20, verdict.Accepted: 20, verdict.Unjudged: mostRemarks, verdict.Tolerated: 0, verdict.Same: 0,
	} {
		var d verdict.Decision
		for i := range 20 {
			d.Remarks = append(d.Remarks, verdict.Remark{Topic: topic, Text: fmt.Sprint("remark ", i, " \x1b[2J<img>")})
		}
		text, markdown := GateText(d), GateMarkdown(d)
		must.StrContains(t, text, string(topic)+" (20)")
		must.Eq(t, want, strings.Count(text, "remark"))
		must.Eq(t, 20, strings.Count(markdown, "\n- remark"))
		must.StrNotContains(t, text+markdown, "\x1b")
		must.StrContains(t, markdown, `\<img`)
	}
}
