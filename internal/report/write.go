package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The names of the reports in a results folder.
const (
	HTMLName     = "report.html"
	JUnitName    = "junit.xml"
	MarkdownName = "summary.md"
	// ChangesName is the page that the command compare writes.
	ChangesName = "changes.html"
)

// signatures has text that each report contains, to tell it from another program's file of the same name.
var signatures = map[string]string{
	HTMLName:     "<title>nomad-e2e: ",
	JUnitName:    `<testsuites name="nomad-e2e"`,
	MarkdownName: markdownClosing,
	ChangesName:  "<title>nomad-e2e: ",
}

// CheckFolder returns an error if writing the reports into a folder would overwrite a file that is not one of them.
func CheckFolder(out string) error {
	return cmp.Or(checkReplaceable(out, JUnitName), checkReplaceable(out, MarkdownName), checkReplaceable(out, HTMLName))
}

func checkReplaceable(out, name string) error {
	path := filepath.Join(out, name)
	if head, inUse := peek(path); !inUse || strings.Contains(head, signatures[name]) {
		return nil
	}
	return fmt.Errorf("%s is not a report of nomad-e2e's, and would be overwritten: name another folder, or move the file", path)
}

// peek returns the start of a file, which is enough to tell who wrote it. inUse is false if the file is missing or
// empty. It is true for a pipe, because writing to a pipe that has no reader would block forever.
func peek(path string) (head string, inUse bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "", err == nil
	}
	var text []byte
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		text, _ = io.ReadAll(io.LimitReader(file, 1<<20)) // a partial read is enough
	}
	return string(text), info.Size() > 0
}

// Write writes the reports of a results folder into it. If some releases' results cannot be read, it reports on the
// others, and both the reports and the error name what is missing.
func Write(out string) error {
	out, err := filepath.Abs(out)
	if err != nil {
		return err
	}
	runs, loadErr := verdict.Load(out)
	if len(runs) == 0 {
		return loadErr
	}
	errs := loadErr
	save := func(name string, content []byte, err error) {
		if err = cmp.Or(err, checkReplaceable(out, name)); err == nil {
			err = os.WriteFile(filepath.Join(out, name), content, 0o644)
		}
		errs = errors.Join(errs, err)
	}
	save(MarkdownName, []byte(markdownSummary(runs, loadErr)), nil)
	content, err := junit(runs, loadErr)
	save(JUnitName, content, err)
	content, err = newPage(out, runs, loadErr).html()
	save(HTMLName, content, err)
	return errs
}
