package repro

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// Script is a file that has passed every check, and can be run.
type Script struct {
	File
	// Path names the file in errors.
	Path string
	// ours says that the file is from the catalogue or the explorer, and so has no secret.
	ours bool
}

// Load reads and checks a repro file.
func Load(path string) (*Script, error) {
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Script prints a file that was built in code, and checks it as Parse does.
func (f File) Script(path string) (*Script, error) {
	s, err := Parse(path, f.Format())
	if err == nil {
		s.ours = true
	}
	return s, err
}

// Parse checks a repro file. An error names the path and the first line that is wrong.
func Parse(path string, text []byte) (*Script, error) {
	if len(text) > userfile.MaxBytes {
		return nil, fmt.Errorf("%s is too large: the limit is %d bytes", path, userfile.MaxBytes)
	}
	if text = userfile.Clean(text); !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")) // only then can a lone CR be nothing but a line's end
	}
	text = paddedMarker.ReplaceAll(text, []byte("$1"))
	s := &Script{Path: path, ours: redact.IsOurs(string(text))}
	if i := bytes.IndexByte(text, 0); i >= 0 {
		return nil, s.errorAt(1+lineCount(text[:i]), errors.New("this is not text: it holds a NUL byte"))
	}
	archive := txtar.Parse(text)
	if err := s.parseSteps(string(archive.Comment)); err != nil {
		return nil, err
	}
	c := newChecker(s.Cluster, s.Steps)
	line := 1 + lineCount(archive.Comment)
	var unused error
	for _, file := range archive.Files {
		if err := c.addFile(file.Name); err != nil {
			return nil, s.errorAt(line, err)
		}
		if at, step := c.misplacedStep(file); step != "" {
			return nil, s.errorAt(line+at, fmt.Errorf("this %s step is a part of the file %s: all steps come before the first file", step, file.Name))
		}
		if _, configures := agentOf(file.Name); !configures && len(s.Steps) == 0 && unused == nil {
			unused = s.errorAt(line, fmt.Errorf("there are no steps to use the file %s: all steps come before the first file", file.Name))
		}
		line += 1 + lineCount(file.Data)
		// A pasted file may have its own byte-order mark. Empty lines before the next marker are not content.
		if file.Data = bytes.TrimRight(userfile.Clean(file.Data), "\n"); len(file.Data) > 0 {
			file.Data = append(slices.Clip(file.Data), '\n')
		}
		s.Files = append(s.Files, file)
	}
	if unused != nil {
		return nil, unused
	}
	for _, step := range s.Steps {
		if err := c.step(step); err != nil {
			return nil, s.errorAt(step.Line, err)
		}
	}
	return s, nil
}

func (s *Script) errorAt(line int, err error) error {
	return fmt.Errorf("%s: line %d: %w", s.Path, line, err)
}

func lineCount(text []byte) int { return bytes.Count(text, []byte("\n")) }

// paddedMarker is the line that begins a file, with the trailing spaces that would keep txtar from seeing it.
var paddedMarker = regexp.MustCompile(`(?m)^(-- .+ --)[\pZ\t]+$`)

func (s *Script) parseSteps(text string) error {
	s.Cluster = Cluster{Servers: 1, Clients: []string{"dc1", "dc1"}}
	var comment []string
	begun := false
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if remark, is := strings.CutPrefix(line, "#"); is || line == "" {
			if is && !begun {
				comment = append(comment, strings.TrimPrefix(remark, " "))
			}
			continue
		}
		first, rest, err := cutWord(line)
		switch {
		case err != nil:
		case first == "cluster" && !begun:
			err = s.Cluster.parse(rest)
		case len(s.Steps) == MaxSteps:
			err = fmt.Errorf("too many steps: the limit is %d", MaxSteps)
		default:
			step := Step{Line: i + 1}
			err = step.parse(line)
			s.Steps = append(s.Steps, step)
		}
		if err != nil {
			return s.errorAt(i+1, err)
		}
		begun = true
	}
	if !begun {
		return s.errorAt(1, errors.New("the file has no steps"))
	}
	s.Comment = strings.Trim(strings.Join(comment, "\n"), "\n")
	return nil
}

// A name needs a letter, since a bare number was probably meant as a count of clients.
var datacenterName = regexp.MustCompile(`^[\w.-]*[A-Za-z][\w.-]*$`)

func (c *Cluster) parse(settings string) error {
	words, err := splitWords(settings)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, word := range words {
		key, value, _ := strings.Cut(word.text(), "=")
		switch {
		case seen[key]:
			return fmt.Errorf("%s is given twice", key)
		case key == "servers":
			if c.Servers, err = strconv.Atoi(value); err != nil || c.Servers < 1 {
				return fmt.Errorf("servers takes a number from 1, within the limit of %d hosts, and not %.40q", MaxHosts, value)
			}
		case key == "clients":
			if c.Clients = strings.Split(value, ","); slices.ContainsFunc(c.Clients, func(name string) bool { return !datacenterName.MatchString(name) }) {
				return fmt.Errorf("clients takes a datacenter for each client, such as dc1,dc1,dc2, and not %.40q", value)
			}
		default:
			return fmt.Errorf("unknown setting %.40q: write cluster [servers=N] [clients=dc1,dc1,dc2]", word)
		}
		seen[key] = true
	}
	if c.Servers > MaxHosts-len(c.Clients) {
		return fmt.Errorf("too many hosts: the limit is %d", MaxHosts)
	}
	return nil
}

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
	case verb == "on":
		// The rest is the shell's to split.
		host, command, err := cutWord(rest)
		if command = strings.TrimSpace(command); err == nil && (command == "" || command[0] == '#') {
			err = usage("on HOST COMMAND")
		}
		s.Action = On{outcome, host, command}
		return err
	}
	args, err := splitWords(rest)
	if err == nil {
		s.Action, err = parseAction(outcome, verb, args)
	}
	return err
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
	case "expect":
		if n < 3 || args[1] != "nomad" {
			return nil, usage("expect REGEXP nomad ARGS, with single quotes around a REGEXP that holds spaces")
		}
		return Expect{outcome == Fails, args[0], args[2:]}, nil
	case "await":
		return parseAwait(args)
	case "pick":
		if n == 2 && Kind(args[1]) == Leader || n == 3 && slices.Contains([]Kind{Alloc, Node, Deployment, Volume}, Kind(args[1])) {
			return Pick{args[0].text(), Kind(args[1]), append(args, "")[2]}, nil
		}
		return nil, usage("pick NAME alloc|node|deployment JOB, pick NAME volume VOLUME, or pick NAME leader")
	case "settle":
		if n != 0 {
			return nil, usage("settle alone")
		}
		return Settle{}, nil
	case "sleep":
		duration, err := time.ParseDuration(Word(joinWords(args...)).text())
		if err != nil {
			return nil, usage("sleep DURATION, such as 500ms or 5s")
		}
		return Sleep{duration}, nil
	case "cluster":
		return nil, errors.New("cluster can only be the first step, with no constraint")
	}
	if name, _, assigns := strings.Cut(string(verb), "="); assigns {
		// The value may be a secret.
		return nil, fmt.Errorf("a step cannot set the variable %.40q: give nomad a flag, or use on HOST COMMAND", name)
	}
	var verbs []string
	for _, v := range fault.Verbs() {
		verbs = append(verbs, v.Name)
	}
	return nil, fmt.Errorf("unknown word %.40q: a step is nomad, expect, on, %s, await, pick, settle or sleep", verb, strings.Join(verbs, ", "))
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
