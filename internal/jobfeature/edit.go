package jobfeature

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
)

// Edit changes one block of a job, after its features have been written.
type Edit struct {
	// Block is the path from the job to the block, such as "group.task.template". At each level it is the first block of
	// that type, which is added if there is none.
	Block string
	// Set has attributes in HCL, with "; " between them. One with no value is removed. The attribute "LABEL" stands for the
	// block's label.
	Set string
	// Remove takes the block away instead.
	Remove bool
	// Copy first puts a second block like it after the others. Set then changes that one.
	Copy bool
}

func (e Edit) apply(job *hclwrite.Block) {
	block := job
	var parent body
	for kind := range strings.FieldsFuncSeq(e.Block, func(r rune) bool { return r == '.' }) {
		parent = body{block.Body()}
		if i := slices.IndexFunc(parent.Blocks(), func(b *hclwrite.Block) bool { return b.Type() == kind }); i >= 0 {
			block = parent.Blocks()[i]
		} else {
			block = parent.AppendNewBlock(kind, nil)
		}
	}
	if e.Remove {
		parent.RemoveBlock(block)
	}
	if e.Copy {
		file, _ := hclwrite.ParseConfig(block.BuildTokens(nil).Bytes(), "", hcl.InitialPos) // we wrote it
		block = parent.AppendBlock(file.Body().Blocks()[0])
	}
	for attribute := range strings.SplitSeq(e.Set, "; ") {
		switch name, value, _ := strings.Cut(attribute, " = "); {
		case name == "LABEL":
			block.SetLabels([]string{strings.Trim(value, `"`)})
		case value == "":
			block.Body().RemoveAttribute(name)
		default:
			block.Body().SetAttributeRaw(name, hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(value)}})
		}
	}
}

// Edited returns the job with more edits.
func (j Job) Edited(edits ...Edit) Job {
	j.Edits = slices.Concat(j.Edits, edits)
	return j
}
