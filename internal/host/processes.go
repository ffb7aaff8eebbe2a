package host

import (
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
	// Sources has the folder of its file system that each of those mounts shows.
	Sources map[string]string
}

// processTable is a host's /proc.
type processTable interface {
	// pids lists at least the processes that have an allocation's ID.
	pids() ([]int, error)
	// identify returns nil for anything but the main process of a task. decided is false if the process may still exec
	// into one.
	identify(pid int) (process *Process, decided bool)
	// alive reports whether a process that pids has just listed is no zombie.
	alive(pid int) bool
}

// scanner is called many times a second, so it remembers what each process turned out to be.
type scanner struct {
	table processTable

	mu sync.Mutex
	// known holds nil for a process that is not the main one of a task.
	known map[int]*Process
}

func (s *scanner) scan() ([]Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pids, err := s.table.pids()
	if err != nil {
		return nil, err
	}
	var tasks []Process
	known := make(map[int]*Process, len(s.known))
	for _, pid := range pids {
		process, decided := s.known[pid]
		if !decided {
			process, decided = s.table.identify(pid)
		}
		if decided {
			known[pid] = process
		}
		if process != nil && s.table.alive(pid) {
			tasks = append(tasks, *process)
		}
	}
	s.known = known
	return tasks, nil
}

const allocVariable = "NOMAD_ALLOC_ID"

// startsTasks reports whether a command line is that of a driver's own process. Any
// other parent means a task's child or orphan.
func startsTasks(cmdline []byte) bool {
	command := splitNUL(cmdline)
	return slices.Contains(command, "executor") || len(command) > 0 && strings.Contains(command[0], "containerd-shim")
}

// newProcess takes the files of /proc/PID. mountinfo is empty for a process with the host's root.
func newProcess(pid int, cmdline []byte, env map[string]string, mountinfo []byte) *Process {
	p := &Process{PID: pid, AllocID: env[allocVariable], Task: env["NOMAD_TASK_NAME"], Env: env, Command: strings.Join(splitNUL(cmdline), " ")}
	p.ReadOnly, p.Sources = map[string]bool{}, map[string]string{}
	for line := range strings.Lines(string(mountinfo)) {
		if fields := strings.Fields(line); len(fields) > 5 {
			at := mountEscapes.Replace(fields[4])
			p.ReadOnly[at], p.Sources[at] = strings.HasPrefix(fields[5], "ro"), mountEscapes.Replace(fields[3])
		}
	}
	p.Isolated = len(p.ReadOnly) > 0
	return p
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func parseEnviron(environ []byte) map[string]string {
	env := map[string]string{}
	for _, pair := range splitNUL(environ) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env
}

// splitNUL reads a NUL-separated file.
func splitNUL(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
}

// parsePIDs returns the names that are PIDs.
func parsePIDs(names []string) []int {
	var pids []int
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
