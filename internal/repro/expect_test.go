package repro

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestOnlyAnAnswerIsJudged(t *testing.T) {
	for name, c := range map[string]struct {
		end                 commandResult
		reached, timedOut   bool
		misspelt, hadAnswer bool
	}{
		"an answer":                 {end: commandResult{output: "ready"}, reached: true, hadAnswer: true},
		"a server's refusal":        {end: commandResult{output: "No job(s) with prefix", status: 1}, reached: true, hadAnswer: true},
		"a command with no server":  {end: commandResult{output: "Nomad v1.11.3"}, hadAnswer: true},
		"help that was asked for":   {end: commandResult{output: "Usage: nomad job run"}},
		"a panic of the CLI":        {end: commandResult{output: "panic: boom\n\ngoroutine 1", status: 2}, hadAnswer: true},
		"a mistyped command":        {end: commandResult{output: "Usage: nomad node <subcommand>", status: 1}, misspelt: true},
		"a flag of another release": {end: commandResult{output: "flag provided but not defined: -json\n", status: 1}, misspelt: true},
		"a missing argument":        {end: commandResult{output: "This command takes one argument\nFor additional help try 'nomad job stop -help'", status: 1}, misspelt: true},
		"a mistake in the job":      {end: commandResult{output: "Error getting job struct", status: 1}},
		"a mistake in a template":   {end: commandResult{output: `template: :1: function "x" not defined`, status: 1}, reached: true},
		"no leader":                 {end: commandResult{output: "500 (No cluster leader)", status: 1}, reached: true},
		"no server":                 {end: commandResult{output: "502", status: 1}, timedOut: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := &interpreter{proxy: new(proxy)}
			p.proxy.answered.Store(c.reached)
			p.proxy.unanswered.Store(c.timedOut)
			must.Eq(t, c.misspelt, c.end.misspelt())
			must.Eq(t, c.hadAnswer, p.hadAnswer(c.end))
		})
	}
}
