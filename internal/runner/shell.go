package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/term"

	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/step"
)

// Shell runs a command, by default the user's shell, beside a new cluster, and returns its exit status.
func (s *Session) Shell(needs Needs, command []string) (int, error) {
	steps, end, err := s.Lend("up", needs)
	if err != nil {
		return 0, errors.Join(err, end(true))
	}
	// Agents that the user has killed or cut off are no error here.
	defer func() { _ = end(s.Out != "") }()
	if err := setUpShell(steps); err != nil {
		return 0, err
	}
	if len(command) == 0 {
		command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
		for _, a := range steps.Cluster.Agents() {
			fmt.Fprintf(s.console, "  %-3s %-12s %s\n", a.Name, a.Host.IP(), a.Datacenter)
		}
		fmt.Fprintf(s.console, "nomad speaks to s1. \"on HOST COMMAND\" runs a command on a host, whose agent's files are in %s:\n"+
			"  on c1 iptables -A INPUT -s %s -j DROP\nThere is no route out. Exit the shell to end the cluster.\n", host.Dir, steps.Cluster.Servers[0].Host.IP())
	}

	cmd := exec.CommandContext(s.ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), steps.Cluster.CoverageEnv()...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The terminal's process group cannot be seen from the sandbox, so the shell needs its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: term.IsTerminal(0)}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.ExitCode(); status >= 0 {
		return status, nil
	}
	return 2, nil
}

// setUpShell puts "nomad" and "on" on PATH, and sets NOMAD_ADDR.
func setUpShell(steps *step.Runner) error {
	script := "#!/bin/sh\nhost=$1\n[ $# -lt 2 ] && set -- \"$host\" /bin/sh\nshift\nPATH=$PATH:/usr/sbin:/sbin\ncase $host in\n"
	for _, a := range steps.Cluster.Agents() {
		entrance, err := a.Host.(*host.Local).Entrance()
		if err != nil {
			return err
		}
		script += fmt.Sprintf("%s) exec %s \"$@\" ;;\n", a.Name, entrance)
	}
	script += "esac\necho \"on: there is no host named '$host'\" >&2\nexit 2\n"
	bin := filepath.Join(steps.Cluster.Dir, "bin")
	return errors.Join(
		os.Mkdir(bin, 0o755),
		os.WriteFile(filepath.Join(bin, "on"), []byte(script), 0o755),
		os.Symlink(steps.Nomad.Path, filepath.Join(bin, "nomad")),
		os.Setenv("PATH", bin+":"+os.Getenv("PATH")),
		os.Setenv("NOMAD_ADDR", steps.Cluster.API().Address()),
		os.Setenv("NOMAD_TOKEN", steps.Cluster.Token),
		os.Setenv("NO_PROXY", "*"),
	)
}
