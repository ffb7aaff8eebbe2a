package release

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Program is the executable of a running Nomad.
type Program struct {
	// Path is where it was when the process started.
	Path, SHA256 string
	// PID is set for a process on this machine.
	PID int
}

// Running returns the Nomad that a process is or, if it is a wrapper, has started. It needs /proc.
func Running(pid int) (Program, bool) {
	exe := fmt.Sprintf("/proc/%d/exe", pid)
	if hash := nomadHash(exe); hash != "" {
		path, err := os.Readlink(exe)
		return Program{strings.TrimSuffix(path, " (deleted)"), hash, pid}, err == nil
	}
	for _, child := range children(pid) {
		if program, ok := Running(child); ok {
			return program, true
		}
	}
	return Program{}, false
}

func children(parent int) (pids []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, stat := range stats {
		text, _ := os.ReadFile(stat) // the process may have ended
		// Skip the command's name, which is in parentheses and may contain any character.
		fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(parent) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(stat))) // the pattern has matched digits
			pids = append(pids, pid)
		}
	}
	return pids
}

type executable struct {
	info os.FileInfo
	hash string
}

// hashed caches hashes, to avoid reading 140 MB each time that an agent starts.
var hashed struct {
	sync.Mutex
	files []executable
}

// nomadHash returns the SHA-256 of a Nomad binary, and "" for any other file.
func nomadHash(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !isNomad(file) {
		return ""
	}
	hashed.Lock()
	defer hashed.Unlock()
	for _, known := range hashed.files {
		if os.SameFile(known.info, info) && known.info.Size() == info.Size() && known.info.ModTime().Equal(info.ModTime()) {
			return known.hash
		}
	}
	hash, err := hashOf(file)
	if err != nil {
		return ""
	}
	hashed.files = append(hashed.files, executable{info, hash})
	return hash
}

func isNomad(file *os.File) bool {
	build, err := buildinfo.Read(file)
	if err != nil {
		return false
	}
	// "go build main.go" leaves the main module among the dependencies.
	return slices.ContainsFunc(append(build.Deps, &build.Main), func(m *debug.Module) bool {
		return strings.TrimSuffix(m.Path, "-enterprise") == "github.com/hashicorp/nomad"
	})
}

// isCovered reports whether a program was built with Go's coverage.
func isCovered(path string) bool {
	build, err := buildinfo.ReadFile(path)
	return err == nil && slices.Contains(build.Settings, debug.BuildSetting{Key: "-cover", Value: "true"})
}

// wrappedProgram runs a wrapper, and returns the Nomad that it starts, if that can be seen.
func wrappedProgram(ctx context.Context, path string) (Program, bool) {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	// This command contacts no server, and blocks on stdin, which leaves time to inspect the process.
	cmd := command(ctx, path, "job", "run", "-output", "-")
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return Program{}, false
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it fails for lack of a jobspec
		close(exited)
	}()
	defer func() {
		_ = input.Close()
		<-exited
	}()
	for {
		if program, ok := Running(cmd.Process.Pid); ok {
			return program, true
		}
		select {
		case <-exited:
			return Program{}, false
		case <-time.After(10 * time.Millisecond):
		}
	}
}
