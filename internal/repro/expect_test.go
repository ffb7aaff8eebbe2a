package repro

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestOnlyAnAnswerIsJudged(t *testing.T) {
	for name, c := range map[string]struct {
		end                 ending
		reached, timedOut   bool
		misspelt, hadAnswer bool
	}{
		"an answer":                 {end: ending{"ready", 0}, reached: true, hadAnswer: true},
		"a server's refusal":        {end: ending{"No job(s) with prefix", 1}, reached: true, hadAnswer: true},
		"a command with no server":  {end: ending{"Nomad v1.11.3", 0}, hadAnswer: true},
		"help that was asked for":   {end: ending{"Usage: nomad job run", 0}, hadAnswer: true},
		"a panic of the CLI":        {end: ending{"panic: boom\n\ngoroutine 1", 2}, hadAnswer: true},
		"a mistyped command":        {end: ending{"Usage: nomad node <subcommand>", 1}, misspelt: true},
		"a flag of another release": {end: ending{"flag provided but not defined: -json\n", 1}, misspelt: true},
		"a missing argument":        {end: ending{"This command takes one argument\nFor additional help try 'nomad job stop -help'", 1}, misspelt: true},
		"a mistake in the job":      {end: ending{"Error getting job struct", 1}},
		"a mistake in a template":   {end: ending{`template: :1: function "x" not defined`, 1}, reached: true},
		"no leader":                 {end: ending{"500 (No cluster leader)", 1}, reached: true},
		"no server":                 {end: ending{"502", 1}, timedOut: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := &performance{proxy: new(proxy)}
			p.proxy.answered.Store(c.reached)
			p.proxy.unanswered.Store(c.timedOut)
			must.Eq(t, c.misspelt, c.end.misspelt())
			must.Eq(t, c.hadAnswer, p.hadAnswer(c.end))
		})
	}
}
