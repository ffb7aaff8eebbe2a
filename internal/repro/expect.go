package repro

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/runner"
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

func (a Expect) perform(p *performance) error {
	text, err := p.expand(a.Pattern)
	if err != nil {
		return err
	}
	pattern, err := regexp.Compile("(?m)" + text)
	if err != nil {
		return err
	}
	var end ending
	var next time.Time
	var failed error
	inDoubt := func() bool { return a.Not && !p.hadAnswer(end) }
	met := func() bool { return pattern.MatchString(end.output) != a.Not && !inDoubt() }
	deadline := time.Now().Add(expectLimit)
	_, err = p.Await(a.String(), runner.Timeouts.SetUp, func() bool {
		time.Sleep(time.Until(next))
		end, failed = p.cli(a.Args)
		next = time.Now().Add(expectPause)
		return failed != nil || met() || next.After(deadline)
	})
	if err := p.conclude(Either, end, cmp.Or(failed, err)); err != nil {
		return err
	}
	if inDoubt() {
		return fmt.Errorf("no server answered; last %s", end.quoted())
	}
	check := p.script.checkName(p.step.Line)
	if p.Made(check); met() {
		return nil
	}
	verb := wording.Either(a.Not, "still matches", "never matched")
	p.Broke(check, fmt.Sprintf("line %d: the output of nomad %s %s %s; last %s", p.step.Line, phrase(a.Args...), verb, Quote(text), end.quoted()))
	return errUnmet
}

// hadAnswer is false for a server's silence, and for a CLI that only printed its usage. That those do not match proves nothing.
func (p *performance) hadAnswer(end ending) bool {
	return !p.proxy.unanswered.Load() && (end.status == 0 || p.proxy.answered.Load() && !strings.Contains(end.output, "No cluster leader"))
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
