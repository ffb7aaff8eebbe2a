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
	// expectLimit ends an expect on a cluster that never falls silent, as when its own command causes events.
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
	var res commandResult
	var next time.Time
	var failed error
	// A usage error is an error of the step, unless the pattern expects it.
	badUsage := func() bool { return res.badUsage() && (a.Not || !matchesUsageError(pattern, res.output)) }
	// A missing match proves nothing unless the command got an answer.
	inconclusive := func() bool { return !pattern.MatchString(res.output) && !res.hadAnswer() }
	met := func() bool { return pattern.MatchString(res.output) != a.Not && !inconclusive() }
	deadline := time.Now().Add(expectLimit)
	_, err = p.Await(a.String(), step.Timeouts.SetUp, func() bool {
		time.Sleep(time.Until(next))
		res, failed = a.Command.execute(p)
		next = time.Now().Add(expectPause)
		return failed != nil || badUsage() || met() || next.After(deadline)
	})
	if err := p.checkExit(Either, res, cmp.Or(failed, err)); err != nil {
		return err
	}
	if res.onHost && (badUsage() || inconclusive()) {
		return fmt.Errorf("the command was not found, not understood or not answered, so its output proves nothing; last %s", p.quote(res))
	} else if badUsage() {
		return p.notUnderstood(res)
	} else if inconclusive() {
		return fmt.Errorf("no server answered; last %s", p.quote(res))
	}
	check := p.script.checkName(p.step.Line)
	if p.Made(check); met() {
		return nil
	}
	verb := wording.Either(a.Not, "still matches", "never matched")
	p.Broke(check, wording.Either(a.Not, "still-matches", "no-match"), history.Subject{}, fmt.Sprintf("line %d: the output of %s %s %s; last %s", p.step.Line, a.Command, verb, Quote(text), p.quote(res)))
	return errUnmet
}

// matchesUsageError reports whether a pattern matches the start of the CLI's usage error.
func matchesUsageError(pattern *regexp.Regexp, output string) bool {
	match := pattern.FindStringIndex(output)
	return match != nil && slices.ContainsFunc(usageError.FindAllStringIndex(output, -1), func(usage []int) bool {
		return match[0] <= usage[0] && usage[0] < match[1]
	})
}

// badTemplate matches the CLI's error for a -t template that can never work, whatever the cluster returns.
var badTemplate = regexp.MustCompile(`template: \S*:\d+: |can't evaluate field`)

// neverRan matches what a host's shell prints for a command that it cannot run, also in a pipeline, and what nomad prints there with no agent or leader.
var neverRan = regexp.MustCompile(`(?m)^\S*sh: (line )?\d+: .*(not found|[Ss]yntax error)|^Error .*(connection refused|No cluster leader|no servers)`)

// hadAnswer reports whether the output is Nomad's answer, and not due to an unreachable server, a bad file or a bad
// template. A panic of the CLI is Nomad's doing, so it counts as an answer.
func (res commandResult) hadAnswer() bool {
	if res.onHost {
		return res.status != commandNotFound && !neverRan.MatchString(res.output) && !usageError.MatchString(res.output) && !badTemplate.MatchString(res.output)
	}
	if usageError.MatchString(res.output) && !res.answered {
		return false // it printed its help, as for -h
	}
	if res.status == 0 || slices.ContainsFunc(strings.Split(res.output, "\n"), history.IsCrash) {
		return !res.unanswered
	}
	return !res.unanswered && res.answered && !strings.Contains(res.output, "No cluster leader") && !badTemplate.MatchString(res.output)
}

// checkName numbers the expect lines, so that a known defect matches only one, and survives an edit of the comments.
func (s *Script) checkName(line int) string {
	n := 0
	for _, step := range s.Steps {
		if _, ok := step.Action.(Expect); ok && step.Line <= line {
			n++
		}
	}
	return fmt.Sprint("expect-", n)
}
