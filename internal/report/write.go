package report

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The names of the reports in a results folder.
const (
	HTMLName     = "report.html"
	JUnitName    = "junit.xml"
	MarkdownName = "summary.md"
)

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
		if err == nil {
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
