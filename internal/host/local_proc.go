package host

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// procDir is a /proc that we can read ourselves.
type procDir string

// forkedWithoutExec is PF_FORKNOEXEC in the flags of /proc/PID/stat.
const forkedWithoutExec = 0x40

func (d procDir) pids() ([]int, error) {
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return parsePIDs(names), err
}

func (d procDir) identify(pid int) (process *Process, decided bool) {
	if pid == 1 {
		return nil, true
	}
	// In this order, an exec between the reads cannot hide a task for good.
	stat := d.stat(pid)
	command := d.read(pid, "cmdline")
	env := parseEnviron(d.read(pid, "environ"))
	if env[allocVariable] == "" {
		// The exec driver's tasks start as a libcontainer-shim, and Docker's as "runc init".
		becomingTask := stat.flags&forkedWithoutExec != 0 || bytes.Contains(command, []byte("libcontainer-shim")) || bytes.HasSuffix(command, []byte("\x00init\x00"))
		return nil, stat.alive && len(command) > 0 && len(env) > 0 && !becomingTask
	}
	// A container's process changes parents just before its exec, so the first read may have the old one.
	if !startsTasks(d.read(d.stat(pid).parent, "cmdline")) {
		return nil, true
	}

	var mountinfo []byte
	root, err := os.Stat(d.path(pid, "root"))
	hostRoot, hostErr := os.Stat(d.path(1, "root"))
	if err == nil && hostErr == nil && !os.SameFile(root, hostRoot) {
		mountinfo = d.read(pid, "mountinfo")
	}
	return newProcess(pid, d.read(pid, "cmdline"), env, mountinfo), true
}

func (d procDir) alive(pid int) bool { return d.stat(pid).alive }

type stat struct {
	alive  bool
	parent int
	flags  int
}

func (d procDir) stat(pid int) stat {
	text := d.read(pid, "stat")
	// The command's name comes first, in brackets, and may hold anything.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 7 {
		return stat{}
	}
	parent, _ := strconv.Atoi(fields[1])
	flags, _ := strconv.Atoi(fields[6])
	return stat{alive: fields[0] != "Z" && fields[0] != "X", parent: parent, flags: flags}
}

// read returns nothing for a process that has just ended.
func (d procDir) read(pid int, file string) []byte {
	text, _ := os.ReadFile(d.path(pid, file))
	return text
}

func (d procDir) path(pid int, file string) string {
	return filepath.Join(string(d), strconv.Itoa(pid), file)
}
