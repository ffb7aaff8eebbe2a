package repro

import (
	"regexp"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/redact"
)

// commandWord is a part of a command's name, or the name of what the command is about.
var commandWord = regexp.MustCompile(`^[a-z][a-z./_-]*$`)

// maxCommandWords covers "job stop web" and "var put path/to/it". What follows those may be a value.
const maxCommandWords = 3

// hide registers the file's free text for redaction: its attached files, shell commands and CLI values.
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
		action := step.Action
		// The pattern describes what is printed, which a failure has to be able to show.
		if expect, ok := action.(Expect); ok {
			action = expect.Command
		}
		switch action := action.(type) {
		case Nomad:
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
		case i < maxCommandWords && !afterFlag && commandWord.MatchString(arg):
			text.Allow(arg)
		default:
			text.Hide(arg)
		}
	}
}

// redacted is the copy for the results: no comments, and only the names and settings of the attached files.
func (s *Script) redacted(text *redact.Text) string {
	file := s.File
	file.Comment, file.Files = "", nil
	copied := text.Scrub(string(file.Format()))
	for _, attached := range s.Files {
		copied += "-- " + attached.Name + " --\n" + text.Skeleton(string(attached.Data))
	}
	return copied
}
