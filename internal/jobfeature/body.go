package jobfeature

import (
	"bytes"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty/gocty"
)

// body is the inside of an HCL block.
type body struct{ *hclwrite.Body }

// add appends a block.
func (b body) add(kind string, labels ...string) body {
	return body{b.AppendNewBlock(kind, labels).Body()}
}

// addIf is like add, but unless wanted, the block is not part of the file.
func (b body) addIf(wanted bool, kind string) body {
	if !wanted {
		b = body{hclwrite.NewEmptyFile().Body()}
	}
	return b.add(kind)
}

// block returns a block, which it adds if there is none.
func (b body) block(kind string, labels ...string) body {
	if found := b.FirstMatchingBlock(kind, labels); found != nil {
		return body{found.Body()}
	}
	return b.add(kind, labels...)
}

// remove removes every block of a kind.
func (b body) remove(kind string) body {
	for b.RemoveBlock(b.FirstMatchingBlock(kind, nil)) {
	}
	return b
}

// set takes a string, a number, a bool or a list of strings. It leaves ${...} for Nomad to interpolate.
func (b body) set(name string, value any) body {
	kind, _ := gocty.ImpliedType(value) // TestEveryChoiceIsWritten tries every call
	converted, _ := gocty.ToCtyValue(value, kind)
	tokens := hclwrite.TokensForValue(converted)
	for _, token := range tokens {
		token.Bytes = bytes.ReplaceAll(token.Bytes, []byte("$${"), []byte("${"))
	}
	b.SetAttributeRaw(name, tokens)
	return b
}

// onNode makes a constraint or an affinity match a node by name.
func (b body) onNode(name string) body { return b.set("attribute", nodeName).set("value", name) }

// sort puts the attributes first and the tasks last, as people write them.
func (b body) sort() {
	for _, tasks := range []bool{false, true} {
		for _, block := range b.Blocks() {
			if block.Type() == "task" == tasks {
				b.RemoveBlock(block)
				b.AppendBlock(block)
				body{block.Body()}.sort()
			}
		}
	}
}
