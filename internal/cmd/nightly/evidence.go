package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// The names in the results folder, besides the summary. A leg is one run of the harness.
const (
	hostsLeg         = "hosts"
	localLeg         = "local"
	terraformLogName = "terraform.log"
	gateTextName     = "gate.txt"
	gateMarkdownName = "gate.md"
)

func createResultsFolder(out string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return fmt.Errorf("the results folder cannot be made: %w", err)
	}
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(out, name))
		return err == nil
	}
	if runs, _ := verdict.Load(out); len(runs) > 0 || exists(hostsLeg) || exists(localLeg) || exists(gateMarkdownName) {
		return fmt.Errorf("%s already holds results: name another folder, or remove it", out)
	}
	for _, name := range []string{report.MarkdownName, gateTextName, terraformLogName} {
		if exists(name) {
			return fmt.Errorf("%s has a %s, which would be overwritten: name another folder, or move the file", out, name)
		}
	}
	return nil
}

// writeSummary writes the page that a CI workflow publishes, however far the run got.
func writeSummary(out string, legs []string, errs []error) error {
	var sections []string
	if len(errs) > 0 {
		sections = append(sections, "## The nightly did not end in good order\n")
	}
	for _, err := range errs {
		// Indent it, so that Terraform's output is not read as Markdown.
		sections = append(sections, "    "+strings.ReplaceAll(err.Error(), "\n", "\n    ")+"\n")
	}
	if text, err := os.ReadFile(filepath.Join(out, gateMarkdownName)); err == nil {
		sections = append(sections, string(text))
	}
	for _, leg := range legs {
		if text, err := os.ReadFile(filepath.Join(leg, report.MarkdownName)); err == nil {
			sections = append(sections, fmt.Sprintf("# The %s leg\n\n%s", filepath.Base(leg), text))
		}
	}
	return os.WriteFile(filepath.Join(out, report.MarkdownName), []byte(strings.Join(sections, "\n")), 0o644)
}
