package coverage

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/tools/cover"
)

// subprocessPackages have code that Nomad runs in processes of their own. Those do all their work in an init
// function, and exit before the main package's has set up the writing of counters.
var subprocessPackages = []string{
	"client/allocrunner/taskrunner/getter", "client/allocrunner/taskrunner/template/renderer",
	"client/logmon", "client/logmon/logging", "client/logmon/proto", "drivers/docker/docklog", "drivers/docker/docklog/proto",
	"drivers/shared/executor", "drivers/shared/executor/procstats", "drivers/shared/executor/proto",
}

// caveat follows the mention of a file's unreached lines, if they may have run all the same.
func caveat(filePath string) string {
	if slices.Contains(subprocessPackages, path.Dir(filePath)) {
		return " (may have run in a subprocess, which writes no counters)"
	}
	return ""
}

// lineRanges is a list of lines, in order, in which neighbours are joined.
type lineRanges []struct{ from, to int }

func (r *lineRanges) add(from, to int) {
	if last := len(*r) - 1; last >= 0 && from <= (*r)[last].to+1 {
		(*r)[last].to = max(to, (*r)[last].to)
	} else {
		*r = append(*r, struct{ from, to int }{from, to})
	}
}

func (r lineRanges) String() string {
	var words []string
	for _, lines := range r {
		if lines.from == lines.to {
			words = append(words, fmt.Sprint(lines.from))
		} else {
			words = append(words, fmt.Sprint(lines.from, "-", lines.to))
		}
	}
	return strings.Join(words, ", ")
}

// Unreached lists, for each selected file, the functions that were never called and the lines of the others that were never reached.
func (c *Coverage) Unreached(s Selection) (string, error) {
	groups, err := c.groups(s)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	listed := map[string]bool{}
	for _, g := range groups {
		for _, f := range g.files {
			if gaps := c.unreachedIn(f); gaps != "" && !listed[f.name] {
				listed[f.name] = true
				text.WriteString(f.path() + caveat(f.path()) + "\n" + gaps)
			}
		}
	}
	if text.Len() == 0 {
		return "Every statement was reached.\n", nil
	}
	return "Never reached:\n" + text.String(), nil
}

func (c *Coverage) unreachedIn(f file) (text string) {
	declared, blocks := c.functions[f.name], f.blocks
	// The blocks before the first function are those of function literals in variables.
	name := "variables"
	for _, next := range declared {
		end := slices.IndexFunc(blocks, func(b cover.ProfileBlock) bool { return b.StartLine >= next.Line })
		if end < 0 {
			break
		}
		text += unreachedInFunction(name, blocks[:end])
		name, blocks = next.Name, blocks[end:]
	}
	return text + unreachedInFunction(name, blocks)
}

func unreachedInFunction(name string, blocks []cover.ProfileBlock) string {
	var lines lineRanges
	called := false
	for _, b := range blocks {
		if called = called || b.Count > 0; b.Count == 0 && b.NumStmt > 0 {
			lines.add(b.StartLine, b.EndLine)
		}
	}
	switch {
	case len(lines) == 0:
		return ""
	case !called:
		return fmt.Sprintf("  %s: never called (%d)\n", name, blocks[0].StartLine)
	}
	return fmt.Sprintf("  %s: %s\n", name, lines)
}
