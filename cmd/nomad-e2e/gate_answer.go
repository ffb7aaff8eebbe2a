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

// older returns the files that may hold an earlier gate's answer on these results.
func (f answerFiles) older() []string {
	paths := []string{f.markdown}
	for _, folder := range f.folders {
		paths = append(paths, filepath.Join(folder, answerName))
	}
	return paths
}

// withdraw replaces every older answer that says SHIP.
func (f answerFiles) withdraw(why string) { f.replace("SHIP", report.NoVerdictMarkdown(why)) }

func (f answerFiles) replace(answer, text string) {
	for _, path := range f.older() {
		if old, _ := report.GateAnswerIn(path); old == answer {
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				fmt.Fprintln(os.Stderr, "nomad-e2e: an older answer stays in place:", err)
			}
		}
	}
}

func (f answerFiles) write(decision verdict.Decision) error {
	text := report.GateMarkdown(decision)
	f.replace("NO VERDICT", text)
	if f.markdown != "" {
		return os.WriteFile(f.markdown, []byte(text), 0o644)
	}
	// The results may be a read-only artifact, which is no reason to withhold the answer.
	path := filepath.Join(f.folders[0], answerName)
	if _, foreign := report.GateAnswerIn(path); foreign {
		fmt.Fprintf(os.Stderr, "nomad-e2e: %s is not the gate's, and is left as it is: name another file with --markdown\n", path)
	} else if os.WriteFile(path, []byte(text), 0o644) == nil {
		fmt.Println("In full:", path)
	}
	return nil
}

// withdrawAfter leaves no SHIP behind a gate that has ended in an error, even one in its flags.
func withdrawAfter(gate *cobra.Command, args []string, why error) {
	// Parsing stops at a bad flag, so every argument is taken for a folder that may have been meant.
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
	files.withdraw(oneLine(why))
	files.replace("NO VERDICT", report.NoVerdictMarkdown(oneLine(why)))
}
