package coverage

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sourcegraph/go-diff/diff"
)

// edit is a run of removed and added lines, as indexes into the two sides of its hunk.
type edit struct{ oldFrom, oldTo, newFrom, newTo int }

// hunk has both sides of a part of a Go file.
type hunk struct {
	old, new []sourceLine
	edits    []edit
}

func parseHunk(h *diff.Hunk) (hunk, error) {
	var before, after []string
	var edits []edit
	editing := false
	for line := range strings.Lines(string(h.Body)) {
		// The library reads on into what follows a file's last hunk, such as the "-- " of a mail's signature.
		if len(before) == int(h.OrigLines) && len(after) == int(h.NewLines) {
			break
		}
		// An editor may have trimmed the space from an empty line of context.
		sign, text := line[0], strings.TrimSuffix(line[1:], "\n")
		wasEditing := editing
		if editing = sign == '+' || sign == '-'; editing && !wasEditing {
			edits = append(edits, edit{oldFrom: len(before), newFrom: len(after)})
		}
		if sign != '+' {
			before = append(before, text)
		}
		if sign != '-' {
			after = append(after, text)
		}
		if editing {
			edits[len(edits)-1].oldTo, edits[len(edits)-1].newTo = len(before), len(after)
		}
	}
	if len(before) != int(h.OrigLines) || len(after) != int(h.NewLines) {
		return hunk{}, fmt.Errorf("the hunk at line %d does not have as many lines as it says", h.NewStartLine)
	}
	return hunk{scanLines(before, int(h.OrigStartLine)), scanLines(after, int(h.NewStartLine)), edits}, nil
}

// applyHunks marks the lines whose code the hunks change, and renumbers those that the file has from earlier commits.
func (f *changedFile) applyHunks(hunks []*diff.Hunk) error {
	shown := map[int]sourceLine{}
	removed := map[int]bool{}
	// growth has, by old line, how many more lines the file has from there on.
	growth := map[int]int{}
	for _, raw := range hunks {
		h, err := parseHunk(raw)
		if err != nil {
			return err
		}
		// A side with no lines has the number of the line before it.
		oldStart := int(raw.OrigStartLine)
		if raw.OrigLines == 0 {
			oldStart++
		}
		for _, e := range h.edits {
			before, after := h.old[e.oldFrom:e.oldTo], h.new[e.newFrom:e.newTo]
			growth[oldStart+e.oldTo] += len(after) - len(before)
			for _, line := range before {
				removed[line.number] = true
			}
			// With the same tokens only comments and layout are new. The lines still count if an earlier commit changed them.
			differs := !slices.Equal(tokensOf(before), tokensOf(after))
			for i := range after {
				after[i].changed = after[i].hasCode() && (differs || f.hasChanged(before))
			}
			f.removesCode = f.removesCode || differs && !slices.ContainsFunc(after, sourceLine.hasCode) && slices.ContainsFunc(before, sourceLine.hasCode)
		}
		for _, line := range h.new {
			shown[line.number] = line
		}
	}
	for _, line := range f.lines {
		if was := line.number; !removed[was] {
			for from, by := range growth {
				if was >= from {
					line.number += by
				}
			}
			shown[line.number] = line
		}
	}
	f.lines = slices.SortedFunc(maps.Values(shown), func(a, b sourceLine) int { return a.number - b.number })
	return nil
}

// hasChanged reports whether an earlier commit has changed any of some lines.
func (f *changedFile) hasChanged(lines []sourceLine) bool {
	return slices.ContainsFunc(f.lines, func(earlier sourceLine) bool {
		return earlier.changed && slices.ContainsFunc(lines, func(line sourceLine) bool { return line.number == earlier.number })
	})
}
