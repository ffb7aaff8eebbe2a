package coverage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sourcegraph/go-diff/diff"

	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// maxDiffBytes has room for the diff between two releases, and stops the reading of a device that never ends.
const maxDiffBytes = 128 << 20

const useGitDiff = "give the output of git diff, git show or git format-patch"

// Diff is what a diff changes, by the paths and line numbers that it leads to.
type Diff struct{ files []*changedFile }

type changedFile struct {
	path    string
	deleted bool
	// blob is git's abbreviated hash of the file's new content, if the diff has it.
	blob string
	// lines has the lines that the diff shows, changed or not, in order. It is empty unless this is a Go file.
	lines []sourceLine
	// removesCode is set if some code is taken out with nothing in its place.
	removesCode bool
}

var (
	colour         = regexp.MustCompile("\x1b\\[[0-9;]*m")
	gitHeader      = regexp.MustCompile(`(?m)^diff --git `)
	combinedHeader = regexp.MustCompile(`(?m)^diff --(cc|combined) `)
	blobs          = regexp.MustCompile(`(?m)^index ([0-9a-f]+)\.\.([0-9a-f]+)`)
	// gitPrefix is a/ or b/, or what diff.mnemonicPrefix has in their place. No folder of Nomad's has such a name.
	gitPrefix = regexp.MustCompile(`^[abciow12]/`)
	// hunkless matches the header of a file of git's that may have no hunk. What follows it may be the next commit's message.
	hunkless = regexp.MustCompile(`\A.*\n((old mode|new mode|deleted file mode|new file mode|copy from|copy to|rename from|rename to|(dis)?similarity index|index|Binary files) .*\n|GIT binary patch\n.*\n)*`)
)

// ReadDiff reads a unified diff, or a series of commits with the oldest first.
func ReadDiff(input io.Reader) (*Diff, error) {
	text, err := io.ReadAll(io.LimitReader(input, maxDiffBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxDiffBytes {
		return nil, fmt.Errorf("it is larger than %d MiB: %s", maxDiffBytes>>20, useGitDiff)
	}
	text = colour.ReplaceAll(userfile.Clean(text), nil)
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty: for a change that is staged or committed, give git diff the commit that it began from")
	} else if combinedHeader.Match(text) {
		return nil, errors.New("it is the combined diff of a merge: give git diff one of the merge's parents")
	}
	parsed, err := parseFiles(text)
	if err != nil {
		return nil, fmt.Errorf("it is not a whole diff (%w): %s", err, useGitDiff)
	} else if len(parsed) == 0 {
		return nil, errors.New("it is not a diff: " + useGitDiff)
	}
	d := new(Diff)
	for _, f := range parsed {
		if err := d.apply(f); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// parseFiles gives the library one of git's files at a time, since it would take parts of a commit's message for a diff.
func parseFiles(text []byte) (files []*diff.FileDiff, err error) {
	starts := append(gitHeader.FindAllIndex(text, -1), []int{len(text)})
	if len(starts) == 1 {
		files, err = diff.ParseMultiFileDiff(text)
		return slices.DeleteFunc(files, func(f *diff.FileDiff) bool { return len(f.Hunks) == 0 }), err
	}
	for i, start := range starts[:len(starts)-1] {
		section := text[start[0]:starts[i+1][0]]
		if header := hunkless.Find(section); !bytes.HasPrefix(section[len(header):], []byte("--- ")) {
			section = header
		}
		f, err := diff.NewMultiFileDiffReader(bytes.NewReader(section)).ReadFile()
		if errors.Is(err, io.EOF) {
			continue // a commit's message quotes a header
		} else if err != nil {
			return nil, err
		} else if len(f.Hunks) == 0 && bytes.Contains(section, []byte("\n+++ ")) {
			return nil, fmt.Errorf("%s has no hunk", f.NewName)
		}
		files = append(files, f)
	}
	return files, nil
}

const noFile = "/dev/null"

// paths returns a file's old and new path, without the folders that stand for the two sides.
func paths(f *diff.FileDiff) (from, to string) {
	oldSide, oldPath, _ := strings.Cut(f.OrigName, "/")
	newSide, newPath, _ := strings.Cut(f.NewName, "/")
	renamed := slices.ContainsFunc(f.Extended, func(line string) bool { return strings.HasPrefix(line, "similarity index ") })
	if oldSide != newSide && oldPath == newPath && oldPath != "" && !renamed {
		return oldPath, newPath // as from diff -ru old new
	}
	return path.Clean(gitPrefix.ReplaceAllString(f.OrigName, "")), path.Clean(gitPrefix.ReplaceAllString(f.NewName, ""))
}

// apply adds one file's changes. If an earlier commit has changed it too, those lines move to where they are afterwards.
func (d *Diff) apply(f *diff.FileDiff) error {
	from, to := paths(f)
	header := strings.Join(f.Extended, "\n")
	var oldBlob, newBlob string
	if match := blobs.FindStringSubmatch(header); match != nil {
		oldBlob, newBlob = match[1], match[2]
	}
	// A copy leaves its source as it is.
	if from == noFile || strings.Contains(header, "\ncopy from ") {
		from = to
	}
	i := slices.IndexFunc(d.files, func(earlier *changedFile) bool { return earlier.path == from })
	if i < 0 {
		i, d.files = len(d.files), append(d.files, &changedFile{path: from})
	}
	changed := d.files[i]
	if changed.deleted = to == noFile; !changed.deleted {
		changed.path = to
	}
	if changed.deleted || path.Ext(to) != ".go" {
		changed.lines, changed.blob = nil, ""
		return nil
	}
	if n := min(len(oldBlob), len(changed.blob)); oldBlob[:n] != changed.blob[:n] {
		return fmt.Errorf("its changes to %s do not follow each other: put the oldest commit first, or give one git diff of them all", to)
	}
	changed.blob = cmp.Or(newBlob, changed.blob)
	if err := changed.applyHunks(f.Hunks); err != nil {
		return fmt.Errorf("it is not a whole diff (%s: %w): %s", to, err, useGitDiff)
	}
	return nil
}
