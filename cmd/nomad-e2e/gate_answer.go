package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

const answerName = "gate.md"

// answerFiles is where a gate's answer goes, and where an older one may be.
type answerFiles struct {
	folders  []string
	markdown string
}

// replace writes text over every file of an earlier gate that has one of the answers.
func (f answerFiles) replace(text string, answers ...string) {
	paths := []string{f.markdown}
	for _, folder := range f.folders {
		paths = append(paths, filepath.Join(folder, answerName))
	}
	for _, path := range paths {
		if old, _ := report.GateAnswerIn(path); slices.Contains(answers, old) {
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				fmt.Fprintln(os.Stderr, "nomad-e2e: an older answer stays in place:", err)
			}
		}
	}
}

func (f answerFiles) write(decision verdict.Decision) error {
	text := report.GateMarkdown(decision)
	f.replace(text, "NO VERDICT")
	if f.markdown != "" {
		return os.WriteFile(f.markdown, []byte(text), 0o644)
	}
	// A failed write is not an error here, because the results may be a read-only CI artifact.
	path := filepath.Join(f.folders[0], answerName)
	if _, foreign := report.GateAnswerIn(path); foreign {
		fmt.Fprintf(os.Stderr, "nomad-e2e: %s is not the gate's, and is left as it is: name another file with --markdown\n", path)
	} else if os.WriteFile(path, []byte(text), 0o644) == nil {
		fmt.Println("In full:", path)
	}
	return nil
}

// replaceAnswers writes the error over old answers when the gate fails, even on a bad flag, so that no SHIP is left.
func replaceAnswers(gate *cobra.Command, args []string, why error) {
	// Flag parsing stops at a bad flag, so treat every argument as a possible results folder.
	files := answerFiles{folders: args}
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--markdown="); ok {
			files.markdown = value
		} else if arg == "--markdown" && i+1 < len(args) {
			files.markdown = args[i+1]
		}
	}
	if baseline, _ := gate.Flags().GetString("baseline"); baseline != "" { // the gate has that flag
		files.folders = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == baseline && !slices.Contains(gate.Flags().Args(), arg) })
	}
	files.replace(report.NoVerdictMarkdown(oneLine(why)), "SHIP", "NO VERDICT")
}
