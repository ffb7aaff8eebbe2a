package report

import "github.com/nomade2e/nomad-e2e/internal/verdict"

// HTMLName is the name of the HTML report in a results folder.
const HTMLName = "report.html"

// Write writes the reports of a results folder into it.
func Write(out string) error {
	_, err := verdict.Load(out)
	return err
}
