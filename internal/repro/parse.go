package repro

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/release"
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
	if c.together != 0 {
		return nil, s.errorAt(c.together, errors.New("this together has no end"))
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
		limited := limitedCluster.FindStringSubmatch(line)
		switch {
		case limited != nil && !begun:
			s.Cluster.Releases = strings.TrimSpace(limited[1])
			if _, err = release.ParseRange(s.Cluster.Releases); err == nil {
				err = s.Cluster.parse(limited[2])
			}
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

var limitedCluster = regexp.MustCompile(`^\[([^\]]*)\]\s*cluster(\s.*|)$`)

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
		case key == "with":
			c.With = strings.Split(value, ",")
			if err := new(cluster.Needs).With(c.With); err != nil {
				return err
			}
		default:
			return fmt.Errorf("unknown setting %.40q: write cluster [servers=N] [clients=dc1,dc1,dc2] [with=acl]", word)
		}
		seen[key] = true
	}
	if c.Servers > MaxHosts-len(c.Clients) {
		return fmt.Errorf("too many hosts: the limit is %d", MaxHosts)
	}
	return nil
}
