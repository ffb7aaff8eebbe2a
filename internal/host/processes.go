package host

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Process is the main process of a task. Nomad puts the allocation's ID in
// every task's environment, so this works for any job.
type Process struct {
	PID     int
	AllocID string
	Task    string
	Command string
	Env     map[string]string
	// Isolated says that it has a root of its own.
	Isolated bool
	// ReadOnly tells, for each mount point of an isolated process, whether it is read-only.
	ReadOnly map[string]bool
}

// scanner reads a host's /proc. It is called many times a second, so it
// remembers what each process turned out to be.
type scanner struct {
	proc string

	mu sync.Mutex
	// known holds nil for a process that is not the main one of a task.
	known map[int]*Process
}

// forkedWithoutExec is PF_FORKNOEXEC in the flags of /proc/PID/stat.
const forkedWithoutExec = 0x40

func (s *scanner) scan() ([]Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir, err := os.Open(s.proc)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}

	var tasks []Process
	known := make(map[int]*Process, len(s.known))
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		process, decided := s.known[pid]
		if !decided {
			process, decided = s.identify(pid)
		}
		if decided {
			known[pid] = process
		}
		if process != nil && s.stat(pid).alive {
			tasks = append(tasks, *process)
		}
	}
	s.known = known
	return tasks, nil
}

// identify returns nil for anything but the main process of a task. It stays
// undecided about a process that may yet turn into one.
func (s *scanner) identify(pid int) (process *Process, decided bool) {
	if pid == 1 {
		return nil, true
	}
	// In this order, an exec between the reads cannot hide a task for good.
	stat := s.stat(pid)
	command := strings.Join(s.words(pid, "cmdline"), " ")
	env := s.environment(pid)
	allocID := env["NOMAD_ALLOC_ID"]
	if allocID == "" {
		becomingTask := stat.flags&forkedWithoutExec != 0 || strings.Contains(command, "libcontainer-shim")
		return nil, stat.alive && command != "" && len(env) > 0 && !becomingTask
	}
	// Only an executor starts a main process; the rest are a task's children and orphans.
	if !slices.Contains(s.words(stat.parent, "cmdline"), "executor") {
		return nil, true
	}

	process = &Process{PID: pid, AllocID: allocID, Task: env["NOMAD_TASK_NAME"], Env: env}
	process.Command = strings.Join(s.words(pid, "cmdline"), " ")
	root, err := os.Stat(s.path(pid, "root"))
	hostRoot, hostErr := os.Stat(s.path(1, "root"))
	if err == nil && hostErr == nil && !os.SameFile(root, hostRoot) {
		process.ReadOnly = s.mounts(pid)
		process.Isolated = len(process.ReadOnly) > 0
	}
	return process, true
}

type stat struct {
	alive  bool
	parent int
	flags  int
}

func (s *scanner) stat(pid int) stat {
	text, _ := os.ReadFile(s.path(pid, "stat"))
	// The command's name comes first, in brackets, and may hold anything.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 7 {
		return stat{}
	}
	parent, _ := strconv.Atoi(fields[1])
	flags, _ := strconv.Atoi(fields[6])
	return stat{alive: fields[0] != "Z" && fields[0] != "X", parent: parent, flags: flags}
}

func (s *scanner) environment(pid int) map[string]string {
	env := map[string]string{}
	for _, pair := range s.words(pid, "environ") {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func (s *scanner) mounts(pid int) map[string]bool {
	text, _ := os.ReadFile(s.path(pid, "mountinfo"))
	readOnly := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 5 {
			readOnly[mountEscapes.Replace(fields[4])] = strings.HasPrefix(fields[5], "ro")
		}
	}
	return readOnly
}

// words reads a NUL-separated file. A process that has just ended has none.
func (s *scanner) words(pid int, file string) []string {
	text, _ := os.ReadFile(s.path(pid, file))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
}

func (s *scanner) path(pid int, file string) string {
	return filepath.Join(s.proc, strconv.Itoa(pid), file)
}
