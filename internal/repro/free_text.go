package repro

import (
	"regexp"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/redact"
)

// commandWord is a part of a command's name, or the name of what the command is about.
var commandWord = regexp.MustCompile(`^[a-z][a-z./_-]*$`)

// mostCommandWords covers "job stop web" and "var put path/to/it". What follows those may be a value.
const mostCommandWords = 3

// hide tells of the file's free text: its attached files, its shell commands, and the values that it gives the CLI.
func (s *Script) hide(text *redact.Text) {
	if !s.ours {
		text.FromUser()
	}
	text.Allow(append([]string{s.Path}, s.Cluster.Clients...)...)
	for _, file := range s.Files {
		text.Allow(file.Name)
		text.HideFile(file.Name, file.Data)
	}
	for _, step := range s.Steps {
		switch action := step.Action.(type) {
		case Nomad:
			hideArgs(text, action.Args)
		case Expect:
			// The pattern describes what Nomad prints, which a failure has to be able to show.
			hideArgs(text, action.Args)
		case On:
			text.Hide(action.Command)
		case Pick:
			text.Allow(action.Name)
		}
	}
}

func hideArgs(text *redact.Text, args []Word) {
	afterFlag := false
	for i, word := range args {
		switch arg := word.text(); {
		case strings.HasPrefix(arg, "-"):
			name, value, _ := strings.Cut(arg, "=")
			if afterFlag = true; commandWord.MatchString(strings.TrimLeft(name, "-")) {
				text.Allow(name)
				arg = value
			}
			text.Hide(arg)
		case i < mostCommandWords && !afterFlag && commandWord.MatchString(arg):
			text.Allow(arg)
		default:
			text.Hide(arg)
		}
	}
}

// redacted is the file as a result keeps it: without its comments, and with only names and settings left of its attached files.
func (s *Script) redacted(text *redact.Text) string {
	file := s.File
	file.Comment, file.Files = "", nil
	copied := text.Scrub(string(file.Format()))
	for _, attached := range s.Files {
		copied += "-- " + attached.Name + " --\n" + text.Skeleton(string(attached.Data))
	}
	return copied
}
