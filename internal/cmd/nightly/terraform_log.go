package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// terraformLog copies Terraform's output, a line at a time, to the terminal and a log file. It keeps only the message of
// a JSON line, because a plan's values and the outputs may be secret.
type terraformLog struct {
	path string
	// begun, if set, is a file to create when Terraform starts on a resource.
	begun string

	mu         sync.Mutex
	firstError string
}

// Write never fails, or Terraform would hang on a pipe that nobody reads.
func (l *terraformLog) Write(line []byte) (int, error) {
	var event struct {
		Message    string `json:"@message"`
		Level      string `json:"@level"`
		Type       string
		Diagnostic struct{ Detail string }
	}
	if json.Unmarshal(line, &event) != nil {
		event.Message = string(line)
	}
	text := redact.String(strings.TrimSpace(event.Message + "\n" + event.Diagnostic.Detail))

	l.mu.Lock()
	defer l.mu.Unlock()
	if event.Level == "error" && l.firstError == "" {
		l.firstError = strings.TrimPrefix(text, "Error: ")
	}
	if event.Type == "apply_start" && l.begun != "" {
		_ = os.WriteFile(l.begun, nil, 0o600) // it is only a safeguard
	}
	fmt.Println(text)
	if file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
		fmt.Fprintln(file, time.Now().UTC().Format(time.TimeOnly), text)
		file.Close()
	}
	return len(line), nil
}

// explain replaces a finished command's exit status with the first error that it logged.
func (l *terraformLog) explain(err error) error {
	if err == nil || l.firstError == "" {
		return err
	}
	return fmt.Errorf("%.500s (see %s)", wording.OneLine(l.firstError), l.path)
}
