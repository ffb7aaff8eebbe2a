package bindiff

import (
	"bytes"
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

const nomadModule = "github.com/hashicorp/nomad/"

// program is the machine code of a binary, and Nomad's own functions in it.
type program struct {
	amd64     bool
	text      []byte
	textStart uint64
	table     *gosym.Table
	functions []gosym.Func
}

func (p *program) code(f gosym.Func) []byte { return p.text[f.Entry-p.textStart : f.End-p.textStart] }

func readProgram(path string) (_ *program, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("reading the functions of %s: %w", path, err)
		}
	}()
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, lines := file.Section(".text"), file.Section(".gopclntab")
	if text == nil || lines == nil {
		return nil, errors.New("it has no table of Go functions")
	}
	p := &program{amd64: file.Machine == elf.EM_X86_64, textStart: text.Addr}
	if p.text, err = text.Data(); err != nil {
		return nil, err
	}
	table, err := lines.Data()
	if err != nil {
		return nil, err
	}
	start, err := goTextStart(file, lines.Addr)
	if err != nil {
		return nil, err
	}
	if p.table, err = gosym.NewTable(nil, gosym.NewLineTable(table, start)); err != nil {
		return nil, err
	}
	for _, f := range p.table.Funcs {
		if strings.HasPrefix(f.Name, nomadModule) && text.Addr <= f.Entry && f.Entry <= f.End && f.End <= text.Addr+text.Size {
			p.functions = append(p.functions, f)
		}
	}
	return p, nil
}

// goTextStart returns the address from which the function table counts. Nomad uses cgo, so C code comes before it in the
// text section, and a stripped binary has no symbol for it. It is a field of the runtime's moduledata, whose first
// field points at the table.
func goTextStart(file *elf.File, table uint64) (uint64, error) {
	const textField = 22 * 8
	for _, name := range []string{".go.module", ".noptrdata"} { // since Go 1.26, and before
		section := file.Section(name)
		if section == nil {
			continue
		}
		data, err := section.Data()
		if err != nil {
			return 0, err
		}
		if at := bytes.Index(data, binary.LittleEndian.AppendUint64(nil, table)); at >= 0 && at+textField+8 <= len(data) {
			return binary.LittleEndian.Uint64(data[at+textField:]), nil
		}
	}
	return 0, errors.New("it has no module data of Go's")
}
