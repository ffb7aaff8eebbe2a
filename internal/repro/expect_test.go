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
		"an answer":                     {result: commandResult{output: "ready"}, reached: true, hadAnswer: true},
		"a server's refusal":            {result: commandResult{output: "No job(s) with prefix", status: 1}, reached: true, hadAnswer: true},
		"a command with no server":      {result: commandResult{output: "Nomad v1.11.3"}, hadAnswer: true},
		"help that was asked for":       {result: commandResult{output: "Usage: nomad job run"}},
		"a panic of the CLI":            {result: commandResult{output: "panic: boom\n\ngoroutine 1", status: 2}, hadAnswer: true},
		"a mistyped command":            {result: commandResult{output: "Usage: nomad node <subcommand>", status: 1}, badUsage: true},
		"a flag of another release":     {result: commandResult{output: "flag provided but not defined: -json\n", status: 1}, badUsage: true},
		"a missing argument":            {result: commandResult{output: "This command takes one argument\nFor additional help try 'nomad job stop -help'", status: 1}, badUsage: true},
		"a mistake in the job":          {result: commandResult{output: "Error getting job struct", status: 1}},
		"a mistake in a template":       {result: commandResult{output: `template: :1: function "x" not defined`, status: 1}, reached: true},
		"no leader":                     {result: commandResult{output: "500 (No cluster leader)", status: 1}, reached: true},
		"a host's file that is missing": {result: commandResult{output: "cat: a: No such file or directory", status: 1, onHost: true}, hadAnswer: true},
		"a typo on a host":              {result: commandResult{output: "/bin/sh: 1: cta: not found\n0\n", onHost: true}},
		"a quote left open on a host":   {result: commandResult{output: "/bin/sh: 1: Syntax error: Unterminated quoted string", status: 2, onHost: true}},
		"no agent on a host":            {result: commandResult{output: "Error querying node status: dial tcp 127.0.0.1:4646: connect: connection refused", status: 1, onHost: true}},
		"no server":                     {result: commandResult{output: "502", status: 1}, timedOut: true},
	} {
		t.Run(name, func(t *testing.T) {
			c.result.answered, c.result.unanswered = c.reached, c.timedOut
			must.Eq(t, c.badUsage, c.result.badUsage())
			must.Eq(t, c.hadAnswer, c.result.hadAnswer())
		})
	}
}
