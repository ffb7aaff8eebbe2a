// Package up starts a cluster for a person or a command, and can judge what they do to it.
package up

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/term"

	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/report"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Options says what to start, and what to do with it.
type Options struct {
	Needs runner.Needs
	// Upstream has the cluster be like the one that Nomad's own end-to-end tests expect. Needs must then come from UpstreamNeeds.
	Upstream bool
	// Judge has the verdict count in the exit status, and StandIn replaces what a job needs and the cluster lacks.
	Judge, StandIn bool
	// Command is the user's shell by default.
	Command []string
}

// Run runs the command beside a new cluster, and returns the exit status.
func Run(s *runner.Session, o Options, console io.Writer) (int, error) {
	loan, err := s.Lend(runner.Case{Name: "Up/command", Rule: "Nomad keeps its invariants whatever the command does.", Needs: o.Needs})
	if err != nil {
		return 0, errors.Join(err, loan.End(true))
	}
	recorded := o.Judge || s.Out != ""
	env, err := newEnvironment(loan.Runner, o, recorded, console)
	defer env.close()
	if err != nil {
		return 0, errors.Join(err, loan.End(true))
	}
	if len(o.Command) == 0 {
		o.Command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
		for _, a := range loan.Cluster.Agents() {
			fmt.Fprintf(console, "  %-3s %-12s %s\n", a.Name, a.Host.IP(), a.Datacenter)
		}
		fmt.Fprintf(console, "nomad speaks to s1. \"on HOST COMMAND\" runs a command on a host, whose agent's files are in %s:\n"+
			"  on c1 iptables -A INPUT -s %s -j DROP\nThere is no route out. Exit the shell to end the cluster.\n", host.Dir, loan.Cluster.Servers[0].Host.IP())
	}
	if !recorded {
		// Agents that the user has killed or cut off are no error here.
		defer func() { _ = loan.End(false) }()
		return execute(s, o.Command, env)
	}

	stopObserving := loan.Observe()
	status, err := execute(s, o.Command, env)
	if err != nil {
		loan.Abort(err)
	}
	stopObserving()
	switch result := loan.Judge(true); {
	case !o.Judge:
	case result.Verdict == verdict.Fail:
		fmt.Fprint(console, report.Explain(s.Runs[0], result))
		status = 1
	case result.Verdict == verdict.Error:
		// What could not be judged must not look as if it had passed.
		status = cmp.Or(status, 2)
	}
	return status, err
}

func execute(s *runner.Session, command []string, env *environment) (int, error) {
	cmd := exec.CommandContext(s.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env.variables...)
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
