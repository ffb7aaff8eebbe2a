package repro

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestOnlyAnAnswerIsJudged(t *testing.T) {
	for name, c := range map[string]struct {
		result              commandResult
		reached, timedOut   bool
		badUsage, hadAnswer bool
	}{
		"an answer":                 {result: commandResult{output: "ready"}, reached: true, hadAnswer: true},
		"a server's refusal":        {result: commandResult{output: "No job(s) with prefix", status: 1}, reached: true, hadAnswer: true},
		"a command with no server":  {result: commandResult{output: "Nomad v1.11.3"}, hadAnswer: true},
		"help that was asked for":   {result: commandResult{output: "Usage: nomad job run"}},
		"a panic of the CLI":        {result: commandResult{output: "panic: boom\n\ngoroutine 1", status: 2}, hadAnswer: true},
		"a mistyped command":        {result: commandResult{output: "Usage: nomad node <subcommand>", status: 1}, badUsage: true},
		"a flag of another release": {result: commandResult{output: "flag provided but not defined: -json\n", status: 1}, badUsage: true},
		"a missing argument":        {result: commandResult{output: "This command takes one argument\nFor additional help try 'nomad job stop -help'", status: 1}, badUsage: true},
		"a mistake in the job":      {result: commandResult{output: "Error getting job struct", status: 1}},
		"a mistake in a template":   {result: commandResult{output: `template: :1: function "x" not defined`, status: 1}, reached: true},
		"no leader":                 {result: commandResult{output: "500 (No cluster leader)", status: 1}, reached: true},
		"no server":                 {result: commandResult{output: "502", status: 1}, timedOut: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := &interpreter{proxy: new(proxy)}
			p.proxy.answered.Store(c.reached)
			p.proxy.unanswered.Store(c.timedOut)
			must.Eq(t, c.badUsage, c.result.badUsage())
			must.Eq(t, c.hadAnswer, p.hadAnswer(c.result))
		})
	}
}
