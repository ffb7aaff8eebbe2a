package repro

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/step"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const (
	// expectLimit ends an expect on a cluster that never falls silent, as when its own command stirs it.
	expectLimit = 90 * time.Second
	// expectPause keeps the CLI from starving the agents.
	expectPause = 250 * time.Millisecond
)

// errUnmet ends the steps after a broken expect, since those that follow count on it.
var errUnmet = errors.New("an expectation was not met")

func (a Expect) run(p *interpreter) error {
	text, err := p.expand(a.Pattern)
	if err != nil {
		return err
	}
	pattern, err := regexp.Compile("(?m)" + text)
	if err != nil {
		return err
	}
	var end commandResult
	var next time.Time
	var failed error
	// A file may be about the CLI's own complaint, and then says so in its pattern.
	misspelt := func() bool { return end.misspelt() && (a.Not || !matchesComplaint(pattern, end.output)) }
	// What is not printed proves nothing unless the command had an answer to print.
	inDoubt := func() bool { return !pattern.MatchString(end.output) && !p.hadAnswer(end) }
	met := func() bool { return pattern.MatchString(end.output) != a.Not && !inDoubt() }
	deadline := time.Now().Add(expectLimit)
	_, err = p.Await(a.String(), step.Timeouts.SetUp, func() bool {
		time.Sleep(time.Until(next))
		end, failed = p.cli(a.Args)
		next = time.Now().Add(expectPause)
		return failed != nil || misspelt() || met() || next.After(deadline)
	})
	if err := p.checkExit(Either, end, cmp.Or(failed, err)); err != nil {
		return err
	}
	if misspelt() {
		return p.notUnderstood(end)
	} else if inDoubt() {
		return fmt.Errorf("no server answered; last %s", p.quote(end))
	}
	check := p.script.checkName(p.step.Line)
	if p.Made(check); met() {
		return nil
	}
	verb := wording.Either(a.Not, "still matches", "never matched")
	p.Broke(check, wording.Either(a.Not, "still-matches", "no-match"), history.Subject{}, fmt.Sprintf("line %d: the output of nomad %s %s %s; last %s", p.step.Line, phrase(a.Args...), verb, Quote(text), p.quote(end)))
	return errUnmet
}

// matchesComplaint reports whether a pattern matches the start of the words with which the CLI rejects its arguments.
func matchesComplaint(pattern *regexp.Regexp, output string) bool {
	match := pattern.FindStringIndex(output)
	return match != nil && slices.ContainsFunc(usageError.FindAllStringIndex(output, -1), func(complaint []int) bool {
		return match[0] <= complaint[0] && complaint[0] < match[1]
	})
}

// badTemplate matches the CLI's complaint about a -t template that can never work, whatever the cluster says.
var badTemplate = regexp.MustCompile(`template: \S*:\d+: |can't evaluate field`)

// hadAnswer is false if the command failed without a server's word: in a server's silence, or on a file or a template of its own.
// A panic of the CLI is Nomad's doing, and so is an answer.
func (p *interpreter) hadAnswer(end commandResult) bool {
	if usageError.MatchString(end.output) && !p.proxy.answered.Load() {
		return false // it printed its help, as for -h
	}
	if end.status == 0 || slices.ContainsFunc(strings.Split(end.output, "\n"), history.IsCrash) {
		return !p.proxy.unanswered.Load()
	}
	return !p.proxy.unanswered.Load() && p.proxy.answered.Load() && !strings.Contains(end.output, "No cluster leader") && !badTemplate.MatchString(end.output)
}

// checkName counts the expect lines, so that a known defect excuses only its own and outlasts an edit of the comments.
func (s *Script) checkName(line int) string {
	n := 0
	for _, step := range s.Steps {
		if _, ok := step.Action.(Expect); ok && step.Line <= line {
			n++
		}
	}
	return fmt.Sprint("expect-", n)
}
