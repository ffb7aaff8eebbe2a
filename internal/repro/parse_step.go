package repro

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/fault"
)

func (s *Step) parse(line string) error {
	for strings.HasPrefix(line, "[") {
		constraint, rest, closed := strings.Cut(line[1:], "]")
		if !closed {
			return errors.New("the [ of a version constraint is not closed")
		}
		s.When, line = append(s.When, strings.TrimSpace(constraint)), strings.TrimSpace(rest)
	}
	outcome := Succeeds
	verb, rest, err := cutWord(line)
	if prefix := Outcome(verb); prefix == Fails || prefix == Either {
		outcome = prefix
		verb, rest, err = cutWord(rest)
	}
	switch {
	case err != nil:
		return err
	case verb == "":
		return errors.New("a step must follow")
	case outcome != Succeeds && verb != "nomad" && verb != "on" && (verb != "expect" || outcome == Either):
		return fmt.Errorf("%s cannot come before %.40q: ! goes with nomad, expect and on, and ? with nomad and on", outcome, verb)
	case verb == "expect":
		s.Action, err = parseExpect(outcome, rest)
	default:
		s.Action, err = parseLine(outcome, verb, rest)
	}
	return err
}

func parseExpect(outcome Outcome, line string) (Action, error) {
	pattern, line, err := cutWord(line)
	verb, line, verbErr := cutWord(line)
	if err := cmp.Or(err, verbErr); err != nil {
		return nil, err
	} else if verb != "nomad" && verb != "on" {
		return nil, usage("expect REGEXP nomad ARGS or expect REGEXP on HOST COMMAND, with single quotes around a REGEXP that holds spaces")
	}
	command, err := parseLine(Succeeds, verb, line)
	if err != nil {
		return nil, err
	}
	return Expect{outcome == Fails, pattern, command.(Command)}, nil
}

func parseLine(outcome Outcome, verb Word, rest string) (Action, error) {
	if verb == "on" {
		// The rest is the shell's to split.
		host, command, err := cutWord(rest)
		if command = strings.TrimSpace(command); err == nil && (command == "" || command[0] == '#') {
			err = usage("on HOST COMMAND")
		}
		return On{outcome, host, command}, err
	}
	args, err := splitWords(rest)
	if err != nil {
		return nil, err
	}
	return parseAction(outcome, verb, args)
}

func usage(form string) error { return errors.New("write " + form) }

func parseAction(outcome Outcome, verb Word, args []Word) (Action, error) {
	n := len(args)
	if v := fault.Named(string(verb)); v != nil {
		if n > 0 {
			do := Do{v, args[0], append([]Word(nil), args[1:]...)}
			if _, ok := do.options(); ok {
				return do, nil
			}
		}
		return nil, usage(joinWords(v.Name, "HOST", v.Syntax))
	}
	switch verb {
	case "nomad":
		if n == 0 {
			return nil, usage("nomad ARGS")
		}
		return Nomad{outcome, args}, nil
	case "await":
		return parseAwait(args)
	case "pick":
		if n == 2 && Kind(args[1]).isServer() || n == 3 && slices.Contains([]Kind{Alloc, Node, Deployment, Volume}, Kind(args[1])) {
			return Pick{args[0].text(), Kind(args[1]), append(args, "")[2]}, nil
		}
		return nil, usage("pick NAME alloc|node|deployment JOB, pick NAME volume VOLUME, or pick NAME leader|follower")
	case "settle", "together", "end":
		if n != 0 {
			return nil, usage(string(verb) + " alone")
		}
		return map[Word]Action{"settle": Settle{}, "together": Together{}, "end": End{}}[verb], nil
	case "sleep":
		duration, err := time.ParseDuration(Word(joinWords(args...)).text())
		if err != nil {
			return nil, usage("sleep DURATION, such as 500ms or 5s")
		}
		return Sleep{duration}, nil
	case "cluster":
		return nil, errors.New("cluster can only be the first step, with one constraint at most")
	}
	if name, _, assigns := strings.Cut(string(verb), "="); assigns {
		// The value may be a secret.
		return nil, fmt.Errorf("a step cannot set the variable %.40q: give nomad a flag, or use on HOST COMMAND", name)
	}
	var verbs []string
	for _, v := range fault.Verbs() {
		verbs = append(verbs, v.Name)
	}
	return nil, fmt.Errorf("unknown word %.40q: a step is nomad, expect, on, %s, together, end, await, pick, settle or sleep", verb, strings.Join(verbs, ", "))
}

func parseAwait(args []Word) (Action, error) {
	switch {
	case len(args) == 3 && args[0] == "node":
		return AwaitNode{args[1], args[2].text()}, nil
	case len(args) == 4 && args[0] == "allocs":
		count, err := strconv.Atoi(args[2].text())
		if err != nil || count < 0 {
			return nil, fmt.Errorf("%.40q is not a number of allocations", args[2])
		}
		return AwaitAllocs{args[1], count, args[3].text()}, nil
	}
	return nil, usage("await node HOST STATUS, or await allocs JOB N STATUS")
}
