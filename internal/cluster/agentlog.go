package cluster

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// maxPanicLine bounds what the history keeps of a panic's first line.
const maxPanicLine = 500

// maxCrashHead is how many lines before its stack a crash can begin, with other goroutines logging in between.
const maxCrashHead = 10

// restoredLine is what a leader's Raft logs once it has replaced its state with a user's snapshot, as text or as JSON.
// Nothing else tells of that, whoever asked for it. If the log level hides the line, the history gets a gap.
var restoredLine = regexp.MustCompile(`^\s*\S+ \[INFO\] +nomad\.raft: restored user snapshot|"@message":"restored user snapshot"`)

// agentLog keeps an agent's output over all its starts, and watches it for panics and restored snapshots.
type agentLog struct {
	mu      sync.Mutex
	text    []byte
	started int // where the latest start's output begins
	scanned int
	onPanic func(line, function string)
	// onRestore must not wait, since the agent cannot log meanwhile.
	onRestore func()

	// recent has the latest few lines.
	recent []string
	// panicLine began the panic whose stack is being read.
	panicLine string
	stack     *history.Stack
	// crashed says that the latest start's output has a fatal panic.
	crashed bool
}

func (l *agentLog) begin(onPanic func(line, function string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started, l.scanned, l.onPanic, l.crashed = len(l.text), len(l.text), onPanic, false
}

func (l *agentLog) watchRestores(onRestore func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onRestore = onRestore
}

func (l *agentLog) Write(output []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, output...)
	complete := l.scanned + bytes.LastIndexByte(l.text[l.scanned:], '\n') + 1
	for line := range strings.Lines(string(l.text[l.scanned:complete])) {
		l.scan(line)
	}
	l.scanned = complete
	return len(output), nil
}

func (l *agentLog) scan(line string) {
	if l.onRestore != nil && restoredLine.MatchString(line) {
		l.onRestore()
	}
	l.recent = append(l.recent[max(0, len(l.recent)-maxCrashHead):], line)
	if !l.crashed && strings.Contains(line, "goroutine ") {
		line = cmp.Or(history.BuriedCrash(l.recent), line)
	}
	switch {
	case l.onPanic == nil:
	case history.IsPanic(line):
		l.reportPanic()
		l.panicLine, l.stack, l.crashed = line, history.NewStack(line), l.crashed || history.IsCrash(line)
	case l.stack != nil && l.stack.Add(line):
		l.reportPanic()
	}
}

func (l *agentLog) reportPanic() {
	if l.stack == nil {
		return
	}
	line := strings.TrimSpace(l.panicLine)
	if len(line) > maxPanicLine {
		// Cut between words, since a part of a secret might not be recognised as one.
		line = line[:strings.LastIndexByte(line[:maxPanicLine], ' ')+1] + "..."
	}
	l.onPanic(line, l.stack.Function)
	l.stack = nil
}

// flush reports a pending panic without waiting for the rest of its stack.
func (l *agentLog) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reportPanic()
}

// hasCrash reports whether a fatal panic has been read, with its stack.
func (l *agentLog) hasCrash() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.crashed && l.stack == nil
}

func (l *agentLog) bytes() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.text)
}

// exitReason returns the agent's crash line, else its last error, else its last line.
func (l *agentLog) exitReason() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	last, found := "it printed nothing", false
	for line := range strings.Lines(string(l.text[l.started:])) {
		text := strings.TrimSpace(line)
		if history.IsCrash(line) {
			return text
		}
		isError := strings.Contains(text, "[ERROR]") || !strings.Contains(text, "] ") && strings.Contains(strings.ToLower(text), "error")
		if isError || !found && text != "" {
			last, found = text, found || isError
		}
	}
	return last
}
