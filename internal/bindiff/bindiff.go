// Package bindiff finds the functions in which two builds of Nomad differ. It needs no source, symbols or debug information.
package bindiff

import (
	"bytes"
	"slices"

	"golang.org/x/arch/x86/x86asm"
)

// Function is a function of Nomad's. Its name and its file are as Go's stack traces give them.
type Function struct{ Name, File string }

// Changed returns the functions of the newer binary that the older one lacks, or has with other code.
func Changed(olderPath, newerPath string) ([]Function, error) {
	older, err := readProgram(olderPath)
	if err != nil {
		return nil, err
	}
	newer, err := readProgram(newerPath)
	if err != nil {
		return nil, err
	}
	// A name can be there twice, as a function and its wrapper for another calling convention.
	before := map[string][][]byte{}
	for _, f := range older.functions {
		before[f.Name] = append(before[f.Name], older.code(f))
	}
	var changed []Function
	for _, f := range newer.functions {
		if !slices.ContainsFunc(before[f.Name], func(code []byte) bool { return newer.sameCode(code, newer.code(f)) }) {
			file, _, _ := newer.table.PCToLine(f.Entry)
			changed = append(changed, Function{f.Name, file})
		}
	}
	return changed, nil
}

// sameCode ignores the addresses in instructions, since a change to one function moves all that the linker puts after it.
// It can find those only on amd64, so elsewhere it goes by the size.
func (p *program) sameCode(a, b []byte) bool {
	if len(a) != len(b) || !p.amd64 {
		return len(a) == len(b)
	}
	for !bytes.Equal(a, b) {
		instruction, err := x86asm.Decode(a, 64)
		if err != nil {
			return false
		}
		// An offset of one byte is a jump within the function, which no other change moves.
		from, to := 0, 0
		if instruction.PCRel == 4 {
			from, to = instruction.PCRelOff, instruction.PCRelOff+4
		}
		if !bytes.Equal(a[:from], b[:from]) || !bytes.Equal(a[to:instruction.Len], b[to:instruction.Len]) {
			return false
		}
		a, b = a[instruction.Len:], b[instruction.Len:]
	}
	return true
}
