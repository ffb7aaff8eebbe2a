package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// What the evidence folder holds, beside a summary.
const (
	hostsLeg         = "hosts"
	localLeg         = "local"
	terraformLogName = "terraform.log"
	gateTextName     = "gate.txt"
	gateMarkdownName = "gate.md"
)

func claimEvidenceFolder(out string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return fmt.Errorf("the results folder cannot be made: %w", err)
	}
	runs, _ := verdict.Load(out)
	taken := len(runs) > 0
	for _, name := range []string{hostsLeg, localLeg, gateMarkdownName} {
		if _, err := os.Lstat(filepath.Join(out, name)); err == nil {
			taken = true
		}
	}
	if taken {
		return fmt.Errorf("%s already holds results: name another folder, or remove it", out)
	}
	for _, name := range []string{report.MarkdownName, gateTextName, terraformLogName} {
		if _, err := os.Lstat(filepath.Join(out, name)); err == nil {
			return fmt.Errorf("%s has a %s, which would be overwritten: name another folder, or move the file", out, name)
		}
	}
	return nil
}

// writeSummary makes the one page that a workflow publishes, however far the run got.
func writeSummary(out string, legs []string, troubles []error) error {
	var sections []string
	if len(troubles) > 0 {
		sections = append(sections, "## The nightly did not end in good order\n")
	}
	for _, trouble := range troubles {
		// As an indented block, Terraform's words stay text.
		sections = append(sections, "    "+strings.ReplaceAll(trouble.Error(), "\n", "\n    ")+"\n")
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
