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
)

// signatures tell each of our reports from another program's file of that name.
var signatures = map[string]string{
	HTMLName:     "<title>nomad-e2e: ",
	JUnitName:    `<testsuites name="nomad-e2e"`,
	MarkdownName: markdownClosing,
}

// CheckFolder returns an error if writing the reports into a folder would overwrite a file that is not one of them.
func CheckFolder(out string) error {
	return cmp.Or(checkReplaceable(out, JUnitName), checkReplaceable(out, MarkdownName), checkReplaceable(out, HTMLName))
}

func checkReplaceable(out, name string) error {
	path := filepath.Join(out, name)
	if !occupied(path) || strings.Contains(head(path), signatures[name]) {
		return nil
	}
	return fmt.Errorf("%s is not a report of nomad-e2e's, and would be overwritten: name another folder, or move the file", path)
}

// occupied reports whether there is anything at a path but an empty file. A pipe counts, since writing to one that nobody reads would never end.
func occupied(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (info.Size() > 0 || !info.Mode().IsRegular())
}

// head returns enough of a file to tell whose it is, and nothing if there is no regular file to read.
func head(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, 1<<20)) // what was read will do
	return string(text)
}

// Write writes the reports of a results folder into it. If only some releases'
// results can be read, it reports on those, and both they and its error name the rest.
func Write(out string) error {
	out, err := filepath.Abs(out)
	if err != nil {
		return err
	}
	runs, unread := verdict.Load(out)
	if len(runs) == 0 {
		return unread
	}
	errs := unread
	save := func(name string, content []byte, err error) {
		if err = cmp.Or(err, checkReplaceable(out, name)); err == nil {
			err = os.WriteFile(filepath.Join(out, name), content, 0o644)
		}
		errs = errors.Join(errs, err)
	}
	save(MarkdownName, []byte(markdownSummary(runs, unread)), nil)
	content, err := junit(runs, unread)
	save(JUnitName, content, err)
	content, err = htmlReport(out, runs, unread)
	save(HTMLName, content, err)
	return errs
}
