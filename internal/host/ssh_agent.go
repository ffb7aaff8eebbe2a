package host

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// service is an agent that the host's own commands start and stop.
type service struct {
	host *SSH
	pid  string
}

func (h *SSH) StartAgent(context.Context, string, io.Writer, ...string) (Daemon, error) {
	pid, err := h.call("start_agent")
	return service{h, strings.TrimSpace(pid)}, err
}

// StopAgent ends the agent gracefully, until StartAgent or Restore.
func (h *SSH) StopAgent() error { return h.do("stop_agent") }

func (s service) Signal(signal syscall.Signal) error {
	switch signal {
	case syscall.SIGSTOP:
		return s.host.do("signal_agent", "STOP", s.pid)
	case syscall.SIGCONT:
		return s.host.do("resume_agent", s.pid)
	case syscall.SIGHUP:
		return s.host.do("kill", "-HUP", s.pid)
	case syscall.SIGKILL:
		return errors.Join(s.host.do("signal_agent", "KILL", s.pid), s.host.StopAgent())
	default:
		return errors.Join(s.host.do("signal_agent", "CONT", s.pid), s.host.StopAgent())
	}
}

func (s service) Wait(ctx context.Context) (string, error) {
	for {
		if err := s.host.do("alive", s.pid); errors.As(err, new(exitStatus)) {
			return "gone", nil
		} else if err != nil {
			return "", err
		}
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (s service) Verify(ctx context.Context, want release.Binary) (release.Program, error) {
	program, err := s.host.programOf(ctx, s.pid)
	return program, cmp.Or(err, program.Is(want.SHA256))
}

// inspectAgent hashes what the agent runs.
func (h *SSH) inspectAgent(ctx context.Context) error {
	pid, err := h.call("agent_pid")
	if err != nil {
		return cmp.Or(h.Err(), fmt.Errorf("no agent listens on port %d there", HTTPPort))
	}
	program, err := h.programOf(ctx, strings.TrimSpace(pid))
	h.Program, h.SHA256 = program.Path, program.SHA256
	return err
}

func (h *SSH) programOf(ctx context.Context, pid string) (release.Program, error) {
	exe := "EXE=/proc/" + pid + "/exe"
	file, err := h.Run(ctx, `readlink "$EXE" && stat -Lc '%d %i %s %Y %Z' "$EXE"`, exe)
	if err != nil {
		return release.Program{}, err
	}
	path, _, _ := strings.Cut(file, "\n")
	if path, replaced := strings.CutSuffix(path, " (deleted)"); replaced {
		return release.Program{}, replacedError(path)
	}
	hash, known := h.hashes.Load(file)
	if !known {
		answer, err := h.Run(ctx, `sha256sum <"$EXE"`, exe)
		if err != nil {
			return release.Program{}, err
		}
		hash, _, _ = strings.Cut(answer, " ")
		h.hashes.Store(file, hash)
	}
	return release.Program{Path: path, SHA256: hash.(string)}, nil
}

// replacedError is the path of a program whose file is no longer what the agent runs.
type replacedError string

func (e replacedError) Error() string {
	return string(e) + " has been replaced since the agent started, so a restart would change what is tested: restart it first"
}

func (replacedError) Is(target error) bool { return target == release.ErrChanged }

func (h *SSH) KillTasks(context.Context) error { return h.do("kill_tasks", h.Program) }

// ErrSharedDisk is why a provisioned host's disk is never filled.
var ErrSharedDisk = errors.New("a provisioned host's data folder shares its disk with the system, which needs room for sshd and the logs")

func (h *SSH) SetDiskFull(string, bool) error { return ErrSharedDisk }

// Configure starts the agent anew with more files of HCL, until Restore. @DIR@ in them is an empty folder.
func (h *SSH) Configure(files []string) error {
	command := []string{"configure_agent"}
	for _, hcl := range files {
		command = append(command, strings.ReplaceAll(hcl, "@DIR@", StateDir+"/extra"))
	}
	return h.do(command...)
}

// agentLog hands each line of the agent's log to whoever follows it now.
type agentLog struct {
	mu        sync.Mutex
	followers map[io.Writer]bool
}

func (h *SSH) followLog() error {
	session, err := h.client.NewSession()
	if err != nil {
		return err
	}
	output, err := session.StdoutPipe()
	if err != nil {
		return err
	}
	// The input stays open, and its end tells the host that we are gone.
	if _, err := session.StdinPipe(); err != nil {
		return err
	}
	// sudo keeps the output open, so the end of the command takes a line of its own.
	const follow = `set -m; { sh -c "$1" </dev/null 2>&1; echo "$2"; } & read -r; kill -- -$!`
	const ended = "nomad-e2e: the log has ended"
	h.log.followers = map[io.Writer]bool{}
	go func() {
		var last []byte
		for lines := bufio.NewReader(output); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil || bytes.HasSuffix(line, []byte(ended+"\n")) {
				// With no log, a panic would go unseen.
				h.lose(fmt.Errorf("agent.log should follow the log for ever, and has ended; it said %.200q", bytes.TrimSpace(last)))
				return
			}
			last = line
			h.log.mu.Lock()
			for follower := range h.log.followers {
				_, _ = follower.Write(line) // into memory
			}
			h.log.mu.Unlock()
		}
	}()
	return session.Start(h.asRoot("bash", "-c", follow, "bash", h.spec.Agent.Log, ended))
}

// Follow copies the agent's log to w, until stop.
func (h *SSH) Follow(w io.Writer) (stop func() error) {
	h.log.mu.Lock()
	defer h.log.mu.Unlock()
	h.log.followers[w] = true
	return func() error {
		h.log.mu.Lock()
		defer h.log.mu.Unlock()
		delete(h.log.followers, w)
		return nil
	}
}
