package coverage

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/cover"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// changeReport is what a run reached of a diff. Each list has a line of text for each file.
type changeReport struct {
	reachedLines, unreachedLines int
	// blocks has the indexes of the reached blocks that the changed lines are in.
	blocks map[int]bool

	unreached, partly, reached []string
	notMeasured, mismatched    []string
}

// Changes says which of a diff's changed lines were reached, and how to run the scenarios that reach them.
// catalogue names the scenarios that the run command has.
func (c *Coverage) Changes(d *Diff, catalogue []string) string {
	files, packages := map[string]file{}, map[string]bool{}
	for _, f := range c.profile.files {
		files[f.path()], packages[path.Dir(f.path())] = f, true
	}
	r := changeReport{blocks: map[int]bool{}}
	for _, changed := range d.files {
		f, counted := files[changed.path]
		if why := whyNotMeasured(changed, counted, packages[path.Dir(changed.path)]); why != "" {
			r.notMeasured = append(r.notMeasured, changed.path+": "+why)
			continue
		}
		if line := c.firstMismatch(changed, f); line > 0 {
			r.mismatched = append(r.mismatched, fmt.Sprint(changed.path, ": ", line))
		}
		r.add(changed, f)
	}
	return r.String() + c.commandsFor(slices.Sorted(maps.Keys(r.blocks)), catalogue)
}

func whyNotMeasured(f *changedFile, fileCounted, packageCounted bool) string {
	hasNewCode := slices.ContainsFunc(f.lines, func(line sourceLine) bool { return line.changed })
	switch {
	case f.deleted:
		return "deleted"
	case path.Ext(f.path) != ".go":
		return "not Go"
	case strings.HasSuffix(f.path, "_test.go"):
		return "a test"
	case len(f.lines) == 0:
		return "no line is changed"
	case !hasNewCode && f.removesCode:
		return "code is only removed"
	case !hasNewCode:
		return "only comments, brackets or layout are changed"
	case !packageCounted:
		return "its package is not instrumented: -coverpkg left it out, or it is no part of the binary"
	case !fileCounted:
		return "the build has no statement of it: it has only declarations, is left out by a build tag, or is newer than the build"
	}
	return ""
}

func (r *changeReport) add(changed *changedFile, f file) {
	var reached, partly, unreached, outside lineRanges
	for _, line := range changed.lines {
		if !line.changed {
			continue
		}
		blocks, hits := f.blocksOf(line), 0
		for _, i := range blocks {
			if f.blocks[i].Count > 0 {
				hits++
				r.blocks[f.first+i] = true
			}
		}
		switch {
		case len(blocks) == 0:
			outside.add(line.number, line.number)
		case hits == 0:
			r.unreachedLines++
			unreached.add(line.number, line.number)
		case hits < len(blocks):
			r.reachedLines++
			partly.add(line.number, line.number)
		default:
			r.reachedLines++
			reached.add(line.number, line.number)
		}
	}
	list := func(to *[]string, lines lineRanges, remark string) {
		if len(lines) > 0 {
			*to = append(*to, changed.path+": "+lines.String()+remark)
		}
	}
	list(&r.unreached, unreached, caveat(changed.path))
	list(&r.partly, partly, caveat(changed.path))
	list(&r.reached, reached, "")
	list(&r.notMeasured, outside, " (no counted statement, as in a declaration)")
}

// blocksOf returns the indexes, in the file, of the blocks that a line's code is in. It goes by columns, since
// "if err != nil {" ends one block and begins another, and has run if the first has.
func (f file) blocksOf(line sourceLine) []int {
	var containing, beginning []int
	for i, b := range f.blocks {
		if b.StartLine > line.number {
			break
		}
		if slices.ContainsFunc(line.columns, func(column int) bool { return contains(b, line.number, column) }) {
			containing = append(containing, i)
		} else if b.StartLine == line.number {
			beginning = append(beginning, i)
		}
	}
	// A case, an else or a function's signature is in no block, and counts as the one that it begins.
	if len(containing) == 0 {
		return beginning
	}
	return containing
}

func contains(b cover.ProfileBlock, line, column int) bool {
	return cmp.Or(line-b.StartLine, column-b.StartCol) >= 0 && cmp.Or(line-b.EndLine, column-b.EndCol) < 0
}

var declaration = regexp.MustCompile(`^func (?:\([^)]*\) )?(\pL\w*).*\{$`)

// firstMismatch returns the first line which shows that the binary was not built from the diff's new side, or 0.
// Without the source it can only see a block that begins or ends beyond the end of a line, or a function that is missing.
func (c *Coverage) firstMismatch(changed *changedFile, f file) int {
	widths := map[int]int{}
	for _, b := range f.blocks {
		widths[b.StartLine], widths[b.EndLine] = max(widths[b.StartLine], b.StartCol-1), max(widths[b.EndLine], b.EndCol-1)
	}
	for _, line := range changed.lines {
		// covdata lists consecutive functions of the same name as one, which only init can be.
		match := declaration.FindStringSubmatch(line.text)
		missing := match != nil && match[1] != "init" && len(line.tokens) > 1 &&
			!slices.ContainsFunc(c.functions[f.name], func(fn function) bool { return strings.HasSuffix("."+fn.Name, "."+match[1]) })
		if missing || len(line.text) < widths[line.number] {
			return line.number
		}
	}
	return 0
}

func (r changeReport) String() string {
	text := "\nThe diff changes no line that this build counts.\n"
	if all := r.reachedLines + r.unreachedLines; all > 0 {
		text = fmt.Sprintf("\nReached %d of %s with statements.\n", r.reachedLines, wording.Count(all, "changed line"))
	}
	for _, section := range []struct {
		heading string
		files   []string
	}{
		{"Warning: the binary was not built from this diff's new side, so what follows may be wrong. Build it again, and repeat the run. They differ at", r.mismatched},
		{"Not reached", r.unreached}, {"Reached in part", r.partly}, {"Reached", r.reached}, {"Not measured", r.notMeasured},
	} {
		if len(section.files) > 0 {
			text += "\n" + section.heading + ":\n  " + strings.Join(section.files, "\n  ") + "\n"
		}
	}
	return text
}
