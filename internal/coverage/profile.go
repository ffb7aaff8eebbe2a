// Package coverage collects the counters of a Nomad that was built with Go's coverage, and says what a run reached.
package coverage

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"golang.org/x/tools/cover"
)

// ProfileName is the name of the profile, in Go's text format, in a binary's folder.
const ProfileName = "cover.out"

// profile has the blocks of all files in one list. A block's index there is how a scenario's reach refers to it.
type profile struct {
	mode   string
	blocks []cover.ProfileBlock
	files  []file
}

// file is a source file that has statements.
type file struct {
	// name begins with the package's import path.
	name string
	// blocks is the file's part of profile.blocks, which begins at the index first.
	blocks []cover.ProfileBlock
	first  int
}

// nomadModule also begins the paths of the nested modules, such as api, since each lies in the folder that it is named for.
var nomadModule = regexp.MustCompile(`^github\.com/hashicorp/nomad(-enterprise)?(/|$)`)

// path is relative to the root of Nomad's repository, as in a diff. The file of a dependency keeps its import path.
func (f file) path() string { return nomadModule.ReplaceAllString(f.name, "") }

func parseProfile(text io.Reader) (*profile, error) {
	parsed, err := cover.ParseProfilesFromReader(text)
	if err != nil {
		return nil, err
	}
	total := 0
	for _, f := range parsed {
		total += len(f.Blocks)
	}
	// With room for all, append never moves the blocks that the files refer to.
	p := &profile{blocks: make([]cover.ProfileBlock, 0, total)}
	for _, f := range parsed {
		// The library leaves the order of blocks with the same start open, and the indexes must not vary.
		slices.SortFunc(f.Blocks, func(a, b cover.ProfileBlock) int {
			return cmp.Or(a.StartLine-b.StartLine, a.StartCol-b.StartCol, a.EndLine-b.EndLine, a.EndCol-b.EndCol)
		})
		first := len(p.blocks)
		p.mode, p.blocks = f.Mode, append(p.blocks, f.Blocks...)
		p.files = append(p.files, file{name: f.FileName, blocks: p.blocks[first:], first: first})
	}
	return p, nil
}

func (p *profile) save(path string) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	text := bufio.NewWriter(out)
	fmt.Fprintln(text, "mode:", p.mode)
	for _, f := range p.files {
		for _, b := range f.blocks {
			fmt.Fprintf(text, "%s:%d.%d,%d.%d %d %d\n", f.name, b.StartLine, b.StartCol, b.EndLine, b.EndCol, b.NumStmt, b.Count)
		}
	}
	return cmp.Or(text.Flush(), out.Close())
}

// layout is the same for two profiles if each index means a block of the same file in both.
func (p *profile) layout() string {
	hash := sha256.New()
	for _, f := range p.files {
		fmt.Fprintln(hash, f.name, len(f.blocks))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// add adds the counts of a profile with the same layout.
func (p *profile) add(other *profile) {
	for i, b := range other.blocks {
		if p.blocks[i].Count += b.Count; p.mode == "set" {
			p.blocks[i].Count = min(p.blocks[i].Count, 1)
		}
	}
}
