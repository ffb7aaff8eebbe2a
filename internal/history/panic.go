package history

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// This file has all the code that depends on how Go and Nomad word a panic.

// Panic is what an agent's log says of a panic.
type Panic struct {
	// Fatal is set if nothing recovered it, so that the process ended.
	Fatal bool
	// Function is empty if no stack was logged.
	Function string
	// Value is what was panicked with, such as "runtime error: index out of range".
	Value string
	// OutOfDisk is set if that is a write's error for a full disk.
	OutOfDisk bool
	// A scheduler names the job that it was working on.
	Namespace, JobID string
}

var (
	// The Go runtime prints these with nothing before them, but a log collector may add "nomad[123]: ".
	fatalLine      = regexp.MustCompile(`^(?:[^\[\]]*\[\d+\]: )?(?:panic|fatal error): `)
	logEntry       = regexp.MustCompile(`\[(?:TRACE|DEBUG|INFO|WARN|ERROR)\] `)
	jobField       = regexp.MustCompile(`\bjob_id=(\S+)`)
	namespaceField = regexp.MustCompile(`\bnamespace=(\S+)`)
	aroundValue    = regexp.MustCompile(`^.*(\berror=|panic serving \S+ )`)
	// A frame is a function with its arguments, on a line of its own or after the bar of a log field.
	frame = regexp.MustCompile(`(?:^|[|:] |\s)([\w./-]+(?:\.\(\*?[\w\[\].]+\))?[\w.\[\]-]*)\((?:[\w{}?, .]*)\)$`)
)

// recoveredSigns are what the schedulers and the HTTP server log when they recover.
var recoveredSigns = []string{"panic: ", "fatal error: ", "panicked", "http: panic serving"}

// IsPanic reports whether a line of an agent's log begins the report of a panic.
// It looks at the message alone, since the fields after it hold users' text.
func IsPanic(line string) bool {
	if IsCrash(line) {
		return true
	}
	_, message, logged := strings.Cut(line, "] ")
	message, _, _ = strings.Cut(message, "=")
	return logged && slices.ContainsFunc(recoveredSigns, func(sign string) bool { return strings.Contains(message, sign) })
}

// IsCrash reports whether a line begins the Go runtime's report of a panic that ends the process.
func IsCrash(line string) bool {
	return (strings.Contains(line, "panic: ") || strings.Contains(line, "fatal error: ")) && fatalLine.MatchString(line)
}

// Panic reads an event of the kind AgentPanicked.
func (e *AgentEvent) Panic() Panic {
	p := Panic{Fatal: IsCrash(e.Detail), Function: e.Function, OutOfDisk: strings.Contains(e.Detail, "no space left on device")}
	if p.Value = e.Detail; !p.Fatal {
		p.Value = aroundValue.ReplaceAllString(e.Detail, "")
	}
	if job := jobField.FindStringSubmatch(e.Detail); job != nil && !p.Fatal {
		p.Namespace, p.JobID = "default", job[1]
		if namespace := namespaceField.FindStringSubmatch(e.Detail); namespace != nil {
			p.Namespace = namespace[1]
		}
	}
	return p
}

// Stack follows the lines after the first of a panic's report, to find the function that panicked.
type Stack struct {
	// Function has no module path, as in "scheduler.(*HostVolumeChecker).hasVolumes".
	Function string

	// A recovered panic's stack begins with the code that recovered it, down to a call of panic.
	unwinding bool
}

// NewStack begins with the first line of a panic's report.
func NewStack(first string) *Stack { return &Stack{unwinding: !IsCrash(first)} }

// Add takes the next line, and reports whether the search is over.
func (s *Stack) Add(line string) (done bool) {
	if logEntry.MatchString(line) {
		// A crash is written in pieces, between which other goroutines may still log.
		return s.unwinding
	}
	match := frame.FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return false
	}
	switch name := match[1]; {
	case name == "panic":
		s.unwinding = false
	case !s.unwinding && !isStandard(name):
		s.Function = name[strings.LastIndexByte(name, '/')+1:]
		return true
	}
	return false
}

// isStandard reports whether a function is in the standard library, where a panic is usually the caller's mistake. Every
// other package's path begins with a host name.
func isStandard(function string) bool {
	first, _, hasPath := strings.Cut(function, "/")
	return !strings.HasPrefix(function, "main.") && (!hasPath || !strings.Contains(first, "."))
}

// Crashed reports whether a panic ended an agent that was not started again. It reads the logs, since there is no exit
// status over SSH.
func (l *Log) Crashed() bool {
	crashed := map[string]bool{}
	for _, state := range l.Agents {
		if e := state.Value; e.Kind == AgentPanicked && e.Panic().Fatal {
			crashed[e.Host] = true
		} else if e.Kind == AgentStarted {
			delete(crashed, e.Host)
		}
	}
	return len(crashed) > 0
}

var (
	crashWithin = regexp.MustCompile(`(?:panic|fatal error): .*`)
	crashStack  = regexp.MustCompile(`^(?:[^\[\]]*\[\d+\]: )?goroutine \d+ .*\[running.*\]:$`)
)

// BuriedCrash returns the first line of a crash that has landed in the middle of a log entry, given the lines up to
// the one that begins the crash's stack. An entry's text and its line break are written apart, so that can happen.
func BuriedCrash(lines []string) (first string) {
	if !crashStack.MatchString(strings.TrimRight(lines[len(lines)-1], "\r\n")) {
		return ""
	}
	for _, line := range lines {
		first = cmp.Or(crashWithin.FindString(line), first)
	}
	return first
}
