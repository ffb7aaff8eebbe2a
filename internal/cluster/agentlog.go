package cluster

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// panicSigns are what Go, the scheduler's recovery and the HTTP server print on a panic.
var panicSigns = []string{"panic: ", "fatal error: ", "panicked", "http: panic serving"}

// agentLog keeps an agent's output over all its starts, and watches it for panics.
type agentLog struct {
	mu      sync.Mutex
	text    []byte
	started int // where the latest start's output begins
	scanned int
	onPanic func(line string)
}

func (l *agentLog) begin(onPanic func(line string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started, l.scanned, l.onPanic = len(l.text), len(l.text), onPanic
}

func (l *agentLog) Write(output []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, output...)
	complete := l.scanned + bytes.LastIndexByte(l.text[l.scanned:], '\n') + 1
	for line := range bytes.Lines(l.text[l.scanned:complete]) {
		if l.onPanic != nil && isPanic(line) {
			l.onPanic(strings.TrimSpace(string(line[:min(len(line), 500)])))
		}
	}
	l.scanned = complete
	return len(output), nil
}

// isPanic looks at the message alone, since the fields after it hold users' text.
func isPanic(line []byte) bool {
	if bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: ")) {
		return true
	}
	_, message, logged := bytes.Cut(line, []byte("] "))
	message, _, _ = bytes.Cut(message, []byte("="))
	return logged && slices.ContainsFunc(panicSigns, func(sign string) bool { return bytes.Contains(message, []byte(sign)) })
}

func (l *agentLog) bytes() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.text)
}

// complaint is the agent's own account of why it ended: its last error, else its last line.
func (l *agentLog) complaint() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	complaint, found := "it printed nothing", false
	for line := range bytes.Lines(l.text[l.started:]) {
		text := strings.TrimSpace(string(line))
		if isPanic(line) && !strings.Contains(text, "] ") {
			return text
		}
		isError := strings.Contains(text, "[ERROR]") || !strings.Contains(text, "] ") && strings.Contains(strings.ToLower(text), "error")
		if isError || !found && text != "" {
			complaint, found = text, found || isError
		}
	}
	return complaint
}
